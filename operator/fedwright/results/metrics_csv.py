"""`metrics.csv`: every test figure of every run."""

import csv
import io
from collections.abc import Iterator

from fedwright.results.runs import TEST_KINDS
from fedwright.results.schema import Result
from fedwright.tasks import kind_with
from fedwright.tasks.interface.comparison import AnyComparer, Row
from fedwright.tasks.interface.scoring import Scores

POOLED = "(all)"
_KEYS = ["arm", "trained_at", "model", "strategy", "fold", "test", "site", "unit"]


def metrics_csv(result: Result) -> bytes:
    text, comparer = io.StringIO(), kind_with(result.runs[0].head).scoring.comparison
    columns = dict.fromkeys([*_KEYS, *comparer.columns, "scans", "withheld"])
    # Text is always quoted, so that a spreadsheet that splits at semicolons cannot find a formula inside a name.
    writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC, extrasaction="ignore")
    writer.writeheader()
    for run in result.runs:
        keys: Row = {
            "arm": run.arm,
            "trained_at": run.site or "",
            "model": run.model,
            "strategy": run.strategy or "",
            "fold": run.fold,
            "scans": "synthetic" if result.synthetic else "real",
        }
        for kind in TEST_KINDS:
            if scores := getattr(run, kind):
                keys["test"] = "personal" if kind == "test" and run.personal else kind.removesuffix("_test")
                pooled = [POOLED] if run.site is None or len(scores.tested) > 1 else []
                for site in [*pooled, *scores.tested]:
                    for row in _rows_at(site, scores, result, comparer):
                        writer.writerow({name: _inert(cell) for name, cell in (keys | {"site": site} | row).items()})
    content = text.getvalue()
    return content.encode("ascii" if content.isascii() else "utf-8-sig")  # Excel needs the mark to read UTF-8


def _rows_at(site: str, scores: Scores, result: Result, comparer: AnyComparer) -> Iterator[Row]:
    """A withheld figure is empty and marked `all`, and one that lacks withheld patients is marked `some`."""
    metrics = scores.pooled if site == POOLED else scores.sites.get(site)
    if metrics is None:
        for unit in ("image", "patient"):
            yield {"unit": unit, "withheld": "all"}
        return
    hidden = set.intersection(*(set(result.data[name].withheld) for name in scores.tested if site in (name, POOLED)))
    partial = any(site in (name, POOLED) for name in scores.withheld)
    for row in comparer.rows(metrics, result.classes, hidden):
        yield {"withheld": "some" if partial else ""} | row


def _inert(cell: object) -> object:
    """A spreadsheet runs a text that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
