"""Building runs from LangChain's callbacks, so that a graph needs no part in it."""

import asyncio
import threading
import time
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphInterrupt
from langgraph.types import Command

from unsway.errors import first_line
from unsway.runtime.failures import OutOfBudget
from unsway.runtime.redaction import redactor
from unsway.traces.conversations import note_conversation
from unsway.traces.outcomes import INTERRUPTED, WAITING, joined, outcome_of, settle
from unsway.traces.plain import as_record, plain, tool_calls_of
from unsway.traces.schema import ModelCall, NodeVisit, Pause, Run, ToolUse

# These only grow, so repeating them in each node's input would make a trace quadratic.
_LISTS = ("turns", "pruned", "corrections", "findings", "iterations", "warnings")
_NOT_REPEATED = (*_LISTS, "original", "messages", "cleaned", "history")
_SCALARS = """answer votes tie abstentions stopped decided_by rationale dissent debiased_question
debiased_context structured_response confidence not_asked usage_by_agent""".split()
_WHO = {"role": str, "agent": str, "round": int}
_SETTINGS = ("temperature", "max_tokens", "top_p", "seed", "stop", "options", "alpha", "gate")


class Recorder(BaseCallbackHandler):
    run_inline = True

    def __init__(self) -> None:
        self._zero, self._lock = time.perf_counter(), threading.Lock()
        self._parents: dict[UUID | None, UUID | None] = {}
        self._replies: dict[UUID | None, Any] = {}
        """What a person said, by the invocation that was resumed with it."""
        self._runs: dict[UUID | None, Run] = {}
        self._visits: dict[UUID | None, tuple[Run, int]] = {}
        self._work: dict[UUID, ModelCall | ToolUse] = {}

    def finished_runs(self) -> list[Run]:
        clear = redactor()
        with self._lock:
            return joined([settle(Run.model_validate(plain(run, clear))) for run in self._runs.values()])

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **details: Any
    ) -> None:
        metadata, tags = details.get("metadata") or {}, details.get("tags") or []
        name = details.get("name")
        is_node = name == metadata.get("langgraph_node") and any(tag.startswith("graph:step:") for tag in tags)
        with self._lock:
            self._parents[run_id] = parent_run_id
            if isinstance(inputs, Command):
                self._replies[run_id] = inputs.resume
            if not is_node or not any(source == name != "__start__" for source, _ in metadata.get("unsway_edges", [])):
                return
            if parent_run_id not in self._runs:
                self._runs[parent_run_id] = self._new_run(parent_run_id, metadata)
            run = self._runs[parent_run_id]
            given = None  # a conversation is kept once, and not in each node
            if run.graph != "conversation":
                run.task = inputs.get("original") or run.task or inputs.get("task") or dict(inputs)
                if "turns" in inputs:  # the whole state, which in a resumed run holds what came before
                    run.output |= {key: inputs[key] for key in _LISTS if key in inputs}
                given = {key: value for key, value in inputs.items() if key not in _NOT_REPEATED}
            note_conversation(run, inputs)
            self._visits[run_id] = run, len(run.nodes)
            run.nodes.append(NodeVisit(name=str(name), step=metadata["langgraph_step"], start=self._now(), input=given))

    def _new_run(self, run_id: UUID | None, metadata: Mapping[str, Any]) -> Run:
        run = Run(graph=metadata["unsway_graph"], edges=metadata["unsway_edges"], start=self._now(), id=str(run_id))
        run.settings, run.resumed_with = metadata.get("unsway_settings", {}), self._nearest(self._replies, run_id)
        run.thread = None if metadata.get("thread_id") is None else str(metadata["thread_id"])
        if around := self._nearest(self._visits, run_id):
            run.parent, run.agent, run.round = around[0].id, *map(_who(metadata).get, ("agent", "round"))
        return run

    def _nearest(self, known: Mapping[UUID | None, Any], run_id: UUID | None) -> Any:
        while run_id is not None and run_id not in known:
            run_id = self._parents.get(run_id)
        return known.get(run_id)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            if run_id in self._visits:
                run, place = self._visits[run_id]
                # None is how the first node empties a list.
                update = {key: value for key, value in outputs.items() if value is not None or key == "answer"}
                run.nodes[place].end = self._now()
                run.nodes[place].output = None if run.graph == "conversation" else update
                run.task = update.get("original", run.task)
                run.output |= {key: update[key] for key in _SCALARS if key in update}
                run.output |= {key: run.output.get(key, []) + update[key] for key in _LISTS if key in update}
                note_conversation(run, update)
            elif run_id in self._runs:
                run = self._runs[run_id]
                run.end = self._now()
                if not any(visit.error for visit in run.nodes):  # or it met a breakpoint before its end
                    run.status = "finished" if (run.nodes[-1].name, "__end__") in run.edges else "waiting"
                if isinstance(outputs, dict):
                    run.output |= {key: outputs[key] for key in (*_LISTS, *_SCALARS, "usage") if key in outputs}

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            if run_id in self._visits:
                run, place = self._visits[run_id]
                run.nodes[place].end, run.nodes[place].error = self._now(), _described(error)
                for asked in error.args[0] if isinstance(error, GraphInterrupt) and error.args else ():
                    run.pauses.append(Pause(cause="waiting", at=self._now(), request=asked.value))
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
            if (visit := self._nearest(self._visits, parent_run_id)) is None:
                return
            self._work[run_id] = call = ModelCall(
                node=visit[1],
                model=str(metadata.get("ls_model_name") or settings.get("_type", "model")),
                start=self._now(),
                messages=list(map(as_record, messages[0])),
                settings={key: settings[key] for key in _SETTINGS if settings.get(key) is not None},
                **_who(metadata),
            )
            visit[0].calls.append(call)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            if isinstance(call := self._work.get(run_id), ModelCall):
                message: Any = response.generations[0][0].message  # type: ignore[union-attr]
                call.end, call.reply, call.tool_calls = call.end or self._now(), message.content, tool_calls_of(message)
                call.response_metadata = {k: v for k, v in message.response_metadata.items() if k != "headers"}
                call.usage = {
                    key: (message.usage_metadata or {}).get(key, 0) for key in ("input_tokens", "output_tokens")
                }

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, parent_run_id: UUID | None = None, **details: Any
    ) -> None:
        with self._lock:
            self._parents[run_id] = parent_run_id
            if visit := self._nearest(self._visits, parent_run_id):
                name, given = str((serialized or {}).get("name", "tool")), details.get("inputs")
                who = _who(details.get("metadata") or {})
                use = ToolUse(
                    node=visit[1], name=name, input=input_str if given is None else given, start=self._now(), **who
                )
                self._work[run_id] = use
                visit[0].tools.append(use)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            if isinstance(use := self._work.get(run_id), ToolUse):
                use.end, use.output = self._now(), getattr(output, "content", output)
                use.outcome = "failed" if getattr(output, "status", None) == "error" else None

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            if (work := self._work.get(run_id)) is not None and work.outcome is None:
                work.end, work.error = self._now(), _described(error)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.on_llm_error(error, run_id=run_id)

    def on_unusable_reply(self, node_id: UUID | None, error: Exception) -> None:
        with self._lock:
            run, place = self._nearest(self._visits, node_id) or (None, None)
            call = next((call for call in reversed(run.calls) if call.node == place), None) if run else None
            # An agent may also run out of time or budget in a tool, after a call that ended well.
            if (
                call
                and call.outcome is None
                and (call.reply is None or not isinstance(error, TimeoutError | OutOfBudget))
            ):
                call.end, call.error = call.end or self._now(), _described(error)
                call.outcome = outcome_of(call.error)

    def _now(self) -> float:
        return round(time.perf_counter() - self._zero, 4)


def _who(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """A caller's own metadata may use these names for other things."""
    return {key: metadata[key] for key, kind in _WHO.items() if isinstance(metadata.get(key), kind)}


def _described(error: BaseException) -> str:
    if isinstance(error, GraphInterrupt):
        return WAITING
    stopped = isinstance(error, KeyboardInterrupt | asyncio.CancelledError | GeneratorExit)
    return INTERRUPTED if stopped else f"{type(error).__name__}: {first_line(error)}"
