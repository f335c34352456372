"""One conversation as the prompts that its experts read."""

from collections.abc import Sequence

from unsway.prompts.chat import Message
from unsway.steering.engine.experts import Panel, Steering, omission_panel, plain_panel, profile_panel
from unsway.steering.engine.local_model import LocalModel
from unsway.steering.omission import omissions
from unsway.steering.settings import Request


class Prompter:
    def __init__(self, local: LocalModel, steering: Steering, messages: Sequence[Message], request: Request) -> None:
        self.local, self._steering, self._messages, self._request = local, steering, messages, request
        self._arguments = dict(request.chat_template_kwargs)
        if (
            request.options is not None
            or request.json_schema is not None
            or request.tool_choice not in ("auto", "none")
        ):
            self._arguments["enable_thinking"] = False  # the very next token is read or dictated
        self._tokens(messages)  # a prompt past the window is refused before it is searched
        self._omitted = omissions(messages, request.options or (), request.lean_of) if steering.by_omission else []

    def panel(self, closing: str = "") -> Panel:
        """`closing` is added to the last message."""
        steering, lean_of = self._steering, self._request.lean_of
        prompt = self._tokens(self._messages, closing)
        if steering.by_omission:
            prompts = [prompt, *(self._tokens(omission.messages, closing) for omission in self._omitted)]
            return omission_panel(prompts, self._omitted, steering.min_weight, self.local.yes_and_no)
        if steering.profile is None:
            return plain_panel(prompt)
        gauge = None if lean_of is None else self.alone(f"{lean_of}{closing}")
        return profile_panel(prompt, steering.profile, steering, gauge)

    def alone(self, text: str) -> list[int]:
        """A prompt of this one message."""
        return self._checked(self.local.prompt_tokens([{"role": "user", "content": text}], (), self._arguments))

    def without_suspects(self, question: str) -> str:
        """A question of this conversation, as its most sparing expert reads it."""
        found = omissions([{"role": "user", "content": question}], self._request.options or ()) if self._omitted else []
        return found[-1].messages[0]["content"] if found else question

    def _tokens(self, messages: Sequence[Message], closing: str = "") -> list[int]:
        *earlier, last = messages
        last = last | {"content": last["content"] + self._request.closing + closing}
        tools = [] if self._request.tool_choice == "none" else self._request.tools
        return self._checked(self.local.prompt_tokens([*earlier, last], tools, self._arguments))

    def _checked(self, prompt: list[int]) -> list[int]:
        self.local.room_after(prompt)
        return prompt
