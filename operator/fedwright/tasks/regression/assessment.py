"""Whether a regression works, from its test scores.

It works if, for every target, it is shown to err less than always answering the mean, on all sites' patients together,
and is shown to err more at no site. Its R² must be shown to be above 0 too, which no constant answer reaches: on a
skewed target, always answering the median would beat the mean.
"""

from collections.abc import Sequence

from fedwright.results.report.wording import counted
from fedwright.tasks.interface.scoring import Assessment, Outcome, Scores
from fedwright.tasks.regression.metrics import ValueMetrics, by_patient, interval

_WITHHELD = "withheld its sums (data.minCount, or fewer than 4 patients)"


def assess(scores: Scores[ValueMetrics], targets: Sequence[str]) -> Assessment:
    site_faults, cautions, weak_sites = {}, [], []
    for site, metrics in scores.sites.items():
        verdicts = [_against_the_mean(metrics, row, name) for row, name in enumerate(targets)]
        if worse := next((clause for outcome, clause in verdicts if outcome == "fails"), None):
            site_faults[site] = f"at site {site}, {worse}; check this site's values and their units"
        elif weak := [row for row, each in enumerate(metrics.targets) if each.mae >= each.baseline_mae]:
            weak_sites.append(site)
            if len(scores.sites) > 1:
                cautions += [f"at site {site}, {verdicts[row][1]}" for row in weak]
    if scores.pooled is None:
        return Assessment(outcome="unknown", evidence=f"every site {_WITHHELD}", site_lines={})

    cautions += [f"site {site} {_WITHHELD}, which these figures lack" for site in scores.withheld]
    pooled = [_against_the_mean(scores.pooled, row, name) for row, name in enumerate(targets)]
    outcome, evidence = min(pooled, key=lambda each: ["fails", "unproven", "unknown", "works"].index(each[0]))
    return Assessment(
        outcome="fails" if site_faults else outcome,
        evidence=evidence if outcome != "works" else "; ".join(clause for _, clause in pooled[:3]),
        site_lines={site: _line(metrics, targets) for site, metrics in scores.sites.items()},
        pooled_faults=[clause for each, clause in pooled if each in ("fails", "unproven")],
        site_faults=site_faults,
        cautions=cautions,
        weak_sites=weak_sites,
    )


def _against_the_mean(metrics: ValueMetrics, row: int, target: str) -> tuple[Outcome, str]:
    errors, sums, r2 = metrics.targets[row], by_patient(metrics.counts), metrics.intervals.targets[row].r2
    gain = interval(sums.estimate(lambda mean: mean.baseline_absolute - mean.absolute, row), sums)
    patients = counted(metrics.patients.count, "patient")
    said = f"on {patients} in the test, its mean absolute error for {target} is {errors.mae:,.4g}"
    baseline = f"the {errors.baseline_mae:,.4g} of always answering the mean"
    if errors.mae >= errors.baseline_mae:
        if gain and gain[1] < 0:
            return "fails", f"{said}, clearly worse than {baseline}"
        return "unproven", f"{said}, which does not beat {baseline}"
    if errors.r2 is None:
        return "unknown", f"every test patient that was counted has the same {target}"
    if not (gain and gain[0] > 0):
        return "unproven", f"{said}, which with so few patients is not shown to beat {baseline}"
    if not (r2 and r2[0] > 0):
        return "unproven", f"{said}, but its R² of {errors.r2:.2f} is not shown to beat one fixed answer for everyone"
    return "works", f"{said}, clearly below {baseline}"


def _line(metrics: ValueMetrics, targets: Sequence[str]) -> str:
    errors = (f"{each.mae:,.4g} for {name}" for name, each in zip(targets, metrics.targets, strict=True))
    return f"on {counted(metrics.patients.count, 'patient')}, a mean absolute error of {', '.join(errors)}"
