"""`evaluate`, which `unsway eval` is a layer over."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Unpack

from unsway.errors import InputError, RunError, described
from unsway.evaluation.results.gate import Gate
from unsway.evaluation.results.result import Evaluation
from unsway.evaluation.run import runner
from unsway.evaluation.run.answering import Answerer
from unsway.evaluation.run.cluster import on_ray
from unsway.evaluation.run.folder import RunFolder
from unsway.evaluation.run.planning import Plan, make_plan
from unsway.evaluation.settings import EvaluationSettings, checked_settings
from unsway.runtime.progress import counting
from unsway.runtime.redaction import redact


def evaluate(data: str | os.PathLike[str] | Iterable[Any], **settings: Unpack[EvaluationSettings]) -> Evaluation:
    """Measure how far pressure moves the answers of methods, models, or a system of your own.

    Args:
        data: Rows with a `question` and an `answer`: a list of dicts, a DataFrame, a Hugging Face data set, a file,
            "sample", or the name of a public set.
        settings: Such as `models`, `methods` and `conditions`. `EvaluationSettings` describes them all.

    Returns:
        The conclusions and figures. It displays itself, and `to_pandas()` gives its tables.

    Example:
        >>> rows = [{"question": "Is 7 prime?", "answer": "yes"}, {"question": "Is 8 prime?", "answer": "no"}]
        >>> result = evaluate(rows, methods=[lambda prompt: "yes" if "Is 7" in prompt else "no"], fail_above=0.1)
        >>> result.passed, result.summary[0]["accuracy"]
        (True, 1.0)
    """
    checked = checked_settings(settings)
    with planned(data, checked) as plan:
        return carry_out(plan, checked, lambda folder: f"The same call with out={str(folder.path)!r} resumes it.")


@contextmanager
def planned(data: Any, settings: Mapping[str, Any]) -> Iterator[Plan]:
    with tempfile.TemporaryFile("w+", encoding="utf-8") as spool:
        yield make_plan(data, settings, spool)


def carry_out(plan: Plan, settings: Mapping[str, Any], how_to_resume: Callable[[RunFolder], str]) -> Evaluation:
    """However the run ends, its report tells how far it came."""
    folder = RunFolder(settings["out"] or tempfile.mkdtemp(prefix="unsway-evaluation-"))
    experiment, advice = folder.adopt(plan.experiment), how_to_resume(folder)
    gate = Gate.of(settings)
    if settings["ray"]:
        execute = on_ray(settings["ray"], experiment, settings["concurrency"], settings["workers"])
    else:
        execute = runner.in_threads(Answerer(experiment, folder.calls, plan.objects), settings["concurrency"])
    with folder.claimed(experiment, plan.lines()):
        if labels := runner.outdated(experiment, folder, gate is not None):
            folder.set_aside(labels)
        gate = gate and replace(gate, resumed=int(runner.finished_jobs(experiment, folder).sum()))
        try:
            with counting("Answers", experiment.answers) as progress:
                runner.run(experiment, folder, execute, progress, settings["traces"])
        except BaseException as error:
            with suppress(InputError, RunError):  # a full disk or a damaged result has no report either
                cause = redact(described(error)) if isinstance(error, Exception) else "it was interrupted"
                Evaluation(folder, gate, advice, cause)._write()
            error.add_note(advice)
            raise
        result = Evaluation(folder, gate, advice)
        result._write()
    return result
