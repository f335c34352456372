"""A run that paused or failed, and its resumption, are one run."""

from collections.abc import Iterable

from unsway.traces.records import Run, Span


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
    for pause in pauses:
        if pause.seconds is None:
            pause.seconds, pause.reply = round(max(gap, 0), 1), later.resumed_with
    for work in [*later.calls, *later.tools]:
        work.node += len(earlier.nodes)
    # A resumed step is not shown the turns that had finished before it.
    turns = {(turn["agent"], turn["round"]): turn for run in (earlier, later) for turn in run.output.get("turns", [])}
    moves = {(move.agent, move.round): move for move in [*earlier.moves, *later.moves]}
    warnings = list(dict.fromkeys(warning for run in (earlier, later) for warning in run.output.get("warnings", [])))
    merged = {name: found for name, found in (("turns", list(turns.values())), ("warnings", warnings)) if found}
    return later.model_copy(
        update={name: [*getattr(earlier, name), *getattr(later, name)] for name in ("nodes", "calls", "tools")}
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
