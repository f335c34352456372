"""What `evaluate` returns."""

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from unsway.errors import InputError
from unsway.evaluation.results.comparisons import compare, measures_of
from unsway.evaluation.results.conclusions import conclusions
from unsway.evaluation.results.gate import Gate
from unsway.evaluation.results.listing import each_answer
from unsway.evaluation.results.report import Findings, page, with_bounds, write_report
from unsway.evaluation.results.summary import Summary
from unsway.evaluation.run.folder import RunFolder
from unsway.runtime.extras import advice_if_missing, require_extra

if TYPE_CHECKING:
    import pandas


class Evaluation:
    """The result of `evaluate`, which alone makes one. docs/evaluation.md defines the figures."""

    conclusions: list[str]
    """What the run shows, in words."""
    summary: list[dict[str, Any]]
    """A row for each set-up and condition."""
    comparisons: list[dict[str, Any]]
    """A row for each pair of set-ups and measure."""
    notes: list[str]
    """How the data was read."""
    passed: bool | None
    """Whether the run passes the gate; None without `fail_above` or `min_accuracy`."""
    gate_failures: list[str]
    report: Path
    """The page. Its folder is the run's."""

    def __init__(self, folder: RunFolder, gate: Gate | None, how_to_resume: str, stopped_by: str = "") -> None:
        self._folder, self._figures = folder, Summary(folder)
        experiment, figures = self._figures.experiment, self._figures
        self.summary, self.notes, self.report = figures.rows(), list(experiment.notes), folder.report
        self._measures, no_statistics = measures_of(figures, self.summary), advice_if_missing("statistics")
        self.comparisons = (
            [] if no_statistics else compare(self._measures, [setup.label for setup in experiment.setups])
        )
        self.conclusions = conclusions(
            experiment, self.summary, self._measures, None if no_statistics else self.comparisons
        )
        self.conclusions += [no_statistics] if no_statistics else []
        self.gate_failures = list(gate.failures(experiment, self.summary)) if gate else []
        self.passed = not self.gate_failures if gate else None
        self._verdict = (
            f"The gate {'passes' if self.passed else 'fails'}. {gate.described(experiment)}" if gate else None
        )
        trouble = [
            stopped_by and f"The run stopped: {stopped_by.rstrip('.')}.",
            figures.missing and f"Of {experiment.answers:,} answers, {figures.missing:,} have not run.",
            figures.failed
            and f"Of {experiment.answers:,} answers, {figures.failed:,} failed. "
            f"The last error: {figures.last_error.rstrip('.')}.",
        ]
        self._trouble = [" ".join(map(str, [*filter(None, trouble), how_to_resume]))] if any(trouble) else []
        self._alerts = list(self._trouble)
        if self.gate_failures:
            more = f" And {len(self.gate_failures) - 5} more." if len(self.gate_failures) > 5 else ""
            self._alerts.append(f"The gate fails: {' '.join(self.gate_failures[:5])}{more}")

    def to_pandas(self, table: Literal["summary", "answers", "comparisons"] = "summary") -> "pandas.DataFrame":
        """`answers` has a row for each answer, with its question."""
        require_extra("statistics")
        import pandas

        if table == "answers":
            return pandas.DataFrame(each_answer(self._folder, self._figures))
        if table not in ("summary", "comparisons"):
            raise InputError(f"Unknown table {table!r}. Choose from: summary, answers, comparisons.")
        return pandas.DataFrame(map(with_bounds, self.summary if table == "summary" else self.comparisons))

    def __repr__(self) -> str:
        return "\n".join(
            filter(None, [self._verdict, *self._alerts, *self.conclusions, *self.notes[:-1], f"Report: {self.report}"])
        )

    def _repr_html_(self) -> str:
        """In a frame, so that its styles stay out of the notebook."""
        shown = "".join(page(self._folder, self._figures, self._findings, is_whole=False))
        style = "width: 100%; height: 36rem; border: 0"
        return f'<iframe sandbox title="Evaluation" style="{style}" srcdoc="{html.escape(shown)}"></iframe>'

    @property
    def _findings(self) -> Findings:
        return Findings(self.summary, self._measures, self.comparisons, self.conclusions, self._alerts, self._verdict)

    def _write(self) -> None:
        write_report(self._folder, self._figures, self._findings)
