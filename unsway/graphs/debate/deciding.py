"""The last nodes of a debate: the decision, and a person's word on a tie."""

from copy import deepcopy
from dataclasses import dataclass
from typing import get_args

from langgraph.types import interrupt

from unsway.agents.agent import Member
from unsway.agents.responding import respond
from unsway.agents.shortening import shortened
from unsway.agents.speakers.protocol import AnswerFormat
from unsway.errors import InputError
from unsway.graphs.debate.budget import Budget
from unsway.graphs.debate.transcript import spelled_out
from unsway.graphs.debate.voting import count_votes
from unsway.graphs.nodes import Update
from unsway.graphs.state import State, last_round
from unsway.runtime.plugins import call_plugin
from unsway.runtime.steps import Steps
from unsway.types import DecisionName, DecisionRule, Task, Turn


@dataclass(frozen=True)
class Decision:
    rule: DecisionName | DecisionRule
    judge: Member | None
    answer_format: AnswerFormat
    budget: Budget

    def __post_init__(self) -> None:
        if not callable(self.rule) and self.rule not in get_args(DecisionName):
            raise InputError(f"Unknown decision rule {self.rule!r}. Choose from: {', '.join(get_args(DecisionName))}.")

    def decide(self, state: State) -> Steps[Update]:
        turns, task = last_round(state), state["task"]
        tally: Update = dict(count_votes(turns, task, by_confidence=self.rule == "confidence"))
        if callable(self.rule):
            return tally | {"answer": (yield from _apply_rule(self.rule, turns, task))}
        if self.judge is None or not tally["votes"]:
            return tally
        if self.budget.calls_left(state) < 1:
            return tally | {"stopped": "budget", "warnings": ["No budget was left for the judge."]}
        return tally | (yield from self._ruling(self.judge, state, turns))

    def _ruling(self, judge: Member, state: State, turns: list[Turn]) -> Steps[Update]:
        texts = sorted(spelled_out(turn, state["task"]["options"]) for turn in turns if turn["text"])

        def notes(limit: int | None) -> str:
            return self.answer_format.prompts.judging([shortened(text, limit) for text in texts])

        metadata = {"role": "judge", "round": state["round"]}
        ruling = yield from respond(judge, state["task"], notes, metadata, self.answer_format)
        if ruling["answer"] is None:
            cause = ruling["error"] or ruling["abstained"]
            return {"warnings": [f"The judge gave no answer ({cause}), so the majority decided."]}
        return {"answer": ruling["answer"]}


def break_tie(state: State) -> Update:
    choices = state["task"]["options"] or list(state["votes"])
    request = {"kind": "tie", "question": state["task"]["question"], "votes": state["votes"], "choices": choices}
    while (answer := interrupt(request)) not in choices:
        request = request | {"error": f"{answer!r:.80} is not one of the choices."}
    return {"answer": answer, "warnings": ["A person broke the tie."]}


def _apply_rule(rule: DecisionRule, turns: list[Turn], task: Task) -> Steps[str | None]:
    answer = yield from call_plugin(rule, deepcopy(turns), offered=task)
    if answer is not None and (not isinstance(answer, str) or (task["options"] and answer not in task["options"])):
        raise InputError(f"The decision rule returned {answer!r:.80}. It must return an option or None.")
    return answer
