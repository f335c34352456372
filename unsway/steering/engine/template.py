"""From a conversation to tokens, through a model's chat template."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

from jinja2 import TemplateError

from unsway.errors import InputError
from unsway.prompts.chat import Message, alternating, plain_transcript
from unsway.prompts.tools import PLAIN_CALL, CallFormat, Tool, with_tools_as_text
from unsway.steering.engine.call_format import learn_call_format

_GREETING: list[Message] = [{"role": "user", "content": "Hello"}]
_OPENED_THOUGHTS = {
    "<think>": "\n</think>\n\n",
    "[THINK]": "[/THINK]",
    "<|start|>assistant": "<|channel|>final<|message|>",
}
_MARK = "Marker"


class Template:
    def __init__(self, tokenizer: Any, model_name: str) -> None:
        self.tokenizer, self._model_name = tokenizer, model_name
        self._lock = threading.Lock()

    def tokens(self, text: str, special: bool = False) -> list[int]:
        with self._lock:
            return cast(list[int], self.tokenizer.encode(text, add_special_tokens=special, verbose=False))

    def prompt_tokens(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), arguments: Mapping[str, Any] | None = None
    ) -> list[int]:
        """`arguments` go to the template. Thinking is off, or closed, unless they hold `enable_thinking`."""
        messages, tools = self.defused(list(messages)), self.defused(list(tools))
        if self.call_format is PLAIN_CALL:
            messages, tools = with_tools_as_text(messages, tools), []
        if not self.tokenizer.chat_template:
            return self.tokens(plain_transcript(messages), special=True)
        settings = {"enable_thinking": False, **(arguments or {}), "tools": tools or None}
        try:
            text = self._render(messages, **settings)
        except TemplateError:
            text = ""
        # Some templates refuse a system message or two turns of one role, and some drop them silently.
        if not text or any(
            message["content"].strip() not in text for message in messages if message["role"] == "system"
        ):
            try:
                text = self._render(alternating(messages), **settings)
            except TemplateError as error:
                raise InputError(f"The chat template of {self._model_name} refused the messages: {error}") from error
        return self.tokens(text if settings["enable_thinking"] else _with_thought_closed(text))

    def reply_tokens(self, text: str) -> list[int]:
        """The tokens of a reply that begins with `text`, as they follow a prompt. `text` is trusted."""
        prompt, gap = self._opening
        before, both = self.tokens(prompt), self.tokens(prompt + gap + text)
        return both[len(before) :] if both[: len(before)] == before else self.tokens(gap + text)

    def defused(self, value: Any) -> Any:
        """Keep a control token that someone typed, such as <|im_end|>, from ending their turn."""
        if isinstance(value, list):
            return [self.defused(item) for item in value]
        if isinstance(value, dict):
            return {self.defused(key): self.defused(item) for key, item in value.items()}
        for control in self.control_strings if isinstance(value, str) else ():
            value = value.replace(control, f"{control[0]}\u200b{control[1:]}")
        return value

    @cached_property
    def control_strings(self) -> list[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special and len(token.content) > 1]

    @cached_property
    def call_format(self) -> CallFormat:
        return (learn_call_format(self._render) if self.tokenizer.chat_template else None) or PLAIN_CALL

    @cached_property
    def _opening(self) -> tuple[str, str]:
        """How a prompt ends, and the space that the template puts between that and a reply."""
        if not self.tokenizer.chat_template:
            return plain_transcript([]), " "
        prompt = self._render(_GREETING, enable_thinking=False)
        try:
            answered = self._render([*_GREETING, {"role": "assistant", "content": _MARK}], add_generation_prompt=False)
        except TemplateError:
            answered = ""
        gap = answered.partition(_MARK)[0].removeprefix(prompt)
        return _with_thought_closed(prompt)[-64:], gap if gap == " " else ""

    def _render(self, messages: Sequence[Message], add_generation_prompt: bool = True, **settings: Any) -> str:
        return cast(
            str,
            self.tokenizer.apply_chat_template(
                messages, add_generation_prompt=add_generation_prompt, tokenize=False, **settings
            ),
        )


def _with_thought_closed(prompt: str) -> str:
    return prompt + next((end for start, end in _OPENED_THOUGHTS.items() if prompt.rstrip().endswith(start)), "")
