"""A whole team, wherever a chat model is expected."""

from typing import Any
from uuid import UUID, uuid4

from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    get_buffer_string,
)
from langchain_core.runnables import Runnable, ensure_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.pregel import Pregel
from pydantic import ConfigDict, Field, PrivateAttr
from pydantic_core import to_jsonable_python

from unsway.agents.answers.objects import ResponseFormat
from unsway.agents.speakers.team import is_team
from unsway.errors import InputError
from unsway.runtime import steps
from unsway.runtime.calls import unstreamed
from unsway.runtime.chat_models import Messages, StepsChatModel, Stop
from unsway.runtime.json_replies import UnusableReply
from unsway.runtime.replies import tokens_used


class ChatTeam(StepsChatModel):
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

    def with_structured_output(
        self, schema: dict[str, Any] | type, *, include_raw: bool = False, **kwargs: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """The team decides as usual, and then its judge writes the object, whichever `method` is named."""
        if unknown := kwargs.keys() - {"method", "strict"}:
            raise InputError(f"Unknown setting {min(unknown)!r}.")
        response_format = ResponseFormat(schema)

        def parse(reply: AIMessage) -> Any:
            output = reply.response_metadata
            try:
                if output.get("structured_response") is None:
                    raise UnusableReply(" ".join(output.get("warnings", [])) or "The team gave no object.")
                parsed, error = response_format.parse(output["structured_response"]), None
            except UnusableReply as fault:
                parsed, error = None, OutputParserException(str(fault), llm_output=reply.text)
            if error and not include_raw:
                raise error
            return {"raw": reply, "parsed": parsed, "parsing_error": error} if include_raw else parsed

        return self.bind(response_schema=response_format.json_schema) | parse

    @property
    def _llm_type(self) -> str:
        return "unsway-team"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        # An address alone is used again by later objects, and by other processes that share a cache.
        return {"team": f"{self._cache_name}-{id(self.team)}", "options": self.options}

    def _answer(self, messages: Messages, stop: Stop, settings: dict[str, Any]) -> steps.Steps[AIMessage]:
        if not messages or not isinstance(messages[-1], HumanMessage):
            raise InputError("A team answers a conversation whose last message is the user's.")
        given: dict[str, Any] = {"options": settings.get("options", self.options)}
        given |= {key: settings[key] for key in ("candidates", "response_schema") if key in settings}
        if is_team(self.team):
            # These are the whole conversation, even for a team that remembers one.
            given |= {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *(message.model_copy() for message in messages)]}
        else:
            given |= {"question": str(messages[-1].text), "context": get_buffer_string(messages[:-1])}
        # Only the decision is this model's reply, not the turns that led to it.
        output = dict((yield from unstreamed(steps.just(steps.invoking(self._stateless_without_a_thread(), given)))))
        output.pop("messages", None)
        if "response_schema" in settings:
            output["structured_response"] = to_jsonable_python(output.get("structured_response"))
        text = output["answer"] or ""
        for ending in filter(None, stop or []):
            text = text.partition(ending)[0]
        read, written = (output.get("usage", {}).get(key, 0) for key in ("input_tokens", "output_tokens"))
        return AIMessage(text, response_metadata=output, usage_metadata=tokens_used(read, written))

    def _stateless_without_a_thread(self) -> Runnable[Any, Any]:
        """A chat model is called without a thread, unless it is inside a graph that has one."""
        if isinstance(self.team, Pregel) and "thread_id" not in ensure_config()["configurable"] | (
            self.team.config or {}
        ).get("configurable", {}):
            return self.team.copy({"checkpointer": None})
        return self.team
