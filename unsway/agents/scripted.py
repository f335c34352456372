"""A chat model that says what it is told to, for testing graphs."""

import asyncio
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import ConfigDict, PrivateAttr, SkipValidation

Line = str | AIMessage | Exception


class ScriptedChatModel(BaseChatModel):
    """A chat model for tests. `prompts` holds the text of each call, and usage counts words.

    Args:
        replies: One reply, a list whose last entry repeats, or a function of the prompt's text. An exception among
            them is raised.
        latency: Seconds that each call takes.

    Example:
        >>> ScriptedChatModel(replies=["first", "second"]).invoke("Hello").text
        'first'
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    replies: SkipValidation[Line | Sequence[Line] | Callable[[str], Line]]
    latency: float = 0.0

    _prompts: list[str] = PrivateAttr(default_factory=list)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    @property
    def prompts(self) -> list[str]:
        return list(self._prompts)

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> "ScriptedChatModel":
        """To call a tool, script an `AIMessage` with `tool_calls`."""
        return self

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        time.sleep(self.latency)
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        await asyncio.sleep(self.latency)
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        time.sleep(self.latency)
        reply = self._reply(messages)
        pieces = re.findall(r"\S+\s*|\s+", reply.content) if isinstance(reply.content, str) else [reply.content]
        for piece in pieces:
            yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
        rest = reply.model_dump(include={"usage_metadata", "response_metadata", "additional_kwargs", "tool_calls"})
        yield ChatGenerationChunk(message=AIMessageChunk(content="", chunk_position="last", **rest))

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        prompt = "\n\n".join(message.text for message in messages)
        with self._lock:
            turn = len(self._prompts)
            self._prompts.append(prompt)
        script = self.replies
        if isinstance(script, str | AIMessage | Exception):
            line = script
        else:
            line = script(prompt) if callable(script) else script[min(turn, len(script) - 1)]
        if isinstance(line, Exception):
            raise line
        reply = AIMessage(line) if isinstance(line, str) else line.model_copy(deep=True)
        read, written = len(prompt.split()), len(reply.text.split())
        reply.usage_metadata = {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
        }
        return reply
