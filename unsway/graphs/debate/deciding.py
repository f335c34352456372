"""The last nodes of a debate: the decision, and a person's word on a tie."""

from dataclasses import dataclass

from langgraph.graph import END
from langgraph.types import interrupt

from unsway.agents.agent import Member
from unsway.agents.turn import respond
from unsway.graphs.debate import transcript
from unsway.graphs.debate.budget import Budget
from unsway.graphs.debate.voting import Rule, apply_rule, count_votes
from unsway.graphs.state import State, Turn, last_round
from unsway.graphs.wiring import Builder, StepsNode, Update
from unsway.prompts import debate as prompts
from unsway.runtime.limits import Limits
from unsway.runtime.steps import Steps

DECISIONS = ("majority", "confidence", "judge")


@dataclass(frozen=True)
class Decision:
    rule: str | Rule
    judge: Member | None
    ask_on_tie: bool
    budget: Budget
    limits: Limits

    def wire(self, builder: Builder) -> str:
        builder.add_node("decide", StepsNode(self._decide, self.limits))
        if self.ask_on_tie:
            builder.add_node("break_tie", _break_tie)
            builder.add_conditional_edges("decide", lambda state: state["tie"], {True: "break_tie", False: END})
            builder.add_edge("break_tie", END)
        else:
            builder.add_edge("decide", END)
        return "decide"

    def _decide(self, state: State) -> Steps[Update]:
        turns, task = last_round(state), state["task"]
        outcome = count_votes(turns, task, by_confidence=self.rule == "confidence")
        if callable(self.rule):
            return outcome | {"answer": apply_rule(self.rule, turns, task)}
        if self.judge is None or not outcome["votes"]:
            return outcome
        if self.budget.calls_left(state) < 1:
            return outcome | {"stopped": "budget", "warnings": ["No budget was left for the judge."]}
        return outcome | (yield from _ruling(self.judge, state, turns))


def _ruling(judge: Member, state: State, turns: list[Turn]) -> Steps[Update]:
    texts = sorted(transcript.spelled_out(turn, state["task"]["options"]) for turn in turns if turn["text"])
    ruling = yield from respond(
        judge,
        state["task"],
        lambda limit: prompts.judging([transcript.shortened(text, limit) for text in texts]),
        {"role": "judge", "round": state["round"]},
    )
    if ruling["answer"] is None:
        return {"warnings": [f"The judge gave no answer ({ruling['abstained']}), so the majority decided."]}
    return {"answer": ruling["answer"]}


def _break_tie(state: State) -> Update:
    choices = state["task"]["options"] or list(state["votes"])
    request = {"kind": "tie", "question": state["task"]["question"], "votes": state["votes"], "choices": choices}
    while (answer := interrupt(request)) not in choices:
        request = request | {"error": f"{answer!r:.80} is not one of the choices."}
    return {"answer": answer, "warnings": ["A person broke the tie."]}
