"""SACD in front of a `create_agent` agent."""

from typing import Any, NotRequired, Unpack

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langgraph.constants import TAG_NOSTREAM

from unsway.graphs.sacd import create_sacd
from unsway.graphs.settings import SacdOptions
from unsway.integrations.content_blocks import debias_content
from unsway.runtime import steps


class DebiasState(AgentState[Any]):
    debiased_messages: NotRequired[dict[str, dict[str, Any]]]
    """By message id: its `original` content, the `debiased` content and the `findings`."""


class DebiasMiddleware(AgentMiddleware[DebiasState, Any]):
    """Debiases each user message once, before the model first sees it.

    Args:
        model: A chat model for the cascade. Without one, the built-in detector works alone.
        settings: Any other argument of `create_sacd`, such as `threshold` or `types`.

    Example:
        >>> from langchain.agents import create_agent
        >>> from unsway import ScriptedChatModel
        >>> agent = create_agent(ScriptedChatModel(replies="Paris."), middleware=[DebiasMiddleware()])
    """

    state_schema = DebiasState

    def __init__(self, model: str | BaseChatModel | None = None, **settings: Unpack[SacdOptions]) -> None:
        # The detector's own model calls are no part of the agent's reply.
        self._sacd = create_sacd(model, checkpointer=False, **settings).with_config(tags=[TAG_NOSTREAM])

    def before_model(self, state: DebiasState, runtime: Any) -> dict[str, Any] | None:
        return steps.run(self._debias(state))

    async def abefore_model(self, state: DebiasState, runtime: Any) -> dict[str, Any] | None:
        return await steps.arun(self._debias(state))

    def _debias(self, state: DebiasState) -> steps.Steps[dict[str, Any] | None]:
        records, replaced = dict(state.get("debiased_messages", {})), []
        for message in state["messages"]:
            key = str(message.id)
            if not isinstance(message, HumanMessage) or records.get(key, {}).get("debiased") == message.content:
                continue
            content, findings = yield from debias_content(self._sacd, message.content)
            records[key] = {"original": message.content, "debiased": content, "findings": findings}
            replaced.append(message.model_copy(update={"content": content}))
        return {"messages": replaced, "debiased_messages": records} if replaced else None
