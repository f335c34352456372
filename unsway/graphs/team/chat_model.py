"""A whole team, wherever a chat model is expected."""

import re
from collections.abc import AsyncIterator, Iterator
from typing import Any
from uuid import UUID, uuid4

from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    get_buffer_string,
)
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from pydantic import ConfigDict, Field, PrivateAttr
from pydantic_core import to_jsonable_python

from unsway.agents.answers.objects import ResponseFormat
from unsway.agents.speakers.team import is_team
from unsway.errors import InputError
from unsway.runtime import steps
from unsway.runtime.calls import unstreamed
from unsway.runtime.json_replies import UnusableReply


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

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=steps.run(self._answer(messages, stop, kwargs)))])

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=await steps.arun(self._answer(messages, stop, kwargs)))])

    def _stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        yield from _chunks(steps.run(self._answer(messages, stop, kwargs)))

    async def _astream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in _chunks(await steps.arun(self._answer(messages, stop, kwargs))):
            yield chunk

    def _answer(
        self, messages: list[BaseMessage], stop: list[str] | None, settings: dict[str, Any]
    ) -> steps.Steps[AIMessage]:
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
        output = dict((yield from unstreamed(steps.just(steps.invoking(self.team, given)))))
        output.pop("messages", None)
        if "response_schema" in settings:
            output["structured_response"] = to_jsonable_python(output.get("structured_response"))
        text = output["answer"] or ""
        for ending in filter(None, stop or []):
            text = text.partition(ending)[0]
        read, written = (output.get("usage", {}).get(key, 0) for key in ("input_tokens", "output_tokens"))
        reply = AIMessage(text, response_metadata=output)
        reply.usage_metadata = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        return reply


def _chunks(reply: AIMessage) -> Iterator[ChatGenerationChunk]:
    for word in re.findall(r"\S+\s*|\s+", reply.text):
        yield ChatGenerationChunk(message=AIMessageChunk(content=word))
    rest: dict[str, Any] = {"response_metadata": reply.response_metadata, "usage_metadata": reply.usage_metadata}
    yield ChatGenerationChunk(message=AIMessageChunk(content="", chunk_position="last", **rest))
