"""`ChatMoLaCE` as a speaker. A small model cannot keep to a format: its options are scored, or its reply is begun."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from unsway.agents.speakers.chat import ChatSpeaker
from unsway.agents.speakers.protocol import AnswerFormat, Elicitation, Speaker
from unsway.prompts.ballot import showings
from unsway.prompts.debate import ANSWER_LEAD
from unsway.runtime.speaker import Request
from unsway.runtime.steps import Steps, blocking
from unsway.steering.chat import ChatMoLaCE
from unsway.types import Task

_TEMPLATE_TOKENS = 64


class LocalSpeaker(ChatSpeaker):
    follows_instructions = False
    can_be_steered = True
    model: ChatMoLaCE

    def elicitation(self, task: Task, answer_format: AnswerFormat, hears_others: bool) -> Elicitation:
        hints: dict[str, Any] = {}
        if self.model.steers_by_omission:
            hints["lean_of"] = task["question"]  # a persona, a document and the peers are meant to be read
        elif hears_others and self.model.alpha is None:
            # Steered against its peers, an agent would turn on a team that is right.
            hints["lean_of"] = answer_format.prompts.question(task, "", "")
        if answer_format.kind == "full":
            return Elicitation(hints=hints)
        if not task["options"]:
            return Elicitation(prefill=ANSWER_LEAD, hints=hints | {"stop": ["\n\n"], "stop_after_text": True})
        hints |= {"options": task["options"], "prior_question": task["question"] if task["context"] else None}
        if hears_others and task["context"]:
            hints["prior_with_peers"] = True
        if not answer_format.with_reasons:
            hints["max_tokens"] = 0
        return Elicitation(hints=hints)

    def fit_test(self, task: Task) -> Steps[Callable[[str], bool] | None]:
        room = yield from blocking(self._room_for_prompt, task)
        return lambda prompt: self.model.get_num_tokens(prompt) <= room

    def with_steering(self, steered: bool) -> Speaker:
        alpha = (self.model.alpha or None) if steered else 0
        return LocalSpeaker(self.model.model_copy(update={"alpha": alpha}), self._context_window)

    def _call_arguments(self, request: Request) -> tuple[list[BaseMessage], dict[str, Any]]:
        begun = [AIMessage(request.prefill)] if request.prefill else []
        # A critic or a detector must read every word of what it judges.
        unsearched = {"lean_of": ""} if self.model.steers_by_omission else {}
        settings = unsearched | dict(request.hints)
        if "lean_of" in request.hints and any(isinstance(message, AIMessage) for message in request.messages):
            del settings["lean_of"]  # an objection is judged with the answer that it attacks
        return [*request.messages, *begun], settings

    def _room_for_prompt(self, task: Task) -> int:
        window = self._context_window or self.model.context_window
        ballot = showings(task["options"], False)[0].text if task["options"] else ""
        return window - min(self.model.max_tokens, window // 4) - self.model.get_num_tokens(ballot) - _TEMPLATE_TOKENS
