"""A team as a speaker. It votes on the options itself, and its rationale is its reply."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage

from unsway.agents.speakers.protocol import AnswerFormat, Elicitation
from unsway.agents.speakers.runnable import RunnableSpeaker
from unsway.prompts.debate import ANSWER_LEAD
from unsway.questions import as_input
from unsway.runtime.callables import unwrapped
from unsway.runtime.failures import ModelUnavailable
from unsway.runtime.replies import ANSWER
from unsway.runtime.speaker import Request
from unsway.types import Task, Usage


def is_team(runnable: Any) -> bool:
    config = getattr(unwrapped(runnable), "config", None)
    return isinstance(config, Mapping) and "unsway_graph" in config.get("metadata", {})


class TeamSpeaker(RunnableSpeaker):
    def elicitation(self, task: Task, answer_format: AnswerFormat, hears_others: bool) -> Elicitation:
        return Elicitation()

    def _input(self, request: Request) -> Any:
        """Peers' turns go with the context, where the inner team's SACD leaves them alone."""
        if request.task is None:
            return {"question": "\n\n".join(message.text for message in request.messages)}
        return as_input(request.task)

    def _reply(self, output: Any, given: Any) -> tuple[AIMessage, Usage]:
        if not isinstance(output, Mapping) or "answer" not in output:
            raise ModelUnavailable(f"{self._name} returned no `answer`.")
        answer, rationale = output["answer"], output["rationale"]
        is_whole = answer is None or output["decided_by"] == "synthesis"
        text = answer or "" if is_whole else f"{rationale}\n{ANSWER_LEAD} {answer}".strip()
        return AIMessage(text, response_metadata={ANSWER: answer}), output["usage"]
