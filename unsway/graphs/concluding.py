"""The last node, for runs that need it: the structured response, and the reply to a conversation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from langgraph.channels import EphemeralValue
from langgraph.graph import END

from unsway.agents.agent import Member
from unsway.agents.candidates import as_shown
from unsway.agents.structuring import ATTEMPTS, InvalidObject, ResponseFormat, ask_for_object
from unsway.graphs.conversation import reply_update
from unsway.graphs.nodes import StepsNode, Update
from unsway.graphs.state import State
from unsway.graphs.wiring import Builder, Routes
from unsway.prompts.debate import DebatePrompts
from unsway.runtime.failures import ModelUnavailable, PromptTooLong
from unsway.runtime.limits import Limits
from unsway.runtime.steps import Steps

ENDINGS: Routes = {"conclude": "conclude", END: END}


@dataclass(frozen=True)
class Conclusion:
    writer: Member
    prompts: DebatePrompts
    response_format: ResponseFormat | None = None
    calls_left: Callable[[State], float] = lambda state: math.inf

    def add_to(self, builder: Builder, limits: Limits | None = None) -> None:
        builder.add_node("conclude", StepsNode(self._conclude, limits))
        builder.add_edge("conclude", END)
        if self.response_format:
            builder.channels["structured_response"] = _parsing_channel(self.response_format)

    def route(self, state: State) -> str:
        return "conclude" if self.response_format or state.get("history") or state.get("requested_schema") else END

    def _conclude(self, state: State) -> Steps[Update]:
        update = dict(reply_update(state)) if state.get("history") else {}
        schema = state.get("requested_schema")
        response_format = ResponseFormat(schema) if schema else self.response_format
        if response_format is None:
            return update
        try:
            return update | {"structured_response": (yield from self._structure(state, response_format))}
        except (InvalidObject, ModelUnavailable, PromptTooLong) as error:
            warning = f"There is no structured response from {self.writer.name}: {str(error).rstrip('.')}."
            return update | {"structured_response": None, "warnings": [*update.get("warnings", []), warning]}

    def _structure(self, state: State, response_format: ResponseFormat) -> Steps[Any]:
        task, answer = state["task"], state["answer"]
        if answer is None:
            raise InvalidObject("the team reached no answer")
        dissent = [f"{other['answer']}: {other['rationale']}" for other in state["dissent"]]
        prompt = self.prompts.structuring(
            as_shown(task), answer, state["rationale"], dissent, response_format.json_schema
        )
        check = partial(_check_agrees, answer, task["options"])
        attempts = int(min(ATTEMPTS, self.calls_left(state)))
        return (yield from ask_for_object(self.writer.speaker, prompt, response_format, check, attempts))


def _check_agrees(answer: str, options: list[str], data: dict[str, Any]) -> None:
    values = {value.casefold() for value in data.values() if isinstance(value, str)}
    if answer.casefold() not in values and (others := [option for option in options if option.casefold() in values]):
        raise InvalidObject(f"it says {others[0]!r}, but the decision is {answer!r}")


def _parsing_channel(response_format: ResponseFormat) -> EphemeralValue[Any]:
    """Checkpoints hold the plain data, so that they open anywhere. Whoever reads the state gets the user's object."""

    class Parsed(EphemeralValue[Any]):
        def get(self) -> Any:
            data = super().get()
            try:
                return data and response_format.parse(data)
            except InvalidObject:  # this run was given a schema of its own
                return data

    return Parsed(object)
