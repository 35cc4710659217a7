"""The report's tables of test figures and statistics."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from fedwright.results.report import words
from fedwright.results.report.view import View
from fedwright.results.report.words import number, ranged
from fedwright.results.schema import LEVEL, PRIMARY, Comparison, Method, Significance

_FAMILIES = {
    PRIMARY: "Each hospital’s gain: federated minus alone",
    "gain": "Further gains: federated minus alone",
    "sacrifice": "Sacrifice: centralised minus federated",
    "strategy": "Strategies, minus the first",
    "model": "Models, minus the first",
}
_VERDICTS = {"higher": "Higher", "lower": "Lower", "noise": "Within noise"}
_MOST_CLASS_ROWS = 400


@dataclass(frozen=True)
class Table:
    title: str
    head: list[str]
    rows: list[list[str]]
    note: str = ""
    labels: int = 1
    """How many of the first columns are names. The rest are numbers."""
    folded: bool = False
    """Whether the reader opens it."""


def methods(view: View) -> Iterator[Table]:
    """Every method at every site."""
    for metric, name in words.METRICS.items():
        rows = [
            [
                f"{words.training(method)}{f' ({method.model})' if len(view.models) > 1 else ''}",
                *(
                    words.spread([getattr(each, metric) for each in view.tested(method, site).values()])
                    if len(view.withheld(site)) < (1 if metric == "auc" else len(view.result.classes))
                    else words.WITHHELD
                    for site in view.places
                ),
            ]
            for method in view.methods
        ]
        table = [["", *map(words.place, view.places)], *rows]
        if len(view.places) > max(len(rows), 5):  # the longer side runs down the page
            table = [list(column) for column in zip(*table, strict=True)]
        note = f"Mean ± standard deviation over {view.folds} {view.unit}s." if view.folds > 1 else ""
        yield Table(f"Test {name} per image", table[0], table[1:], note)


def statistics(view: View) -> Iterator[Table]:
    def group(comparison: Comparison) -> int:
        return list(_FAMILIES).index(PRIMARY if comparison.family == PRIMARY else comparison.kind)

    for index, members in groupby(sorted(view.result.comparisons, key=group), group):
        comparisons = list(members)
        rows = [_comparison(view, each) for each in comparisons]
        # A column of dashes says nothing, and neither does one that repeats what the note says.
        head = [name for name in rows[0] if any(row[name] != words.NONE for row in rows)]
        notes = []
        if index == 0:
            head = [name for name in head if name not in ("Method", "Minus")]
            notes.append(f"{words.recipe(view.featured)}, the first model and strategy in the spec.")
        if any(each.shapiro_wilk and each.shapiro_wilk.p < LEVEL for each in comparisons):
            notes.append("† The differences do not look normally distributed, so read the t-tests with caution.")
        yield Table(
            list(_FAMILIES.values())[index],
            head,
            [[row[name] for name in head] for row in rows],
            " ".join(notes),
            labels=head.index("Difference (95% interval)"),
            folded=index > 0,
        )


def _comparison(view: View, each: Comparison) -> dict[str, str]:
    def name(method: Method) -> str:
        return words.training(method) + (f" ({method.model})" if len(view.models) > 1 else "")

    def test(found: Significance | None) -> str:
        return f"{words.p_value(found.p)} ({number(found.statistic, 2)})" if found else words.NONE

    normality = each.shapiro_wilk
    folds = f", {len(each.folds)} {view.unit}s" if len(each.folds) < view.folds else ""
    interval = f" ({words.signed_span(each.deciding.interval)})" if each.deciding else ""
    return {
        "Tested at": words.place(each.site),
        "Method": name(each.subject),
        "Minus": name(each.baseline),
        "Measure": f"{words.METRICS[each.metric]} per {each.unit}{folds}",
        "Verdict": _VERDICTS[each.verdict],
        "Difference (95% interval)": words.signed(each.difference) + interval,
        "p, Holm": words.p_value(each.p_holm),
        "Patient test p (t)": test(each.patient_test),
        "Nadeau–Bengio p (t)": test(each.nadeau_bengio),
        "Paired t-test p (t)": test(each.paired_t),
        "Shapiro–Wilk p": words.p_value(normality.p) + "†" * (normality.p < LEVEL) if normality else words.NONE,
    }


def details(view: View) -> Iterator[Table]:
    """The featured method's figures."""
    images, patients = [], []
    for site, each in view.details.items():
        bound = f" ± {math.ceil(each.auc_bound * 1e4) / 1e4:.4f}" if each.auc_bound is not None else ""
        images.append(
            {
                "Tested at": words.place(site),
                "Images": f"{each.count:,}",
                "AUC ± bound": number(each.auc) + bound,
                "Accuracy": number(each.accuracy),
                "Balanced accuracy": number(each.balanced_accuracy),
                "Macro F1": number(each.macro.f1),
                "Weighted F1": number(each.weighted.f1),
                "Cohen’s κ": number(each.kappa),
            }
            | ({} if each.angle_error is None else {"ANB error, degrees": number(each.angle_error, 2)})
        )
        figures, intervals = each.patients, each.intervals
        patients.append(
            {
                "Tested at": words.place(site),
                "Patients": f"{figures.count:,}",
                "AUC": ranged(figures.auc, intervals.auc),
                "Accuracy": ranged(figures.accuracy, intervals.accuracy),
                "Weighted F1": ranged(figures.weighted.f1, intervals.weighted_f1),
                "Cohen’s κ": ranged(figures.kappa, intervals.kappa),
            }
        )
    note = "Scores leave a site only as histograms; the bound is the most that this can have moved the AUC."
    yield from_records("Per image", images, note)
    note = "With 95% intervals. A patient’s images are averaged first; a patient with two labels counts once for each."
    yield from_records("Per patient", patients, note)
    yield _classes(view)


def _classes(view: View) -> Table:
    shown = list(view.details.items())
    note = "Each class against the rest, with 95% intervals."
    if len(shown) * len(view.result.classes) > _MOST_CLASS_ROWS:
        shown, note = shown[:1], f"{note} Each site’s own figures are in metrics.csv."
    rates = {"Sensitivity": "sensitivity", "Specificity": "specificity", "Precision": "precision", "AUC": "auc"}
    records = [
        {"Tested at": words.place(site), "Class": name}
        | (
            dict.fromkeys(["Patients", *rates], words.WITHHELD)
            if name in view.withheld(site)
            else {"Patients": f"{figures.support:,}"}
            | {label: ranged(getattr(figures, rate), getattr(intervals, rate)) for label, rate in rates.items()}
        )
        for site, each in shown
        for name, figures, intervals in zip(
            view.result.classes, each.patients.classes, each.intervals.classes, strict=True
        )
    ]
    return from_records("Per patient, by class", records, note, labels=2, folded=len(records) > 12)


def from_records(
    title: str, records: Sequence[dict[str, str]], note: str = "", *, labels: int = 1, folded: bool = False
) -> Table:
    head = list(dict.fromkeys(name for record in records for name in record))
    rows = [[record.get(name, words.NONE) for name in head] for record in records]
    return Table(title, head, rows, note, labels, folded)
