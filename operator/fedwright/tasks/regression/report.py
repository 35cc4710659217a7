"""A regression's report: each target's errors at each site, in the target's own units."""

import math
from collections.abc import Iterator
from dataclasses import replace

from fedwright.api.images import DataSummary
from fedwright.results.lineage import Judgement
from fedwright.results.report import wording
from fedwright.results.report.parts import Card, Figure, Table, from_records
from fedwright.results.report.wording import number
from fedwright.results.schema import Comparison, Result
from fedwright.tasks.interface.report import Badges, Report
from fedwright.tasks.regression import charts
from fedwright.tasks.regression.metrics import ValueMetrics
from fedwright.tasks.regression.targets import Moments

_FEW_PATIENTS = 30
_ERRORS = {
    "mae": "Mean absolute error",
    "baseline_mae": "That of always answering the mean",
    "rmse": "Root mean squared error",
    "r2": "R²",
}
_AGREEMENT = {"bias": "Bias", "lower_limit": "Lower limit of agreement", "upper_limit": "Upper limit of agreement"}


class ValueReport(Report[ValueMetrics]):
    outputs = "targets"
    badges = Badges("Better than the mean", "Does not work here", "Only one value tested")
    weakness = "For some target, it is no closer than always answering the mean."
    confirming = "rmse"
    summarized = "the counts of images and patients, each target’s mean and variance"
    tallied = "the sums of errors and the histograms"
    patient_test = "(from the sums over each patient’s images), two-sided"
    terms = (
        ("Mean absolute error", r"absolute error", "how far the answers lie from the truth on average. 0 is perfect."),
        ("Root mean squared error", r"root mean squared", "a mean error in which large misses weigh more."),
        ("R²", r"R²", "the share of the variance that is explained: 1 is perfect, and no fixed answer is above 0."),
        ("Bias", r"\bbias\b", "the mean of answer minus truth. Above 0, the answers are too high."),
        ("Limits of agreement", r"limits? of agreement", "about 95% of the errors lie between them."),
        ("Bland–Altman plot", r"Bland–Altman", "each patient’s error, against the mean of answer and truth."),
    )

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        scales = self.scores.pooled.counts.scales if self.scores.pooled else [1.0] * len(result.classes)
        self.decimals = [max(0, 3 - math.floor(math.log10(scale))) for scale in scales]
        """Enough for four digits of each target's spread."""
        self.digits = max(3, min(self.decimals))

    def card(self, verdict: Card, metrics: ValueMetrics) -> Card:
        said, patients = [*verdict.sentences], metrics.patients.count
        if patients < _FEW_PATIENTS:
            said.append(f"It has only {wording.counted(patients, 'test patient')}, so the figures are rough.")
        rows = [
            [name, number(each.mae, digits), number(each.r2, 2), wording.signed(each.bias, digits)]
            for name, each, digits in zip(self.result.classes, metrics.targets, self.decimals, strict=True)
        ]
        if len(rows) == 1:
            figures = [(rows[0][1], "mean absolute error"), (rows[0][2], "R²")]
            return replace(verdict, sentences=said, figures=figures)
        table = Table(f"Errors at {verdict.site}", ["Target", "Mean absolute error", "R²", "Bias"], rows)
        return replace(verdict, sentences=said, table=table)

    def introduction(self) -> list[str]:
        said = "An error is the answer minus the truth, in the target’s own units. A dash is an undefined figure."
        several = " Where a later section names no target, its figure is the mean over the targets."
        return [said + several if len(self.decimals) > 1 else said]

    def tables(self) -> Iterator[Table]:
        note = "Brackets hold 95% intervals."
        yield from_records("Its errors, per image", self._records(_ERRORS), note, labels=2)
        yield from_records("Its agreement with the truth, per image", self._records(_AGREEMENT), note, labels=2)
        records = self._records(_ERRORS | _AGREEMENT, per_patient=True)
        note = "A patient’s answers and true values are averaged first."
        yield from_records("The same model, per patient", records, note, labels=2, folded=True)

    def _records(self, columns: dict[str, str], *, per_patient: bool = False) -> list[dict[str, str]]:
        records = []
        for site, each in self.details.items():
            figures, unit = (each.patients, "Patients") if per_patient else (each, "Images")
            for row, name in enumerate(self.result.classes):
                values, intervals = vars(figures.targets[row]), {} if per_patient else vars(each.intervals.targets[row])
                record = {"Tested at": wording.place(site), "Target": name, unit: f"{figures.count:,}"}
                for key, title in columns.items():
                    digits = 3 if key == "r2" else self.decimals[row]
                    record[title] = wording.ranged(values[key], intervals.get(key), digits)
                records.append(record)
        return records

    def figures(self) -> dict[str, list[Figure]]:
        return {"answer": [charts.overview(self)], "results": [charts.bland_altman(self)]}

    def data_tables(self) -> Iterator[Table]:
        yield self._means("Each target’s mean", {"Mean": self.result.data})

    def drift(self, judgement: Judgement) -> Iterator[Table]:
        columns = {f"Version {judgement.earlier}": judgement.earlier_data, "Now": judgement.version.data}
        yield self._means("Each target’s mean, then and now", columns)

    def method_notes(self) -> tuple[str, str]:
        return (
            "Sites reported only sums of errors and a histogram of patients, from which every figure here was "
            "computed. The limits of agreement are the bias ± 1.96 standard deviations of the errors.",
            "Student’s, with standard errors that take each patient as one cluster, and on a logarithmic scale for the "
            "mean absolute error, the root mean squared error and R². Where sites with under 16 test patients hold "
            "over a quarter of them all, the errors are taken to be normally distributed.",
        )

    def remarks(self, gain: Comparison, site: str) -> list[str]:
        return ["These are means over the targets, each in its own units."] if len(self.decimals) > 1 else []

    def shade(self, value: float) -> float:
        baseline = self.scores.pooled.baseline_mae if self.scores.pooled else 0
        return 1 - value / baseline if baseline else 0.0

    def _means(self, title: str, columns: dict[str, dict[str, DataSummary]]) -> Table:
        """Each column has the sites' summaries."""
        records = [
            {"Site": site, "Target": name} | {head: self._mean(data.get(site), row) for head, data in columns.items()}
            for site in self.sites
            for row, name in enumerate(self.result.classes)
        ]
        split = "validation" if self.result.spec.privacy.differential else "training"
        note = f"Of the {split} images. Brackets hold the standard deviation."
        return from_records(title, records, note, labels=2, folded=len(records) > 12)

    def _mean(self, summary: DataSummary | None, row: int) -> str:
        if summary is None or not isinstance(moments := summary.details, Moments):
            return wording.WITHHELD if summary else wording.NONE
        digits = self.decimals[row]
        return f"{number(moments.mean[row], digits)} ({number(math.sqrt(moments.variance[row]), digits)})"


REPORT = ValueReport
