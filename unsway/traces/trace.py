"""A trace, as a file and as a page."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from html import escape
from pathlib import Path

from langchain_core.tracers.context import register_configure_hook

from unsway.errors import InputError
from unsway.runtime.calls import on_unusable_reply
from unsway.storage.documents import read_document
from unsway.storage.files import require_writable, write_whole
from unsway.traces.outcomes import joined, shifted, upgraded
from unsway.traces.recorder import Recorder
from unsway.traces.schema import VERSION, TraceRecord, blaming_the_trace


class Trace(TraceRecord):
    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(path, json.dumps(self.model_dump()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trace":
        trace = read_document(path, cls, "a trace", "unsway ask --trace FILE")
        if trace.version == 1:
            with blaming_the_trace(str(path)):
                trace.version, trace.runs = VERSION, upgraded(trace.runs)
        return trace

    def save_after_earlier(self, path: str | os.PathLike[str], always: bool = False) -> None:
        """If this resumes a run, or `always`, add it to the trace that is there. Otherwise replace that."""
        whole, resumes = self, any(run.is_resumption for run in self.runs)
        if Path(path).exists() and not any(run.nodes for run in self.runs):
            return  # nothing ran, as when a finished or a refused question is asked again
        if always or resumes:
            with suppress(InputError):
                whole = Trace.load(path)
                gap = (datetime.fromisoformat(self.began) - datetime.fromisoformat(whole.began)).total_seconds()
                whole.runs = joined([*whole.runs, *(shifted(run, gap) for run in self.runs)])
        whole.save(path)
        if resumes:  # alone, this part would tell of a run without its beginning
            self.began, self.runs = whole.began, whole.runs

    def to_html(self) -> str:
        from unsway.traces.page import render  # its libraries are slow to load

        return render([("Trace", self)]).encode(errors="replace").decode()  # a reply may hold half a character

    def _repr_html_(self) -> str:
        page = escape(self.to_html())
        return f'<iframe sandbox="allow-scripts" srcdoc="{page}" style="width:100%;height:40rem;border:0"></iframe>'


_recorder: ContextVar[Recorder | None] = ContextVar("unsway_recorder", default=None)
register_configure_hook(_recorder, inheritable=True)


@contextmanager
def record_trace(path: str | os.PathLike[str] | None = None) -> Iterator[Trace]:
    """Record every unsway graph that runs inside the block, however deeply it is nested.

    Args:
        path: Where to save the trace, for `unsway view`. A resumed run is added to the trace that is there.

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
    trace, recorder = Trace(began=datetime.now(UTC).isoformat(timespec="seconds")), Recorder()
    recording, listening = _recorder.set(recorder), on_unusable_reply.set(recorder.on_unusable_reply)
    try:
        yield trace
    finally:
        _recorder.reset(recording)
        on_unusable_reply.reset(listening)
        trace.runs = recorder.finished_runs()
        if path is not None:
            trace.save_after_earlier(path)
