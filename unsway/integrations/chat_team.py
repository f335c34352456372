"""A whole team, wherever a chat model is expected."""

from typing import Any
from uuid import UUID, uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, get_buffer_string
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langgraph.constants import TAG_NOSTREAM
from pydantic import ConfigDict, Field, PrivateAttr

from unsway.errors import InputError
from unsway.runtime import steps


class ChatTeam(BaseChatModel):
    """Puts the last user message to `team`, with the earlier messages as its context.

    The reply is the team's answer, or empty if nobody answered. `response_metadata` is the team's output.

    Args:
        team: A graph from `create_team`, `create_debate` or `load_team`.
        options: The possible answers. A call may give its own.

    Example:
        >>> from unsway import Agent, ScriptedChatModel, create_debate
        >>> ChatTeam(team=create_debate([Agent("ada", ScriptedChatModel(replies="Answer: 4"))])).invoke("2 + 2?").text
        '4'
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    team: Runnable[Any, Any] = Field(repr=False)
    options: list[str] | None = None
    _cache_name: UUID = PrivateAttr(default_factory=uuid4)

    @property
    def _llm_type(self) -> str:
        return "unsway-team"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        # An address alone is used again by later objects, and by other processes that share a cache.
        return {"team": f"{self._cache_name}-{id(self.team)}", "options": self.options}

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return steps.run(self._answer(messages, stop, kwargs.get("options", self.options)))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return await steps.arun(self._answer(messages, stop, kwargs.get("options", self.options)))

    def _answer(self, messages: list[BaseMessage], stop: list[str] | None, options: Any) -> steps.Steps[ChatResult]:
        if not messages or not isinstance(messages[-1], HumanMessage):
            raise InputError("A team answers a conversation whose last message is the user's.")
        given = {
            "question": str(messages[-1].text),
            "context": get_buffer_string(messages[:-1]),
            "options": options,
        }
        # Only the decision is this model's reply, not the turns that led to it.
        output = yield steps.invoking(self.team.with_config(tags=[TAG_NOSTREAM]), given)
        text = output["answer"] or ""
        for ending in filter(None, stop or []):
            text = text.partition(ending)[0]
        read, written = (output.get("usage", {}).get(key, 0) for key in ("input_tokens", "output_tokens"))
        reply = AIMessage(text, response_metadata=output)
        reply.usage_metadata = {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
        }
        return ChatResult(generations=[ChatGeneration(message=reply)])
