"""What `unsway-slim` leaves out, and the error that names how to get it."""

from importlib.util import find_spec
from typing import Literal

from unsway.errors import InputError

Extra = Literal["local", "embeddings", "plots", "statistics"]
_PURPOSES: dict[Extra, str] = {
    "local": "A local model",
    "embeddings": "A named embedding model",
    "plots": "A plot",
    "statistics": "A comparison or a DataFrame",
}
_MODULES: dict[Extra, tuple[str, ...]] = {
    "local": ("torch", "transformers", "accelerate", "llguidance", "sklearn", "scipy", "matplotlib"),
    "embeddings": ("langchain_huggingface", "sentence_transformers"),
    "plots": ("matplotlib",),
    "statistics": ("scipy", "pandas"),
}


def advice_if_missing(extra: Extra) -> str | None:
    missing = [module for module in _MODULES[extra] if find_spec(module) is None]
    if not missing:
        return None
    return (
        f"{_PURPOSES[extra]} needs {missing[0]}, which is not installed. "
        f"Install unsway-slim's {extra!r} extra: in a clone, pip install './slim[{extra}]'."
    )


def require_extra(extra: Extra) -> None:
    if advice := advice_if_missing(extra):
        raise InputError(advice)
