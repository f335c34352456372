"""The one place that asks what kind a model is."""

from langchain_core.language_models import BaseChatModel

from unsway.agents.models import resolve_model
from unsway.agents.speakers.chat import ChatSpeaker
from unsway.agents.speakers.local import LocalSpeaker
from unsway.agents.speakers.protocol import Speaker
from unsway.steering.chat import ChatMoLaCE


def speaker_for(model: str | BaseChatModel, context_window: int | None = None, timeout: float | None = None) -> Speaker:
    """`timeout` is the graph's, which a client made from a spec must not undercut."""
    chat = resolve_model(model, timeout=timeout)
    return LocalSpeaker(chat, context_window) if isinstance(chat, ChatMoLaCE) else ChatSpeaker(chat, context_window)
