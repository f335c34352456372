"""Recording a trace from LangChain's callbacks, so that a graph needs no part in it."""

import asyncio
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphInterrupt

from unsway.errors import first_line
from unsway.runtime.redaction import redactor
from unsway.storage.files import require_writable
from unsway.traces.records import ModelCall, NodeVisit, Run
from unsway.traces.trace import Trace
from unsway.types import Correction, Finding, Iteration, PrunedTurn, Turn, Usage

# These only grow, so repeating them in each node's input would make a trace quadratic.
_LISTS = ("turns", "pruned", "corrections", "findings", "iterations", "warnings")
_SCALARS = (
    "answer",
    "votes",
    "tie",
    "abstentions",
    "stopped",
    "decided_by",
    "rationale",
    "dissent",
    "debiased_question",
    "debiased_context",
)
_STRUCTURE = ("graph", "edges", "status", "name")
_FIELDS = {*_LISTS, *_SCALARS, "question", "context", "options"}.union(
    *(record.__annotations__ for record in (Turn, PrunedTurn, Correction, Finding, Iteration, Usage))
)
_WHO = {"role": str, "agent": str, "round": int}
_SETTINGS = ("temperature", "max_tokens", "top_p", "seed", "stop", "options", "alpha", "gate")

_recorder: ContextVar["_Recorder | None"] = ContextVar("unsway_recorder", default=None)
register_configure_hook(_recorder, inheritable=True)


@contextmanager
def record_trace(path: str | os.PathLike[str] | None = None) -> Iterator[Trace]:
    """Record every unsway graph that runs inside the block, however deeply it is nested.

    Args:
        path: Where to save the trace, for `unsway view`.

    Returns:
        The trace. It is filled in and saved when the block ends: also by an error or by Ctrl-C.

    Example:
        >>> from unsway import debias
        >>> with record_trace() as trace:
        ...     _ = debias("Is it void? My boss says so.")
        >>> trace.runs[0].status
        'finished'
    """
    if path is not None:
        require_writable(path)
    trace, recorder = Trace(began=datetime.now(UTC).isoformat(timespec="seconds")), _Recorder()
    token = _recorder.set(recorder)
    try:
        yield trace
    finally:
        _recorder.reset(token)
        trace.runs = recorder.finished_runs()
        if path is not None:
            trace.save(path)


class _Recorder(BaseCallbackHandler):
    run_inline = True

    def __init__(self) -> None:
        self._zero, self._lock = time.perf_counter(), threading.Lock()
        self._parents: dict[UUID, UUID | None] = {}
        self._runs: dict[UUID | None, Run] = {}
        self._visits: dict[UUID | None, tuple[Run, int]] = {}
        self._calls: dict[UUID, ModelCall] = {}

    def finished_runs(self) -> list[Run]:
        clear = redactor()
        with self._lock:
            return [Run.model_validate(_plain(run, clear)) for run in self._runs.values()]

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **details: Any
    ) -> None:
        metadata, tags = details.get("metadata") or {}, details.get("tags") or []
        name = details.get("name")
        is_node = name == metadata.get("langgraph_node") and any(tag.startswith("graph:step:") for tag in tags)
        with self._lock:
            self._parents[run_id] = parent_run_id
            if not is_node or not any(source == name != "__start__" for source, _ in metadata.get("unsway_edges", [])):
                return
            if parent_run_id not in self._runs:
                self._runs[parent_run_id] = Run(
                    graph=metadata["unsway_graph"], edges=metadata["unsway_edges"], start=self._now()
                )
            run = self._runs[parent_run_id]
            run.task = inputs.get("original") or run.task or inputs.get("task") or dict(inputs)
            if "turns" in inputs:  # the whole state, which in a resumed run holds what came before
                run.output |= {key: inputs[key] for key in _LISTS}
            given = {key: value for key, value in inputs.items() if key not in (*_LISTS, "original")}
            self._visits[run_id] = run, len(run.nodes)
            run.nodes.append(NodeVisit(name=str(name), step=metadata["langgraph_step"], start=self._now(), input=given))

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            if run_id in self._visits:
                run, place = self._visits[run_id]
                # None is how the first node empties a list.
                update = {key: value for key, value in outputs.items() if value is not None or key == "answer"}
                run.nodes[place].end, run.nodes[place].output = self._now(), update
                run.task = update.get("original", run.task)
                run.output |= {key: update[key] for key in _SCALARS if key in update}
                run.output |= {key: run.output.get(key, []) + update[key] for key in _LISTS if key in update}
            elif run_id in self._runs:
                run = self._runs[run_id]
                run.end = self._now()
                if not any(visit.error for visit in run.nodes):
                    run.status = "finished"
                if isinstance(outputs, dict):
                    run.output |= {key: outputs[key] for key in (*_LISTS, *_SCALARS, "usage") if key in outputs}

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            if run_id in self._visits:
                run, place = self._visits[run_id]
                run.nodes[place].end, run.nodes[place].error = self._now(), _described(error)
            elif run_id in self._runs:
                run = self._runs[run_id]
                run.end, run.error = self._now(), _described(error)
                failed = isinstance(error, Exception) and not isinstance(error, GraphInterrupt)
                run.status = "failed" if failed else "interrupted"

    def on_chat_model_start(
        self,
        serialized: Any,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **details: Any,
    ) -> None:
        metadata, settings = details.get("metadata") or {}, details.get("invocation_params") or {}
        with self._lock:
            while parent_run_id is not None and parent_run_id not in self._visits:
                parent_run_id = self._parents.get(parent_run_id)
            if parent_run_id is None:
                return
            run, place = self._visits[parent_run_id]
            self._calls[run_id] = ModelCall(
                node=place,
                model=str(metadata.get("ls_model_name") or settings.get("_type", "model")),
                start=self._now(),
                messages=[{"role": message.type, "content": message.content} for message in messages[0]],
                settings={key: settings[key] for key in _SETTINGS if settings.get(key) is not None},
                # A caller's own metadata may use these names for other things.
                **{key: metadata[key] for key, kind in _WHO.items() if isinstance(metadata.get(key), kind)},
            )
            run.calls.append(self._calls[run_id])

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            if (call := self._calls.get(run_id)) is not None:
                message: Any = response.generations[0][0].message  # type: ignore[union-attr]
                call.end, call.reply = self._now(), message.content
                call.response_metadata = {k: v for k, v in message.response_metadata.items() if k != "headers"}
                call.usage = {
                    key: (message.usage_metadata or {}).get(key, 0) for key in ("input_tokens", "output_tokens")
                }

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            if (call := self._calls.get(run_id)) is not None:
                call.end, call.error = self._now(), _described(error)

    def _now(self) -> float:
        return round(time.perf_counter() - self._zero, 4)


def _described(error: BaseException) -> str:
    if isinstance(error, GraphInterrupt):
        return "Waiting for a person."
    stopped = isinstance(error, KeyboardInterrupt | asyncio.CancelledError | GeneratorExit)
    return "Interrupted." if stopped else f"{type(error).__name__}: {first_line(error)}"


def _plain(value: Any, clear: Callable[[str], str]) -> Any:
    """As JSON data, without secrets. The trace's own words stay, even if a password is one of them."""
    if isinstance(value, Run | NodeVisit | ModelCall):
        return {name: field if name in _STRUCTURE else _plain(field, clear) for name, field in vars(value).items()}
    if isinstance(value, Mapping):
        return {key if key in _FIELDS else clear(str(key)): _plain(item, clear) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, clear) for item in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return clear(str(value))
