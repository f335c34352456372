"""A run's folder. docs/formats.md describes its files."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from unsway.errors import InputError
from unsway.evaluation.experiment import VERSION, Experiment
from unsway.evaluation.items import Item
from unsway.storage.files import write_whole
from unsway.storage.tables import read_text
from unsway.traces.page import render
from unsway.traces.trace import Trace

FORMAT = "unsway-evaluation"
_OURS = (".lock", "items.jsonl")  # what a run killed before it began leaves behind


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.calls, self._results = self.path / "calls.sqlite", self.path / "results.jsonl"

    def experiment(self) -> Experiment:
        file = self.path / "run.json"
        try:
            stored = json.loads(read_text(file))
            if stored["version"] > VERSION:
                raise InputError(f"{file} is a run of version {stored['version']}; upgrade unsway.")
            return Experiment.model_validate(stored["experiment"])
        except (json.JSONDecodeError, ValidationError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged or not an evaluation run.") from error

    def require_free_for(self, experiment: Experiment) -> None:
        if (self.path / "run.json").exists():
            stored = self.experiment()
            if other := [name for name, value in experiment if name != "data" and getattr(stored, name) != value]:
                names = ", ".join(other).replace("data_digest", "data").replace("arms", "methods")
                raise InputError(f"{self.path} holds another run (it differs in: {names}). Choose a new --out.")
        elif self.path.exists() and (
            not self.path.is_dir()
            or any(entry.name not in _OURS or not (self.path / ".lock").exists() for entry in self.path.iterdir())
        ):
            raise InputError(f"{self.path} is not empty and holds no run. Choose a new --out.")

    @contextmanager
    def claimed(self, experiment: Experiment, items: Iterator[str]) -> Iterator[None]:
        """Start the run here, or take it up again. `items` are JSON lines."""
        self.require_free_for(experiment)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / ".lock").touch()
            lock = FileLock(self.path / ".lock", blocking=False).acquire()
        except Timeout as error:
            raise InputError(f"Another process is running in {self.path}.") from error
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from error
        with lock:
            if not (self.path / "run.json").exists():
                with (self.path / "items.jsonl").open("w", encoding="utf-8") as file:
                    file.writelines(items)
                stored = {"format": FORMAT, "version": VERSION, "experiment": experiment.model_dump()}
                write_whole(self.path / "run.json", json.dumps(stored, indent=2))
            with self._results.open("a+b") as results:
                results.seek(0)  # a kill may have left half a line
                results.truncate(sum(len(line) for line in results if line.endswith(b"\n")))
            yield

    def items(self) -> Iterator[Item]:
        return self._lines(self.path / "items.jsonl")

    def results(self) -> Iterator[dict[str, Any]]:
        """In the order written. A failure may be followed by a later try at the same job."""
        return self._lines(self._results)

    def add(self, result: dict[str, Any]) -> None:
        with self._results.open("a", encoding="utf-8") as file:
            file.write(json.dumps(result) + "\n")

    def add_trace(self, name: str, title: str, trace: Trace) -> None:
        (self.path / "traces").mkdir(exist_ok=True)
        trace.save(self.path / "traces" / f"{name}.json")
        write_whole(self.path / "traces" / f"{name}.html", render([(title, trace)]))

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


def trace_name(row: int, arm: int, condition: int) -> str:
    return f"row{row}-method{arm + 1}-condition{condition + 1}"
