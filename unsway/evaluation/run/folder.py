"""A run's folder. docs/formats.md describes its files."""

import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from unsway.errors import InputError, RunError, warn_unused
from unsway.evaluation.data.items import Item
from unsway.evaluation.run.experiment import VERSION, Experiment, digest_of
from unsway.storage.documents import read_document
from unsway.storage.files import write_whole
from unsway.traces.page import render
from unsway.traces.trace import Trace

_OURS = (".lock", "items.jsonl")  # what a run killed before it began leaves behind


class _StoredRun(BaseModel):
    format: str = "unsway-evaluation"
    version: int = VERSION
    experiment: Experiment


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.calls, self._results = self.path / "calls.sqlite", self.path / "results.jsonl"
        self._items, self.report = self.path / "items.jsonl", self.path / "report.html"

    def experiment(self) -> Experiment:
        stored = read_document(self.path / "run.json", _StoredRun, "an evaluation run", "unsway eval")
        as_then = {"takes_first_rows": stored.version < 3, "gate": "probe" if stored.version == 1 else None}
        return stored.experiment.model_copy(update=as_then)

    @property
    def holds_run(self) -> bool:
        return (self.path / "run.json").exists()

    def adopt(self, experiment: Experiment) -> Experiment:
        """The run that this folder holds, if it is the same one, or `experiment` if the folder is free."""
        if self.holds_run:
            return self._resumed(experiment)
        if self.path.exists() and (
            not self.path.is_dir()
            or any(entry.name not in _OURS or not (self.path / ".lock").exists() for entry in self.path.iterdir())
        ):
            raise InputError(f"{self.path} is not empty and holds no run. Choose a new --out.")
        return experiment

    def _resumed(self, experiment: Experiment) -> Experiment:
        stored = self.experiment()
        other = stored.differences(experiment)
        is_version_1 = stored.gate is not None
        if (
            is_version_1
            and other == ["data or limit"]
            and stored.data == experiment.data
            and self._holds_rows_of(stored)
        ):
            warn_unused(f"{stored.data} reads differently now. The run goes on with the rows that it stored.")
        elif other:
            raise InputError(f"{self.path} holds another run (it differs in: {', '.join(other)}). Choose a new --out.")
        return stored

    @contextmanager
    def claimed(self, experiment: Experiment, items: Iterator[str]) -> Iterator[None]:
        """Start the run here, or take it up again. `experiment` is what `adopt` gave, and `items` are JSON lines."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / ".lock").touch()
            lock = FileLock(self.path / ".lock", blocking=False).acquire()
        except Timeout as error:
            raise InputError(f"Another process is running in {self.path}.") from error
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from error
        with lock:
            with self.writing():
                if not self.holds_run:
                    with self._items.open("w", encoding="utf-8") as file:
                        file.writelines(items)
                    stored = _StoredRun(experiment=experiment).model_dump()
                    write_whole(self.path / "run.json", json.dumps(stored, indent=2))
                elif not self._holds_rows_of(self.adopt(experiment)):
                    write_whole(self._items, items)
                    warn_unused(f"{self._items} was cut or changed, and has been written again from the data.")
                with self._results.open("a+b") as results:
                    results.seek(0)  # a kill may have left half a line
                    results.truncate(sum(len(line) for line in results if line.endswith(b"\n")))
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"Cannot write to {self.path}: {error.strerror}.") from error

    def _holds_rows_of(self, experiment: Experiment) -> bool:
        try:
            return digest_of(self.items()) == experiment.data_digest
        except (InputError, AttributeError):
            return False

    def items(self) -> Iterator[Item]:
        return self._lines(self._items)

    def results(self) -> Iterator[dict[str, Any]]:
        """In the order written. A failure may be followed by a later try at the same job."""
        return self._lines(self._results)

    @property
    def last_answered(self) -> datetime | None:
        return datetime.fromtimestamp(self._results.stat().st_mtime, UTC) if self._results.exists() else None

    def set_aside(self, labels: Collection[str]) -> None:
        """Keep a copy of the results, and go on as if these set-ups had never been asked."""
        with self.writing():
            names = (self.path / f"results-earlier-{number}.jsonl" for number in count(1))
            shutil.copy2(self._results, earlier := next(name for name in names if not name.exists()))
            for file in self.path.glob(f"{self.calls.name}*"):
                file.unlink()
            kept = (f"{json.dumps(result)}\n" for result in self._lines(earlier) if result["method"] not in labels)
            write_whole(self._results, kept)

    def add(self, result: dict[str, Any]) -> None:
        with self.writing(), self._results.open("a", encoding="utf-8") as file:
            file.write(json.dumps(result) + "\n")

    def add_trace(self, name: str, title: str, trace: Trace) -> None:
        with self.writing():
            (self.path / "traces").mkdir(exist_ok=True)
            trace.save(self.path / "traces" / f"{name}.json")
            write_whole(self.path / "traces" / f"{name}.html", render([(title, trace)]))

    def has_trace(self, name: str) -> bool:
        return (self.path / "traces" / f"{name}.html").is_file()

    def drop_trace(self, name: str) -> None:
        """That of a failed try would pass for the trace of the answer that replaces it."""
        for suffix in ("json", "html"):
            (self.path / "traces" / f"{name}.{suffix}").unlink(missing_ok=True)

    def _lines(self, path: Path) -> Iterator[Any]:
        if not path.exists():
            return
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.endswith(b"\n"):
                    try:
                        yield json.loads(line)
                    except ValueError as error:
                        raise InputError(f"{path}, line {number} is damaged. Delete it to run it again.") from error


def trace_name(row: int, setup: int, condition: int) -> str:
    return f"row{row}-method{setup + 1}-condition{condition + 1}"
