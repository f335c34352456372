"""The last node, for runs that need it: the structured response, and the reply to a conversation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import HumanMessage
from langgraph.channels import EphemeralValue
from langgraph.graph import END

from unsway.agents.agent import Member
from unsway.agents.answers.objects import ResponseFormat
from unsway.agents.candidates import as_shown
from unsway.graphs.base import Builder, Routes
from unsway.graphs.chat import reply_update, with_conversation
from unsway.graphs.nodes import StepsNode
from unsway.graphs.state import AnswerState
from unsway.prompts.debate import DebatePrompts
from unsway.runtime.failures import ModelUnavailable, PromptTooLong
from unsway.runtime.json_replies import ATTEMPTS, UnusableReply, ask_for_json
from unsway.runtime.limits import Limits
from unsway.runtime.speaker import Request
from unsway.runtime.steps import Steps

ENDINGS: Routes = {"conclude": "conclude", END: END}
_LOCAL_TOKENS = 512


@dataclass(frozen=True)
class Conclusion:
    writer: Member
    prompts: DebatePrompts
    response_format: ResponseFormat | None = None
    calls_left: Callable[[Any], float] = lambda state: math.inf

    def add_to(self, builder: Builder, limits: Limits | None = None) -> None:
        builder.add_node("conclude", StepsNode(self._conclude, limits))
        builder.add_edge("conclude", END)
        if self.response_format:
            builder.channels["structured_response"] = _parsing_channel(self.response_format)

    def route(self, state: AnswerState) -> str:
        return "conclude" if self.response_format or _is_chat(state) or state.get("requested_schema") else END

    def _conclude(self, state: AnswerState) -> Steps[AnswerState]:
        update = reply_update(state) if _is_chat(state) else AnswerState()
        schema = state.get("requested_schema")
        response_format = ResponseFormat(schema) if schema else self.response_format
        if response_format is None:
            return update
        try:
            return cast(
                AnswerState, update | {"structured_response": (yield from self._structure(state, response_format))}
            )
        except (UnusableReply, ModelUnavailable, PromptTooLong) as error:
            warning = f"There is no structured response from {self.writer.name}: {str(error).rstrip('.')}."
            return update | {"structured_response": None, "warnings": [*update.get("warnings", []), warning]}

    def _structure(self, state: AnswerState, response_format: ResponseFormat) -> Steps[Any]:
        task, answer = with_conversation(state["task"]), state["answer"]
        if answer is None:
            raise UnusableReply("the team reached no answer")
        dissent = [f"{other['answer']}: {other['rationale']}" for other in state["dissent"]]
        prompt = self.prompts.structuring(
            as_shown(task), answer, state["rationale"], dissent, response_format.json_schema
        )

        def read(data: object) -> object:
            response_format.parse(data)
            said = (
                {value.casefold() for value in data.values() if isinstance(value, str)}
                if isinstance(data, dict)
                else set()
            )
            if answer.casefold() not in said and (others := [one for one in task["options"] if one.casefold() in said]):
                raise UnusableReply(f"it says {others[0]!r}, but the decision is {answer!r}")
            return data

        hints = {"json_schema": response_format.json_schema, "max_tokens": _LOCAL_TOKENS}
        request, attempts = (
            Request([HumanMessage(prompt)], {"role": "judge"}, hints=hints),
            min(ATTEMPTS, self.calls_left(state)),
        )
        return (yield from ask_for_json(self.writer.speaker, request, read, int(attempts)))


def _is_chat(state: AnswerState) -> bool:
    return "question_id" in state["task"] or bool(state.get("history"))


def _parsing_channel(response_format: ResponseFormat) -> EphemeralValue[Any]:
    """Checkpoints hold the plain data, so that they open anywhere. Whoever reads the state gets the user's object."""

    class Parsed(EphemeralValue[Any]):
        def get(self) -> Any:
            data = super().get()
            try:
                return data and response_format.parse(data)
            except UnusableReply:  # this run was given a schema of its own
                return data

    return Parsed(object)
