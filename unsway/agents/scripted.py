"""A chat model that says what it is told to, for testing graphs."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage
from pydantic import ConfigDict, PrivateAttr, SkipValidation

from unsway.runtime.chat_models import Messages, StepsChatModel, Stop
from unsway.runtime.replies import tokens_used
from unsway.runtime.steps import Steps, pause

Line = str | AIMessage | Exception


class ScriptedChatModel(StepsChatModel):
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

    def _answer(self, messages: Messages, stop: Stop, settings: dict[str, Any]) -> Steps[AIMessage]:
        if self.latency:
            yield pause(self.latency)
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
        reply.usage_metadata = tokens_used(len(prompt.split()), len(reply.text.split()))
        return reply
