"""The report's tables of test figures and statistics."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from fedwright.results.report import wording
from fedwright.results.report.view import View
from fedwright.results.report.wording import number, ranged
from fedwright.results.schema import LEVEL, PRIMARY, Comparison, Method, Significance
from fedwright.tasks.classification.metrics import ClassFigures, ClassIntervals, any_disease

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
    names: int = 1
    """How many of the first columns tell the rows apart. On a narrow screen they stay while the others scroll."""


def methods(view: View) -> Iterator[Table]:
    """Every method at every site."""
    for metric, name in wording.METRICS.items():
        rows = [
            [
                f"{wording.training(method)}{f' ({method.model})' if len(view.models) > 1 else ''}",
                *(
                    wording.spread([getattr(each, metric) for each in view.tested(method, site).values()])
                    if len(view.withheld(site)) < (1 if metric == "auc" else len(view.result.classes))
                    else wording.WITHHELD
                    for site in view.places
                ),
            ]
            for method in view.methods
        ]
        table = [["", *map(wording.place, view.places)], *rows]
        if len(view.places) > max(len(rows), 5):  # the longer side runs down the page
            table = [list(column) for column in zip(*table, strict=True)]
        note = f"± is the standard deviation between the {view.unit}s." if view.folds > 1 else ""
        yield Table(f"Test {name} per image{view.averaged}", table[0], table[1:], note)


def statistics(view: View) -> Iterator[Table]:
    def group(comparison: Comparison) -> int:
        return list(_FAMILIES).index(PRIMARY if comparison.family == PRIMARY else comparison.kind)

    for index, members in groupby(sorted(view.result.comparisons, key=group), group):
        comparisons = list(members)
        rows = [_comparison(view, each) for each in comparisons]
        # A column of dashes says nothing, and neither does one that repeats what the note says.
        head = [name for name in rows[0] if any(row[name] != wording.NONE for row in rows)]
        notes = []
        if index == 0:
            head = [name for name in head if name not in ("Method", "Minus")]
            notes.append(f"{wording.recipe(view.featured)}, the first model and strategy in the spec.")
        if any(each.shapiro_wilk and each.shapiro_wilk.p < LEVEL for each in comparisons):
            notes.append("† The differences do not look normally distributed, so read the t-tests with caution.")
        yield Table(
            list(_FAMILIES.values())[index],
            head,
            [[row[name] for name in head] for row in rows],
            " ".join(notes),
            labels=head.index("Difference (95% interval)"),
            folded=index > 0,
            names=head.index("Verdict"),
        )


def _comparison(view: View, each: Comparison) -> dict[str, str]:
    def name(method: Method) -> str:
        return wording.training(method) + (f" ({method.model})" if len(view.models) > 1 else "")

    def test(found: Significance | None) -> str:
        return f"{wording.p_value(found.p)} ({number(found.statistic, 2)})" if found else wording.NONE

    normality = each.shapiro_wilk
    dagger = "†" if normality and normality.p < LEVEL else ""
    folds = f", {len(each.folds)} {view.unit}s" if len(each.folds) < view.folds else ""
    interval = f" ({wording.signed_span(each.deciding.interval)})" if each.deciding else ""
    return {
        "Tested at": wording.place(each.site),
        "Method": name(each.subject),
        "Minus": name(each.baseline),
        "Measure": f"{wording.METRICS[each.metric]} per {each.unit}{folds}",
        "Verdict": _VERDICTS[each.verdict],
        "Difference (95% interval)": wording.signed(each.difference) + interval,
        "p, Holm": wording.p_value(each.p_holm),
        "Patient test p (t)": test(each.patient_test),
        "Nadeau–Bengio p (t)": test(each.nadeau_bengio),
        "Paired t-test p (t)": test(each.paired_t),
        "Shapiro–Wilk p": wording.p_value(normality.p) + dagger if normality else wording.NONE,
    }


def details(view: View) -> Iterator[Table]:
    """The stored model's figures."""
    decisions, ranking, diseased = [], [], 0 if view.normal == 1 else 1
    for site, each in view.details.items():
        figures, intervals, place = each.patients, each.intervals, {"Tested at": wording.place(site)}
        decisions.append(
            place
            | {
                "Patients": f"{figures.count:,}",
                "Balanced accuracy": ranged(figures.balanced_accuracy, intervals.balanced_accuracy),
                "Accuracy": ranged(figures.accuracy, intervals.accuracy),
                "Macro F1": ranged(figures.macro.f1, intervals.macro_f1),
                "Weighted F1": ranged(figures.weighted.f1, intervals.weighted_f1),
                "Cohen’s κ": ranged(figures.kappa, intervals.kappa),
            }
            | ({} if each.angle_error is None else {"ANB error, degrees": number(each.angle_error, 2)})
        )
        ranking.append(
            place
            | {"AUC": ranged(figures.auc, intervals.auc)}
            | (_at_specificity(figures.classes[diseased]) if len(figures.classes) == 2 else {})
            | {"Brier score": number(figures.brier)}
        )
    yield from_records("Its decisions, per patient", decisions, "Brackets hold 95% intervals.")
    yield from_records("Its ranking and probabilities, per patient", ranking)
    yield from _any_disease(view)
    yield _classes(view)
    yield _images(view)


def _any_disease(view: View) -> Iterator[Table]:
    if view.normal is None or len(view.result.classes) == 2:
        return
    normal, records = view.result.classes[view.normal], []
    for site, each in view.details.items():
        if normal not in view.withheld(site):
            _, figures, intervals = any_disease(each.counts, view.normal)
            records.append({"Tested at": wording.place(site)} | _rates(figures, intervals))
    note = f"Patients are those who are not “{normal}”. One counts as found even if the model names another disease."
    if records:
        yield from_records(f"Any disease against “{normal}”, per patient", records, note)


def _classes(view: View) -> Table:
    shown = list(view.details.items())
    note = "Each class against the rest."
    if len(shown) * len(view.result.classes) > _MOST_CLASS_ROWS:
        shown, note = shown[:1], f"{note} Each site’s own figures are in metrics.csv."
    records = []
    for site, each in shown:
        for name, figures, intervals in zip(
            view.result.classes, each.patients.classes, each.intervals.classes, strict=True
        ):
            rates = _rates(figures, intervals)
            if name in view.withheld(site):
                rates = dict.fromkeys(rates, wording.WITHHELD)
            records.append({"Tested at": wording.place(site), "Class": name} | rates)
    return from_records("Each class, per patient", records, note, labels=2, folded=len(records) > 12)


def _rates(figures: ClassFigures, intervals: ClassIntervals) -> dict[str, str]:
    return {
        "Patients": f"{figures.support:,}",
        "Sensitivity": ranged(figures.sensitivity, intervals.sensitivity),
        "Specificity": ranged(figures.specificity, intervals.specificity),
        "Precision": ranged(figures.precision, intervals.precision) if figures.support else wording.NONE,
        "AUC": ranged(figures.auc, intervals.auc),
    } | _at_specificity(figures)


def _at_specificity(figures: ClassFigures) -> dict[str, str]:
    return {
        "Sensitivity at 90% specificity": number(figures.sensitivity_at_90),
        "Sensitivity at 95% specificity": number(figures.sensitivity_at_95),
    }


def _images(view: View) -> Table:
    records = [
        {
            "Tested at": wording.place(site),
            "Images": f"{each.count:,}",
            "AUC": number(each.auc),
            "AUC bound": number(each.auc_bound and math.ceil(each.auc_bound * 1e4) / 1e4, 4),
            "Accuracy": number(each.accuracy),
            "Balanced accuracy": number(each.balanced_accuracy),
            "Macro F1": number(each.macro.f1),
            "Weighted F1": number(each.weighted.f1),
            "Cohen’s κ": number(each.kappa),
            "Brier score": number(each.brier),
        }
        for site, each in view.details.items()
    ]
    note = "Scores leave a site only as histograms; the bound is the most that this can have moved the AUC."
    return from_records("The same model, counted per image", records, note, folded=True)


def from_records(
    title: str, records: Sequence[dict[str, str]], note: str = "", *, labels: int = 1, folded: bool = False
) -> Table:
    head = list(dict.fromkeys(name for record in records for name in record))
    rows = [[record.get(name, wording.NONE) for name in head] for record in records]
    return Table(title, head, rows, note, labels, folded, names=labels)
