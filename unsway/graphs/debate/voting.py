"""Counting a round's votes, and how sure they make the team."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from unsway.agents.answers.equivalence import canonical_answers
from unsway.graphs.debate.weighing import Ballots, Weighing, ranked
from unsway.graphs.state import AnswerState, DebateState, last_round
from unsway.types import Correction, DecidedBy, StopRule, Task, Turn

_UNSTATED_CONFIDENCE = 0.5
SURE = 0.8


def ballots(turns: Sequence[Turn | Correction], task: Task) -> list[str | None]:
    """Each turn's answer, with equal free-text answers under one spelling."""
    answers = [turn["answer"] for turn in turns]
    if task["options"]:
        return answers
    canonical = canonical_answers(filter(None, answers), task["question"])
    return [answer and canonical[answer] for answer in answers]


def ballots_by_name(turns: Sequence[Turn], task: Task) -> Ballots:
    return dict(zip((turn["agent"] for turn in turns), ballots(turns, task), strict=True))


@dataclass(frozen=True)
class Electorate:
    weights: Mapping[str, float]
    """By member, in the order that breaks a tie."""
    weighing: Weighing | None = None
    by_confidence: bool = False

    def count(self, turns: Sequence[Turn], task: Task) -> tuple[DebateState, DecidedBy]:
        """The tally, and what decided it."""
        places = {name: place for place, name in enumerate(self.weights)}
        voters = sorted((turn for turn in turns if turn.get("votes", True)), key=lambda turn: places[_member(turn)])
        weights, cast = {turn["agent"]: self._weight(turn) for turn in voters}, ballots_by_name(voters, task)
        scores, counts = ranked(cast, weights), Counter(cast.values())
        leaders = [answer for answer, score in scores.items() if score == max(scores.values())]
        tied = [turn for turn in voters if len(leaders) > 1 and cast[turn["agent"]] in leaders]
        # Judges who differ only because all took the candidate in one place have chosen none, whatever they weigh.
        positions = {turn.get("position") for turn in tied or voters if turn["answer"] is not None}
        is_order = (len(scores) > 1 and len(positions) == 1 and None not in positions) or (
            not scores and any(turn["abstained"] == "order" for turn in voters)
        )
        tally = DebateState(
            answer=str(leaders[0]) if leaders and not is_order else None,
            votes={str(answer): counts[answer] for answer in scores},
            tie=bool(tied) or is_order,
            abstentions=[turn["agent"] for turn in voters if turn["answer"] is None],
        )
        if tied:
            heaviest = max(weights[turn["agent"]] for turn in tied)
            its_answers = {cast[turn["agent"]] for turn in tied if weights[turn["agent"]] == heaviest}
            return tally, "heaviest" if len(its_answers) == 1 else "first"
        is_weighted = self.weighing or len(set(self.weights.values())) > 1
        return tally, "confidence" if self.by_confidence else "weights" if is_weighted else "majority"

    def confidence(self, answer: str | None, state: AnswerState) -> float | None:
        """Unfitted, the share of members behind the answer. One whom the debate won over counts half."""
        task, last = state["task"], [turn for turn in last_round(state) if turn.get("votes", True)]
        if answer is None or not last:
            return 0.0 if answer is None else None
        first = [turn for turn in state["turns"] if turn["round"] == 1 and turn.get("votes", True)]
        *cast, wanted = ballots([*first, *last, last[0] | {"answer": answer}], task)
        at_first = dict(zip((turn["agent"] for turn in first), cast, strict=False))
        if self.weighing:
            return round(self.weighing.confidence(at_first, wanted, len(task["options"])), 4)
        behind = [turn for turn, ballot in zip(last, cast[len(first) :], strict=True) if ballot == wanted]
        return round(sum(1 if at_first.get(turn["agent"]) == wanted else 0.5 for turn in behind) / len(last), 4)

    def _weight(self, turn: Turn) -> float:
        return self.weights[_member(turn)] * (confidence_of(turn) if self.by_confidence else 1)


def _member(turn: Turn) -> str:
    return turn.get("played_by", turn["agent"])


def confidence_of(turn: Turn) -> float:
    return _UNSTATED_CONFIDENCE if turn["confidence"] is None else turn["confidence"]


def all_agree(turns: list[Turn], task: Task) -> bool:
    cast = set(ballots([turn for turn in turns if turn.get("votes", True)], task))
    return len(cast) == 1 and None not in cast


def confident(turns: list[Turn], question: str, options: list[str]) -> bool:
    """All agree, and each has stated that it is sure."""
    are_sure = all((turn["confidence"] or 0) >= SURE for turn in turns if turn.get("votes", True))
    return are_sure and all_agree(turns, Task(question=question, options=options, context=""))


STOP_RULES: dict[str, StopRule] = {"confident": confident}
