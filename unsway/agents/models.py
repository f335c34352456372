"""From a spec string to a chat model."""

import re
from typing import Any

from langchain_core.language_models import BaseChatModel

from unsway.errors import InputError, first_line
from unsway.runtime.extras import require_extra
from unsway.runtime.redaction import redact, secrets_of
from unsway.steering.chat import ChatMoLaCE

LOCAL_MAX_TOKENS = 64
TIMEOUT_SECONDS = 120
_EXTRAS = ("openai", "anthropic", "ollama")
# Retries are ours (see unsway.runtime.calls). ChatOpenAI streams no usage from other servers unless asked to.
_CLIENT_SETTINGS: dict[str, dict[str, Any]] = {
    "openai": {
        "max_retries": 0,
        "timeout": TIMEOUT_SECONDS,
        "stream_usage": True,
        "require_finish_signal": True,
    },
    "anthropic": {"max_retries": 0, "timeout": TIMEOUT_SECONDS, "require_finish_signal": True},
    "ollama": {"client_kwargs": {"timeout": TIMEOUT_SECONDS}},
}


def is_local(spec: str) -> bool:
    return spec.strip().startswith(("molace:", "local:"))


def resolve_model(model: str | BaseChatModel, **settings: Any) -> BaseChatModel:
    """`molace:ID`, `local:ID` (unsteered), or whatever `init_chat_model` takes."""
    if isinstance(model, str):
        model = _from_spec(model.strip(), settings)
    elif not isinstance(model, BaseChatModel):
        raise InputError(f"A model is a spec string or a BaseChatModel, not {type(model).__name__}.")
    secrets_of(model)
    return model


def _from_spec(spec: str, settings: dict[str, Any]) -> BaseChatModel:
    provider, colon, name = spec.partition(":")
    if not spec or (colon and not name):
        raise InputError(f"The model spec {spec!r} names no model.")
    if is_local(spec):
        require_extra("local")
        plain = {"alpha": 0} if provider == "local" else {}
        return ChatMoLaCE.model_validate({"model": name, "max_tokens": LOCAL_MAX_TOKENS} | settings | plain)
    from langchain.chat_models import init_chat_model

    if provider == "ollama":  # its client would ignore these two under their usual names
        if "max_tokens" in settings:
            settings["num_predict"] = settings.pop("max_tokens")
        if key := settings.pop("api_key", None):
            settings["client_kwargs"] = {"timeout": TIMEOUT_SECONDS, "headers": {"Authorization": f"Bearer {key}"}}
    try:
        model = init_chat_model(spec, **_CLIENT_SETTINGS.get(provider, {}) | settings)
    except ImportError as error:
        package = re.search(r"langchain[-_][\w-]+", str(error))
        wanted = package[0].replace("_", "-") if package else first_line(error)
        extra = wanted.removeprefix("langchain-")
        hint = f" (unsway's {extra!r} extra)" if extra in _EXTRAS else ""
        raise InputError(f"The model {spec!r} needs a package that is missing: pip install {wanted}{hint}.") from error
    except Exception as error:
        if re.search(r"Unable to infer|Unsupported \w*provider", str(error)):
            raise InputError(
                f"Unknown model {spec!r}. Use molace:ID_OR_FOLDER, local:ID_OR_FOLDER, "
                "or PROVIDER:MODEL such as openai:gpt-4o."
            ) from None
        if variable := re.search(r"\b[A-Z_]+_API_KEY\b", str(error)):
            raise InputError(f"The model {spec!r} needs a key: set {variable[0]}.") from None
        raise InputError(f"Cannot set up the model {spec!r}: {redact(first_line(error))}") from None
    if provider == "anthropic" and not any(secrets_of(model)):  # this client would only say so when called
        raise InputError(f"The model {spec!r} needs a key: set ANTHROPIC_API_KEY.")
    return model
