"""The decision with its reasons and its dissent."""

import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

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
from unsway.graphs.debate.voting import Electorate, ballots, ballots_by_name, confidence_of
from unsway.graphs.state import AnswerState, DebateState, as_decided, last_round
from unsway.runtime.callables import call_plugin
from unsway.runtime.replies import add_usage
from unsway.runtime.steps import Steps
from unsway.types import DecidedBy, DecisionName, DecisionRule, Dissent, Task, Turn, Usage


@dataclass(frozen=True)
class Decision:
    rule: DecisionName | DecisionRule
    judge: Member | None
    answer_format: AnswerFormat
    budget: Budget
    electorate: Electorate
    advises_on_tie: bool
    in_reserve: str | None = None
    """The agent that is called when the team is unsure."""

    def decide(self, state: DebateState) -> Steps[DebateState]:
        outcome = yield from self._outcome(counted := as_decided(state))
        if "confidence" not in outcome:
            outcome["confidence"] = self.electorate.confidence(outcome["answer"], counted)
        return outcome | {"not_asked": self._not_asked(state), "usage_by_agent": usage_by_agent(state["turns"])}

    def _not_asked(self, state: DebateState) -> dict[str, str]:
        spared = {self.in_reserve: "the team was sure enough"} if self.in_reserve else {}
        if not (weighing := self.electorate.weighing):
            return spared
        cast = ballots_by_name([turn for turn in state["turns"] if turn["round"] == 1], state["task"])
        why = "the two best members agreed" if weighing.first_two_agree(cast) else "the answer could no longer change"
        return {name: why for name in weighing.weights if name not in cast} | spared

    def _outcome(self, state: DebateState) -> Steps[DebateState]:
        turns, task = last_round(state), state["task"]
        tally, _ = self.electorate.count(turns, task)
        if callable(self.rule):
            return tally | decided((yield from _apply_rule(self.rule, turns, task)), "rule", state)
        if self.rule == "median":
            median = median_of(turns, must_be_given=bool(task["options"]))
            outcome = decided(median.answer, "median", state, median.middle)
            return tally | outcome | {"tie": False, "warnings": median.warnings, "confidence": median.agreement}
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
        _, how = self.electorate.count(turns, task)
        advice = _advice_on_tie(tally, task, how) if self.advises_on_tie else []
        return tally | decided(tally["answer"], how, state) | {"warnings": [*warnings, *advice]}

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
            return tally | written | {"decided_by": "synthesis", "confidence": None}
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


def usage_by_agent(turns: Sequence[Turn]) -> dict[str, Usage]:
    spent: dict[str, Usage] = {}
    for turn in turns:
        name = turn.get("played_by", turn["agent"])
        spent[name] = add_usage(spent[name], turn["usage"]) if name in spent else turn["usage"]
    return spent


def _advice_on_tie(tally: DebateState, task: Task, how: DecidedBy) -> list[str]:
    votes = tally["votes"]
    if not task["options"] and len(votes) > 1 and max(votes.values()) == 1:
        if all(map(read_quantity, votes)):
            return ['Every answer differs, so the vote says little. decision="median" fits estimates.']
        return ['Every answer differs, so the vote says little. decision="synthesis" or "judge" fits open questions.']
    if tally["tie"] and tally["answer"] is None:
        return ["The judges' choices went with the candidates' order, so there is no answer."]
    if how == "first":
        return [
            'The vote was tied, and went to the first listed. Weights, decision="judge" or ask_on_tie would settle it.'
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
