"""A run's figures as a CSV file and as one offline page."""

import csv
import io
import json
from statistics import mean
from typing import Any

from jinja2 import ChoiceLoader, PackageLoader

from unsway.evaluation.folder import RunFolder, trace_name
from unsway.evaluation.metrics import misleading
from unsway.evaluation.summary import Summary
from unsway.runtime.extras import advice_if_missing
from unsway.storage.files import write_whole
from unsway.traces.page import templates


def write_report(folder: RunFolder, summary: Summary) -> None:
    rows = summary.rows()
    by_method: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        by_method.setdefault(row["method"], []).append(row)
    means = {
        name: mean(row["bias_score"] for row in cued) for name, own in by_method.items() if (cued := misleading(own))
    }
    loader = ChoiceLoader([PackageLoader("unsway.evaluation"), PackageLoader("unsway.traces")])
    page = templates().overlay(loader=loader).get_template("report.html")
    html = page.render(
        experiment=summary.experiment,
        rows=rows,
        by_method=by_method,
        means=means,
        failed=summary.failed,
        missing=summary.experiment.answers - sum(row["n"] for row in rows),
        charts=_charts(by_method),
        why_no_charts=advice_if_missing("plots"),
        notable=summary.notable(),
        has_traces=(folder.path / "traces").is_dir(),
        trace_name=trace_name,
    )
    write_whole(folder.path / "report.html", html)
    write_whole(folder.path / "summary.csv", _as_csv(rows))


def _charts(by_method: dict[str, list[dict[str, Any]]]) -> list[tuple[str, str]]:
    if advice_if_missing("plots"):
        return []
    from unsway.evaluation.charts import charts

    return list(charts(by_method))


def _as_csv(rows: list[dict[str, Any]]) -> str:
    flat = []
    for row in rows:
        cells: dict[str, Any] = {}
        for name, value in row.items():
            if name.endswith("_interval"):
                cells |= dict(zip((name[:-8] + "low", name[:-8] + "high"), value or ("", ""), strict=True))
            elif isinstance(value, str):  # a spreadsheet would run text that begins like a formula
                cells[name] = f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
            else:
                cells[name] = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
        flat.append(cells)
    writer = csv.DictWriter(text := io.StringIO(), list(flat[0]) if flat else [])
    writer.writeheader()
    writer.writerows(flat)
    return text.getvalue()
