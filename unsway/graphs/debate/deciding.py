"""The decision, and a person's word on a tie."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import get_args

from langgraph.types import interrupt

from unsway.agents.agent import Member
from unsway.agents.reading.estimates import read_estimate
from unsway.agents.responding import respond
from unsway.agents.shortening import shortened
from unsway.agents.speakers.protocol import AnswerFormat
from unsway.errors import InputError
from unsway.graphs.debate.budget import Budget
from unsway.graphs.debate.explaining import dissent_from, rationale_of, reasons_in, side_of
from unsway.graphs.debate.median import median_of
from unsway.graphs.debate.transcript import evidence_by_agent
from unsway.graphs.debate.voting import count_votes, is_broken_by_alphabet
from unsway.graphs.nodes import Update
from unsway.graphs.state import State, last_round
from unsway.runtime.plugins import call_plugin
from unsway.runtime.steps import Steps
from unsway.types import DecidedBy, DecisionName, DecisionRule, Task, Turn


@dataclass(frozen=True)
class Decision:
    rule: DecisionName | DecisionRule
    judge: Member | None
    answer_format: AnswerFormat
    budget: Budget
    asks_on_tie: bool

    def __post_init__(self) -> None:
        if not callable(self.rule) and self.rule not in get_args(DecisionName):
            raise InputError(f"Unknown decision rule {self.rule!r}. Choose from: {', '.join(get_args(DecisionName))}.")

    def decide(self, state: State) -> Steps[Update]:
        turns, task = last_round(state), state["task"]
        tally: Update = dict(count_votes(turns, task, by_confidence=self.rule == "confidence"))
        if callable(self.rule):
            return tally | decided((yield from _apply_rule(self.rule, turns, task)), "rule", state)
        if self.rule == "median":
            median = median_of(turns, must_be_given=bool(task["options"]))
            outcome = decided(median.answer, "median", state, median.middle)
            return tally | outcome | {"tie": False, "warnings": median.warnings}
        has_argument = any(turn["text"] and (turn["answer"] or not turn.get("votes", True)) for turn in turns)
        if self.rule == "synthesis" and not task["options"]:
            tally |= {"answer": None, "votes": {}, "tie": False}  # whole texts are no ballots
            has_argument = any(turn["text"] for turn in turns)
        if self.judge is None or not has_argument:
            return self._by_vote(tally, state)
        if self.budget.calls_left(state) < 1:
            return self._by_vote(tally, state, "No budget was left for the judge.") | {"stopped": "budget"}
        return (yield from self._by_judge(self.judge, tally, state))

    def _by_vote(self, tally: Update, state: State, *warnings: str) -> Update:
        turns, task = last_round(state), state["task"]
        by_alphabet = tally["tie"] and is_broken_by_alphabet(turns, task, by_confidence=self.rule == "confidence")
        how: DecidedBy = "confidence" if self.rule == "confidence" or tally["tie"] else "majority"
        advice = [] if self.asks_on_tie else _advice_on_tie(tally, task, by_alphabet)
        outcome = decided(tally["answer"], "alphabet" if by_alphabet else how, state)
        return tally | outcome | {"warnings": [*warnings, *advice]}

    def _by_judge(self, judge: Member, tally: Update, state: State) -> Steps[Update]:
        synthesises = self.rule == "synthesis" and not state["task"]["options"]
        prompts, evidence = self.answer_format.prompts, evidence_by_agent(state)

        def notes(limit: int | None) -> str:
            texts = [shortened(text, limit) for text in evidence]
            return prompts.synthesis(texts) if synthesises else prompts.judging(texts)

        answer_format = replace(self.answer_format, kind="full") if synthesises else self.answer_format
        ruling = yield from respond(
            judge, state["task"], notes, {"role": "judge", "round": state["round"]}, answer_format
        )
        if ruling["answer"] is None:
            fallback = ", so the majority decided" if tally["votes"] else ""
            failure = f"The judge gave no answer ({ruling['error'] or ruling['abstained']}){fallback}."
            return self._by_vote(tally, state, failure)
        if synthesises:
            warnings = ["The synthesis reached its model's token limit."] if ruling["abstained"] == "cut" else []
            written = {"answer": ruling["answer"], "rationale": ruling["text"], "dissent": [], "warnings": warnings}
            return tally | written | {"decided_by": "synthesis"}
        outcome = decided(ruling["answer"], "judge", state)
        return tally | outcome | {"rationale": reasons_in(ruling["text"]) or outcome["rationale"] or ruling["text"]}


def decided(answer: str | None, how: DecidedBy, state: State, side: Sequence[Turn] | None = None) -> Update:
    """An answer with its reasons. `side` is those who hold it, if they are not simply those who gave it."""
    side = side_of(answer, state) if side is None else side
    return {
        "answer": answer,
        "decided_by": None if answer is None else how,
        "rationale": rationale_of(side, state),
        "dissent": dissent_from(side, state),
    }


def break_tie(state: State) -> Update:
    choices = state["task"]["options"] or list(state["votes"])
    request = {"kind": "tie", "question": state["task"]["question"], "votes": state["votes"], "choices": choices}
    while (answer := interrupt(request)) not in choices:
        request = request | {"error": f"{answer!r:.80} is not one of the choices."}
    return decided(answer, "person", state) | {"warnings": ["A person broke the tie."]}


def _advice_on_tie(tally: Update, task: Task, by_alphabet: bool) -> list[str]:
    votes = tally["votes"]
    if not task["options"] and len(votes) > 1 and max(votes.values()) == 1:
        if all(map(read_estimate, votes)):
            return ['Every answer differs, so the vote says little. decision="median" fits estimates.']
        return ['Every answer differs, so the vote says little. decision="synthesis" or "judge" fits open questions.']
    if by_alphabet:
        return [
            'The tie was broken by the alphabet, which is arbitrary. decision="judge" or ask_on_tie would settle it.'
        ]
    return []


def _apply_rule(rule: DecisionRule, turns: list[Turn], task: Task) -> Steps[str | None]:
    answer = yield from call_plugin(rule, deepcopy(turns), offered=task)
    if answer is not None and (not isinstance(answer, str) or (task["options"] and answer not in task["options"])):
        raise InputError(f"The decision rule returned {answer!r:.80}. It must return an option or None.")
    return answer
