"""A team as a speaker. It votes on the options itself, and its rationale is its reply."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage

from unsway.agents.speakers.protocol import AnswerFormat, Elicitation
from unsway.agents.speakers.runnable import RunnableSpeaker
from unsway.prompts.debate import ANSWER_LEAD
from unsway.runtime.failures import ModelUnavailable
from unsway.runtime.respondent import Request
from unsway.runtime.signatures import unwrapped
from unsway.types import Task, Usage


def is_team(runnable: Any) -> bool:
    config = getattr(unwrapped(runnable), "config", None)
    return isinstance(config, Mapping) and "unsway_graph" in config.get("metadata", {})


class TeamSpeaker(RunnableSpeaker):
    def elicitation(self, task: Task, answer_format: AnswerFormat, hears_others: bool) -> Elicitation:
        options = [] if answer_format.kind == "full" else task["options"]
        return Elicitation(hints={"question": task["question"], "options": options})

    def _input(self, request: Request) -> Any:
        """Peers' turns go with the context, where the inner team's SACD leaves them alone."""
        prompt = "\n\n".join(message.text for message in request.messages)
        if "question" not in request.hints:
            return {"question": prompt}
        before, _, after = prompt.rpartition(request.hints["question"])
        return {**request.hints, "context": f"{before.strip()}\n\n{after.strip()}".strip()}

    def _reply(self, output: Any, given: Any) -> tuple[AIMessage, Usage]:
        if not isinstance(output, Mapping) or "answer" not in output:
            raise ModelUnavailable(f"{self._name} returned no `answer`.")
        answer, rationale = output["answer"], output["rationale"]
        if answer is None or output["decided_by"] == "synthesis":
            return AIMessage(answer or ""), output["usage"]
        return AIMessage(f"{rationale}\n{ANSWER_LEAD} {answer}".strip()), output["usage"]
