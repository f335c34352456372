"""Settling what became of a run, its calls and its turns, through any pauses, so that a view has nothing to guess."""

from collections.abc import Iterable
from typing import Any

from unsway.agents.answers.numbers import read_quantity
from unsway.graphs.debate.voting import ballots
from unsway.traces.schema import Move, Outcome, Pause, Run, Span
from unsway.types import Task

WAITING, INTERRUPTED = "Waiting for a person.", "Interrupted."
_DECISION = ("answer", "confidence", "decided_by", "rationale", "dissent")


def outcome_of(error: str | None) -> Outcome:
    if error in (None, WAITING, INTERRUPTED):
        return "finished" if error is None else "waiting" if error == WAITING else "cancelled"
    return "timed out" if "Timeout" in str(error).partition(":")[0] else "failed"


def settle(run: Run) -> Run:
    spans: list[Span] = [*run.nodes, *run.calls, *run.tools]
    for span in spans:
        span.outcome = span.outcome or ("cancelled" if span.end is None else outcome_of(span.error))
    for work in [*run.calls, *run.tools]:
        work.end = run.nodes[work.node].end if work.end is None else work.end
    _count_attempts(run)
    if run.status == "interrupted" and any(visit.outcome == "waiting" for visit in run.nodes):
        run.status, run.error = "waiting", None
    if run.status == "waiting":  # a tie has a provisional winner, whom nobody chose
        run.output = {key: value for key, value in run.output.items() if key not in _DECISION}
    if run.status != "finished" and not run.pauses:
        run.pauses.append(Pause(cause=run.status, at=run.end or run.start, request=run.error))
    # A turn that is tried again replaces the one that failed.
    if turns := list({(turn["agent"], turn["round"]): turn for turn in run.output.get("turns", [])}.values()):
        run.output["turns"], run.moves = turns, _moves(run, turns)
    return run


def _count_attempts(run: Run) -> None:
    latest: dict[int, Any] = {}
    for call in run.calls:
        before = latest.get(call.node)  # a reply that was rejected is quoted after the same messages
        if before and before.outcome != "finished" and before.messages == call.messages[: len(before.messages)]:
            before.retried, call.attempt = True, before.attempt + 1
        latest[call.node] = call


def _moves(run: Run, turns: list[Any]) -> list[Move]:
    task = Task(question=str(run.task.get("question", "")), options=run.task.get("options") or [], context="")
    reviews = {(review["agent"], review["round"]): review for review in run.output.get("corrections", [])}
    are_whole_texts = not task["options"] and "synthesis" in (
        run.settings.get("decision"),
        run.output.get("decided_by"),
    )
    moves, held = [], dict[str, str]()
    for turn, ballot in sorted(zip(turns, ballots(turns, task), strict=True), key=lambda pair: pair[0]["round"]):
        move = Move(agent=turn["agent"], round=turn["round"], outcome="argued")
        if ballot is not None and not are_whole_texts:
            move.outcome, move.ballot = "answered", ballot
            move.switched_from = None if _is_same(before := held.get(move.agent, ballot), ballot, run) else before
            held[move.agent] = ballot
            if chances := (turn["steering"] or {}).get("unsteered_probabilities"):
                plain = max(chances, key=chances.get)
                move.unsteered = plain if plain != ballot and plain in task["options"] else None
        elif ballot is None and turn["abstained"]:
            move.outcome = "failed" if turn["abstained"] == "failed" else "abstained"
        if review := reviews.get((move.agent, move.round)):
            move.review = "corrected" if review["text"] else "failed" if "failed" in review["reason"] else "passed"
        moves.append(move)
    return moves


def _is_same(one: str, other: str, run: Run) -> bool:
    if run.settings.get("decision") == "median" and (first := read_quantity(one)) and (second := read_quantity(other)):
        return (first.value, first.unit) == (second.value, second.unit)
    return one == other


def upgraded(runs: list[Run]) -> list[Run]:
    """Version 1 has no outcomes. They follow from its errors, except that a late reply counts as one in time."""
    for place, run in enumerate(runs):
        run.id = f"version-1-{place}"
    return joined(list(map(settle, runs)))


def joined(runs: Iterable[Run]) -> list[Run]:
    whole: list[Run] = []
    now_called: dict[str | None, str] = {}
    for run in runs:
        run.parent = now_called.get(run.parent, run.parent)
        may_continue = run.is_resumption or run.graph == "conversation"
        places = reversed(range(len(whole))) if may_continue else ()
        if (place := next((place for place in places if _continues(run, whole[place])), None)) is None:
            whole.append(run)
        else:
            whole[place], now_called[run.id] = _join(whole[place], run), whole[place].id
    return whole


def _continues(later: Run, earlier: Run) -> bool:
    if (later.graph, later.parent, later.agent, later.round) != (
        earlier.graph,
        earlier.parent,
        earlier.agent,
        earlier.round,
    ):
        return False
    if later.graph == "conversation":  # the middleware reads the same messages before a call and around it
        return bool(later.conversation and earlier.conversation) and _written(later) == _written(earlier)
    if earlier.thread is None:
        return earlier.status != "finished" and earlier.task.get("options") == later.task.get("options")
    return earlier.status != "finished" and earlier.thread == later.thread


def _written(run: Run) -> list[tuple[object, object]]:
    return [(one["id"], one["content"]) for one in run.conversation.written] if run.conversation else []


def _join(earlier: Run, later: Run) -> Run:
    gap = later.start - (earlier.end or earlier.start)
    later, pauses = shifted(later, -gap), [pause.model_copy() for pause in earlier.pauses]
    # The run's clock has stood still during its earlier pauses. Agents that wait together share one.
    waited = sum(seconds for _, seconds in {(round(one.at), one.seconds) for one in pauses if one.seconds})
    for pause in (pause for pause in pauses if pause.seconds is None):
        asked_again = [one for one in later.pauses[:1] if (one.cause, one.request) == ("waiting", pause.request)]
        if asked_again and later.resumed_with is None:  # a resumed run first repeats its question
            later.pauses.remove(asked_again[0])
            pause.seconds, pause.reply = asked_again[0].seconds, asked_again[0].reply
            pause.seconds = pause.seconds if pause.seconds is None else round(pause.seconds + max(gap - waited, 0), 1)
        else:
            pause.seconds, pause.reply = round(max(gap - waited, 0), 1), later.resumed_with
    begun_again = [(use.agent, use.name, use.input) for use in later.tools]
    tools = [
        use for use in earlier.tools if use.outcome != "waiting" or (use.agent, use.name, use.input) not in begun_again
    ]
    for work in [*later.calls, *later.tools]:
        work.node += len(earlier.nodes)
    # A resumed step is not shown the turns that had finished before it.
    turns = {(turn["agent"], turn["round"]): turn for run in (earlier, later) for turn in run.output.get("turns", [])}
    moves = {(move.agent, move.round): move for move in [*earlier.moves, *later.moves]}
    warnings = list(dict.fromkeys(warning for run in (earlier, later) for warning in run.output.get("warnings", [])))
    merged = {name: found for name, found in (("turns", list(turns.values())), ("warnings", warnings)) if found}
    return later.model_copy(
        update={name: [*getattr(earlier, name), *getattr(later, name)] for name in ("nodes", "calls")}
        | {"tools": [*tools, *later.tools]}
        | {"id": earlier.id, "start": earlier.start, "task": earlier.task, "resumed_with": earlier.resumed_with}
        | {"output": earlier.output | later.output | merged}
        | {"moves": list(moves.values()), "pauses": [*pauses, *later.pauses]}
        | {"conversation": later.conversation or earlier.conversation}
    )


def shifted(run: Run, seconds: float) -> Run:
    run = run.model_copy(deep=True)
    for timed in (run, *run.nodes, *run.calls, *run.tools):
        assert isinstance(timed, Run | Span)
        timed.start, timed.end = timed.start + seconds, None if timed.end is None else timed.end + seconds
    for pause in run.pauses:
        pause.at += seconds
    return run
