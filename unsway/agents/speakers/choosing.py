"""The one place that asks what kind a model is."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol

from unsway.agents.models import resolve_model
from unsway.agents.speakers.chat import ChatSpeaker
from unsway.agents.speakers.local import LocalSpeaker
from unsway.agents.speakers.protocol import Speaker
from unsway.agents.speakers.remote import RemoteSpeaker
from unsway.agents.speakers.runnable import RunnableSpeaker
from unsway.agents.speakers.team import TeamSpeaker, is_team
from unsway.steering.chat import ChatMoLaCE


def speaker_for(
    model: str | Runnable[Any, Any], context_window: int | None = None, timeout: float | None = None, name: str = ""
) -> Speaker:
    """`timeout` is the graph's, which a client made from a spec must not undercut. `name` is for errors."""
    if isinstance(model, Runnable) and not isinstance(model, BaseChatModel):
        adapter = TeamSpeaker if is_team(model) else RunnableSpeaker
        if isinstance(model, PregelProtocol) and not isinstance(model, Pregel):  # RemoteGraph is slow to import
            adapter = RemoteSpeaker
        return adapter(model, name or model.get_name(), context_window)
    chat = resolve_model(model, timeout=timeout)
    return LocalSpeaker(chat, context_window) if isinstance(chat, ChatMoLaCE) else ChatSpeaker(chat, context_window)
