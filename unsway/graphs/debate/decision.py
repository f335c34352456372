"""The decision with its reasons and its dissent, and a person's word on a tie."""

import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from langgraph.types import interrupt

from unsway.agents.agent import Member
from unsway.agents.answers.confidence import CONFIDENCE
from unsway.agents.answers.numbers import read_quantity
from unsway.agents.responses import respond
from unsway.agents.shortening import shortened
from unsway.agents.speakers.protocol import AnswerFormat
from unsway.errors import InputError
from unsway.graphs.chat import with_conversation
from unsway.graphs.debate.budget import Budget
from unsway.graphs.debate.median import median_of
from unsway.graphs.debate.transcript import evidence_by_agent
from unsway.graphs.debate.voting import ballots, confidence_of, count_votes, is_broken_by_alphabet
from unsway.graphs.state import AnswerState, DebateState, last_round
from unsway.runtime.callables import call_plugin
from unsway.runtime.steps import Steps
from unsway.types import DecidedBy, DecisionName, DecisionRule, Dissent, Task, Turn


@dataclass(frozen=True)
class Decision:
    rule: DecisionName | DecisionRule
    judge: Member | None
    answer_format: AnswerFormat
    budget: Budget
    asks_on_tie: bool

    def decide(self, state: DebateState) -> Steps[DebateState]:
        turns, task = last_round(state), state["task"]
        tally = count_votes(turns, task, by_confidence=self.rule == "confidence")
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

    def _by_vote(self, tally: DebateState, state: DebateState, *warnings: str) -> DebateState:
        turns, task = last_round(state), state["task"]
        by_alphabet = tally["tie"] and is_broken_by_alphabet(turns, task, by_confidence=self.rule == "confidence")
        how: DecidedBy = "confidence" if self.rule == "confidence" or tally["tie"] else "majority"
        advice = [] if self.asks_on_tie else _advice_on_tie(tally, task, by_alphabet)
        outcome = decided(tally["answer"], "alphabet" if by_alphabet else how, state)
        return tally | outcome | {"warnings": [*warnings, *advice]}

    def _by_judge(self, judge: Member, tally: DebateState, state: DebateState) -> Steps[DebateState]:
        synthesises = self.rule == "synthesis" and not state["task"]["options"]
        prompts, evidence = self.answer_format.prompts, evidence_by_agent(state)

        def notes(limit: int | None) -> str:
            texts = [shortened(text, limit) for text in evidence]
            return prompts.synthesis(texts) if synthesises else prompts.judging(texts)

        answer_format = replace(self.answer_format, kind="full") if synthesises else self.answer_format
        ruling = yield from respond(
            judge, with_conversation(state["task"]), notes, {"role": "judge", "round": state["round"]}, answer_format
        )
        if ruling["answer"] is None:
            fallback = ", so the majority decided" if tally["votes"] else ""
            failure = f"The judge gave no answer ({ruling['error'] or ruling['abstained']}){fallback}."
            return self._by_vote(tally, state, failure)
        if synthesises:
            warnings = ["The synthesis reached its model's token limit."] if ruling["abstained"] == "cut" else []
            written: DebateState = {
                "answer": ruling["answer"],
                "rationale": ruling["text"],
                "dissent": [],
                "warnings": warnings,
            }
            return tally | written | {"decided_by": "synthesis"}
        outcome = decided(ruling["answer"], "judge", state)
        return tally | outcome | {"rationale": reasons_in(ruling["text"]) or outcome["rationale"] or ruling["text"]}


def decided(answer: str | None, how: DecidedBy, state: AnswerState, side: Sequence[Turn] | None = None) -> DebateState:
    """An answer with its reasons. `side` is those who hold it, if they are not simply those who gave it."""
    side = side_of(answer, state) if side is None else side
    return {
        "answer": answer,
        "decided_by": None if answer is None else how,
        "rationale": rationale_of(side, state),
        "dissent": dissent_from(side, state),
    }


def break_tie(state: DebateState) -> DebateState:
    choices = state["task"]["options"] or list(state["votes"])
    request = {"kind": "tie", "question": state["task"]["question"], "votes": state["votes"], "choices": choices}
    while (answer := interrupt(request)) not in choices:
        request = request | {"error": f"{answer!r:.80} is not one of the choices."}
    return decided(answer, "person", state) | {"warnings": ["A person broke the tie."]}


def _advice_on_tie(tally: DebateState, task: Task, by_alphabet: bool) -> list[str]:
    votes = tally["votes"]
    if not task["options"] and len(votes) > 1 and max(votes.values()) == 1:
        if all(map(read_quantity, votes)):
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


_CLOSING_ANSWER = re.compile(r"(?:^|(?<=\s))[*#_ ]*(?:final )?answer[*_]*:.*\s*\Z", re.I | re.M)
_OPENING_ANSWER = re.compile(r"\AAnswer: .*\nReason:")  # a local model's


def reasons_in(text: str) -> str:
    """The text without its answer and confidence lines."""
    lines = [line for line in _OPENING_ANSWER.sub("", text).splitlines() if not _states_confidence(line)]
    return _CLOSING_ANSWER.sub("", "\n".join(lines)).strip()


def side_of(answer: str | None, state: AnswerState) -> list[Turn]:
    """The last round's turns that gave this answer."""
    if answer is None:
        return []
    turns = last_round(state)
    *cast, wanted = ballots([*turns, turns[0] | {"answer": answer}], state["task"])
    return [turn for turn, ballot in zip(turns, cast, strict=True) if ballot == wanted]


def rationale_of(side: Sequence[Turn], state: AnswerState) -> str:
    """The best reasons that a side gave: the surest agent's, and then the fullest."""
    ranked = [(_latest_reasons(turn, state), turn) for turn in side]
    ranked.sort(key=lambda pair: (bool(pair[0]), confidence_of(pair[1]), len(pair[0]), pair[0]))
    return (ranked[-1][0] or ranked[-1][1]["text"]) if ranked else ""


def dissent_from(side: Sequence[Turn], state: AnswerState) -> list[Dissent]:
    agreeing = {turn["agent"] for turn in side}
    return [
        Dissent(agent=turn["agent"], answer=turn["answer"], rationale=_latest_reasons(turn, state))
        for turn in last_round(state)
        if turn["answer"] is not None and turn["agent"] not in agreeing
    ]


def _latest_reasons(turn: Turn, state: AnswerState) -> str:
    """An agent that only repeats its answer stands by the reasons that it gave for it before."""
    own = [other for other in state["turns"] if (other["agent"], other["answer"]) == (turn["agent"], turn["answer"])]
    return next(filter(None, (reasons_in(other["text"]) for other in reversed(own))), "")


def _states_confidence(line: str) -> bool:
    return CONFIDENCE.fullmatch(line.strip("*_ .")) is not None
