"""The comparison of a study's methods: every method at every site, and the statistics."""

from collections.abc import Iterator
from itertools import groupby

from fedwright.results.report import charts, wording
from fedwright.results.report.parts import Figure, Table
from fedwright.results.runs import TEST_KINDS, TestKind
from fedwright.results.schema import LEVEL, PRIMARY, Comparison, Method, Significance
from fedwright.tasks.interface.report import Report

_FAMILIES = {
    PRIMARY: "Each hospital’s gain: federated minus alone",
    "gain": "Further gains: federated minus alone",
    "sacrifice": "Sacrifice: centralised minus federated",
    "strategy": "Strategies, minus the first",
    "model": "Models, minus the first",
}
_VERDICTS = {"higher": "Higher", "lower": "Lower", "noise": "Within noise"}


def methods(view: Report) -> Iterator[Table]:
    """Every method at every site."""

    def cell(metric: str, method: Method, site: str | None) -> str:
        values = [each.figure(metric) for each in view.tested(method, site).values()]
        return wording.WITHHELD if view.is_withheld(metric, site) else wording.spread(values, view.digits)

    for metric in view.compared:
        rows = [[_name(view, each), *(cell(metric.name, each, site) for site in view.places)] for each in view.methods]
        table = [["", *map(wording.place, view.places)], *rows]
        if len(view.places) > max(len(rows), 5):  # the longer side runs down the page
            table = [list(column) for column in zip(*table, strict=True)]
        note = f"± is the standard deviation between the {view.unit}s." if view.folds > 1 else ""
        yield Table(f"Test {metric.title} per image{view.averaged}", table[0], table[1:], note)


def statistics(view: Report) -> Iterator[Table]:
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


def _comparison(view: Report, each: Comparison) -> dict[str, str]:
    def test(found: Significance | None) -> str:
        return f"{wording.p_value(found.p)} ({wording.number(found.statistic, 2)})" if found else wording.NONE

    normality = each.shapiro_wilk
    dagger = "†" if normality and normality.p < LEVEL else ""
    folds = f", {len(each.folds)} {view.unit}s" if len(each.folds) < view.folds else ""
    return {
        "Tested at": wording.place(each.site),
        "Method": _name(view, each.subject),
        "Minus": _name(view, each.baseline),
        "Measure": f"{view.metrics[each.metric].title} per {each.unit}{folds}",
        "Verdict": _VERDICTS[each.verdict],
        "Difference (95% interval)": wording.difference(each, view.digits),
        "p, Holm": wording.p_value(each.p_holm),
        "Patient test p (t)": test(each.patient_test),
        "Nadeau–Bengio p (t)": test(each.nadeau_bengio),
        "Paired t-test p (t)": test(each.paired_t),
        "Shapiro–Wilk p": wording.p_value(normality.p) + dagger if normality else wording.NONE,
    }


def _name(view: Report, method: Method) -> str:
    return wording.training(method) + (f" ({method.model})" if len(view.models) > 1 else "")


def cross_site(view: Report) -> Figure:
    defined = (
        each for each in view.compared if view.scores.pooled and view.scores.pooled.figure(each.name) is not None
    )
    metric = next(defined, view.compared[-1])

    def cell(method: Method, site: str | None, kind: TestKind) -> charts.Cell:
        folds = view.tested(method, site, kind)
        value = wording.mean([each.figure(metric.name) for each in folds.values()])
        withheld = any(site in scores.withheld for run in view.of(method) if (scores := getattr(run, kind)))
        absent = wording.WITHHELD if withheld else "n/a"
        return wording.number(value, view.digits) if folds else absent, None if value is None else view.shade(value)

    panels, personal = [], False
    for model in view.models:
        own = [Method(arm="local", model=model, site=site) for site in view.sites]
        rows = []
        for method in [*own, *(each for each in view.with_model(model) if each.arm != "local")]:
            for kind in TEST_KINDS:
                if runs := [run for run in view.of(method) if getattr(run, kind)]:
                    marked = method.arm == "federated" and runs[0].personal
                    suffix = f", {'personal' if kind == 'test' else kind.removesuffix('_test')}" if marked else ""
                    rows.append((wording.training(method) + suffix, [cell(method, site, kind) for site in view.places]))
                    personal |= marked
        panels.append(charts.heat(model, [wording.place(site) for site in view.places], rows, ("Tested at", "Model")))
    caption = f"Each model’s {metric.title} per image{view.averaged}, at each hospital."
    if any(method.arm == "local" for method in view.methods):
        caption += " n/a: not available, because a hospital’s own model travels only if the hospital shares it."
    if personal:
        caption += (
            " In a personal row each hospital uses its own private part, which no other can test. Global is the shared "
            "model alone; a newcomer was left out of training and fitted only its private part."
        )
    return Figure("cross-site", "Every model at every hospital", caption, panels)
