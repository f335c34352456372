"""A chat model whose whole reply comes from one function of `unsway.runtime.steps`."""

import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from unsway.runtime import steps

Messages = list[BaseMessage]
Stop = list[str] | None
_IN_LAST_CHUNK = ("usage_metadata", "response_metadata", "additional_kwargs", "tool_calls")


class StepsChatModel(BaseChatModel):
    @abstractmethod
    def _answer(self, messages: Messages, stop: Stop, settings: dict[str, Any]) -> steps.Steps[AIMessage]: ...

    def _generate(self, messages: Messages, stop: Stop = None, run_manager: Any = None, **kwargs: Any) -> ChatResult:
        return _result(steps.run(self._answer(messages, stop, kwargs)))

    async def _agenerate(
        self, messages: Messages, stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return _result(await steps.arun(self._answer(messages, stop, kwargs)))

    def _stream(
        self, messages: Messages, stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        yield from _word_by_word(steps.run(self._answer(messages, stop, kwargs)))

    async def _astream(
        self, messages: Messages, stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in _word_by_word(await steps.arun(self._answer(messages, stop, kwargs))):
            yield chunk


def _result(reply: AIMessage) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=reply)])


def _word_by_word(reply: AIMessage) -> Iterator[ChatGenerationChunk]:
    for piece in re.findall(r"\S+\s*|\s+", reply.content) if isinstance(reply.content, str) else [reply.content]:
        yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
    rest = {name: vars(reply)[name] for name in _IN_LAST_CHUNK}
    yield ChatGenerationChunk(message=AIMessageChunk(content="", chunk_position="last", **rest))
