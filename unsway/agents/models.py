"""From a spec string to a chat model."""

import math
import os
import re
from typing import Any, cast

from langchain_core.language_models import BaseChatModel

from unsway.errors import InputError, first_line
from unsway.runtime.extras import require_extra
from unsway.runtime.redaction import redact, secrets_of
from unsway.steering.chat import ChatMoLaCE

LOCAL_MAX_TOKENS = 64
TIMEOUT_SECONDS = 900
"""A reply that is not streamed is silent until it is whole, and a model may think for minutes."""
_PIPELINE_TOKENS = 256
_EXTRAS = ("openai", "anthropic", "ollama")
_OPENAI_CLIENTS = ("openai", "azure_openai", "deepseek", "xai")
_TAKE_A_TIMEOUT = ("groq", "mistralai", "fireworks", "google_genai")


def is_local(spec: str) -> bool:
    return spec.strip().startswith(("molace:", "local:"))


def resolve_model(model: str | BaseChatModel, timeout: float | None = None, **settings: Any) -> BaseChatModel:
    """`molace:ID`, `local:ID` (unsteered), or whatever `init_chat_model` takes. A model is returned as it is."""
    if isinstance(model, str):
        model = _from_spec(model.strip(), timeout, settings)
    elif not isinstance(model, BaseChatModel):
        raise InputError(f"A model is a spec string or a BaseChatModel, not {type(model).__name__}.")
    secrets_of(model)
    return model


def name_of(model: object) -> str:
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str)), type(model).__name__)


def _from_spec(spec: str, timeout: float | None, settings: dict[str, Any]) -> BaseChatModel:
    prefix, colon, name = spec.partition(":")
    if not spec or (colon and not name):
        raise InputError(f"The model spec {spec!r} names no model.")
    if is_local(spec):
        require_extra("local")
        plain = {"alpha": 0} if prefix == "local" else {}
        return ChatMoLaCE.model_validate({"model": name, "max_tokens": LOCAL_MAX_TOKENS} | settings | plain)
    from langchain.chat_models import init_chat_model

    # A second more, so that the graph's own limit comes first.
    seconds = TIMEOUT_SECONDS if timeout is None else math.ceil(timeout) + 1
    try:
        # Without a prefix, only the class that LangChain chooses tells the provider.
        provider = (
            prefix if colon else re.split(r"langchain_|\.", type(init_chat_model(spec, **settings)).__module__)[1]
        )
        model = init_chat_model(spec, **_client_settings(provider, seconds, settings))
    except Exception as error:
        raise _explained(spec, error) from None
    # This client would only say so when called.
    if provider == "anthropic" and not any(secrets_of(model)) and not os.environ.get("ANTHROPIC_AUTH_TOKEN"):
        raise InputError(f"The model {spec!r} needs a key: set ANTHROPIC_API_KEY.")
    return cast(BaseChatModel, model)


def _client_settings(provider: str | None, timeout: int, given: dict[str, Any]) -> dict[str, Any]:
    """Retries are ours (see unsway.runtime.calls), so the client's own are turned off."""
    common = {"max_retries": 0, "timeout": timeout, "require_finish_signal": True}
    if provider in _OPENAI_CLIENTS:  # they stream no usage from other servers unless asked to
        return common | {"stream_usage": True, "stream_chunk_timeout": timeout} | given
    if provider == "anthropic":
        return common | given
    if provider == "huggingface":  # a pipeline's own default is to repeat the prompt
        tokens = {"max_new_tokens": given.pop("max_tokens", _PIPELINE_TOKENS), "return_full_text": False}
        return given | {"pipeline_kwargs": tokens}
    if provider != "ollama":
        return {"timeout": timeout} | given if provider in _TAKE_A_TIMEOUT else given
    # Ollama's client would ignore these under their usual names.
    settings: dict[str, Any] = given | {"client_kwargs": {"timeout": timeout}}
    if "max_tokens" in settings:
        settings["num_predict"] = settings.pop("max_tokens")
    if key := settings.pop("api_key", None):
        settings["client_kwargs"]["headers"] = {"Authorization": f"Bearer {key}"}
    return settings


def _explained(spec: str, error: Exception) -> InputError:
    if isinstance(error, ImportError):
        package = re.search(r"langchain[-_][\w-]+", str(error))
        wanted = package[0].replace("_", "-") if package else first_line(error)
        extra = wanted.removeprefix("langchain-")
        hint = f" (unsway's {extra!r} extra)" if extra in _EXTRAS else ""
        return InputError(f"The model {spec!r} needs a package that is missing: pip install {wanted}{hint}.")
    if re.search(r"Unable to infer|Unsupported \w*provider", str(error)):
        return InputError(
            f"Unknown model {spec!r}. Use molace:ID_OR_FOLDER, local:ID_OR_FOLDER, "
            "or PROVIDER:MODEL such as openai:gpt-4o."
        )
    if variable := re.search(r"\b[A-Z_]+_API_KEY\b", str(error)):
        return InputError(f"The model {spec!r} needs a key: set {variable[0]}.")
    return InputError(f"Cannot set up the model {spec!r}: {redact(first_line(error))}")
