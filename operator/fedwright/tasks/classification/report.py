"""A classifier's report: what it found and missed, how it decides, and its tables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from fedwright.api.images import DataSummary
from fedwright.results.lineage import Judgement
from fedwright.results.report import wording
from fedwright.results.report.parts import Card, Figure, Table, Term, from_records
from fedwright.results.report.wording import number, ranged
from fedwright.results.schema import Comparison
from fedwright.tasks.classification import charts
from fedwright.tasks.classification.assessment import ClassAssessment, Findings
from fedwright.tasks.classification.calibration import ClassCalibration
from fedwright.tasks.classification.metrics import ClassFigures, ClassIntervals, ClassMetrics, Figures, any_disease
from fedwright.tasks.classification.spec import normal_class
from fedwright.tasks.interface.report import Badges, Report

_FEW_PATIENTS = 10
_COARSE_BOUND = 0.05
_MOST_CLASSES = 8
_MOST_ROWS = 400

_TERMS = (
    ("Falsely flagged", r"falsely flagged", "given a class that they do not have."),
    (
        "Balanced accuracy",
        r"balanced accuracy",
        "the share of each class that the model gets right, averaged over the classes. 1 is perfect.",
    ),
    ("Accuracy", r"(?<!balanced )accuracy", "the share of all answers that are right. A common class dominates it."),
    (
        "AUC",
        r"\bAUC\b",
        "the chance that the model ranks a case with a condition above one without it: 0.5 is guessing and 1 is "
        "perfect. It does not say whether the model’s decisions are right.",
    ),
)
_DETAIL_TERMS = (
    ("Calibrated", r"calibrat", "adjusted so that a probability of 80% comes true about 80% of the time."),
    ("Threshold", r"threshold", "the probability from which a patient is flagged."),
    ("Sensitivity", r"sensitivity", "the share of those with a condition whom the model finds."),
    ("Specificity", r"specificity", "the share of those without a condition whom the model rightly does not flag."),
    (
        "Sensitivity at 90% specificity",
        r"sensitivity at 90%",
        "how many the model would find if it were set to flag at most 10% of the others; likewise at 95%. The setting "
        "is picked on these same patients, so expect somewhat less.",
    ),
    ("Precision", r"precision", "the share of those whom the model flags who have the condition."),
    (
        "F1",
        r"\bF1\b",
        "from 0 to 1, and high only if few are missed and few wrongly flagged. Macro is the plain mean over the "
        "classes that have patients, and weighted counts each by its size.",
    ),
    ("Cohen’s κ", r"κ", "agreement with the labels beyond chance: 0 is none and 1 is perfect."),
    (
        "Brier score",
        r"Brier",
        "the mean squared error of the probabilities. 0 is perfect, and an even guess between two classes scores 0.25. "
        "With more classes, it is summed over them.",
    ),
    ("Confusion matrix", r"confusion matri", "each true class’s patients, by the class that the model gave them."),
    (
        "ROC curve",
        r"\bROC\b",
        "the share found against the share wrongly flagged, from the strictest setting to the laxest. The nearer to "
        "the top left corner, the better.",
    ),
)


class ClassReport(Report[ClassMetrics]):
    outputs, answers, scarce = "classes", "decisions", "patients of its smallest class"
    badges = Badges("Better than guessing", "Misses a class here", "Only one class tested")
    weakness = "It is wrong for most patients of a class."
    confirming = "balancedAccuracy"
    summarized, tallied = "the counts of images, patients and classes", "the confusion counts and score histograms"
    patient_test = (
        "(DeLong’s for the AUC, but no less than Newcombe’s; binomial for accuracy), two-sided and with a continuity "
        "correction"
    )
    terms: Sequence[Term] = _TERMS
    detail_terms: Sequence[Term] = _DETAIL_TERMS

    def withheld(self, place: str | None) -> list[str]:
        """The classes of which a site gave no counts, or for None no site did."""
        silent = set(self.scores.withheld) - self.scores.sites.keys()
        kept = [self.result.data[site].withheld for site in self.sites if place in (site, None) and site not in silent]
        return [name for index, name in enumerate(self.result.classes) if all(index in each for each in kept)]

    def is_withheld(self, metric: str, place: str | None) -> bool:
        return len(self.withheld(place)) >= (1 if metric == "auc" else len(self.result.classes))

    def withheld_patients(self, site: str) -> str:
        return f"its patients with {wording.quoted(self.withheld(site))}"

    def omission(self, site: str) -> str:
        return (
            f"This hospital withheld its counts of {wording.quoted(self.withheld(site))}, so that no class of few "
            "patients can be told from the rest."
        )

    def card(self, verdict: Card, metrics: ClassMetrics) -> Card:
        site, said = verdict.site, [*verdict.sentences]
        support = dict(zip(self.result.classes, (each.support for each in metrics.patients.classes), strict=True))
        if self.withheld(site):
            said += [self.omission(site), "These figures are of the other patients only."]
        elif absent := [f"“{name}”" for name, count in support.items() if not count]:
            said.append(f"No test patient here has the class {wording.listed(absent)}.")
        if (fewest := min(filter(None, support.values()))) < _FEW_PATIENTS:
            said.append(f"One class has only {wording.counted(fewest, 'test patient')}, so the figures are rough.")
        said += _coarse("stored", [metrics.patients])

        findings = cast("ClassAssessment", self.assessment).findings[site]
        shown = [each for each in findings if each.name not in self.withheld(site)]
        figures, table = [], None
        if len(shown) == 1:
            found, missed, flagged = _counts(shown[0])
            figures = [(found, f"with {shown[0].name} found"), (missed, "missed"), (flagged, "falsely flagged")]
        elif len(shown) <= _MOST_CLASSES:
            rows = [[each.name, *_counts(each)] for each in shown]
            table = Table(f"Test patients at {site}", ["Class", "Found", "Missed", "Falsely flagged"], rows)
        else:
            said.insert(0, f"It {self.assessment.site_lines[site]}.")
        return replace(verdict, sentences=said, figures=figures, table=table)

    def introduction(self) -> list[str]:
        counting = (
            "A patient’s images are averaged first, and a patient with two labels counts once for each. "
            "A dash is a figure that is undefined, as when a class has no test patient."
        )
        own = (
            "Each hospital’s own model was calibrated on its own validation patients, or on all hospitals’ where it "
            "sent counts of fewer than two classes; result.json has the figures."
        )
        rule = own if self.own_models and self.stored.site_calibrations else self.decision_rule()
        return [rule, counting] if self.details else [rule]

    def decision_rule(self) -> str:
        """How the stored model gets from its scores to a class."""
        calibration = self.stored.calibration
        if not isinstance(calibration, ClassCalibration) or not calibration.curves:
            return "The model’s probabilities were not calibrated, and it predicts the most probable class."
        patients = wording.counted(calibration.patients, "validation patient")
        return f"The model’s probabilities were calibrated on {patients}. {_rule(calibration, self.result.classes)}"

    def decision_figures(self, metrics: ClassMetrics) -> dict[str, str]:
        figures, intervals = metrics.patients, metrics.intervals
        return {
            "Patients": f"{figures.count:,}",
            "Balanced accuracy": ranged(figures.balanced_accuracy, intervals.balanced_accuracy),
            "Accuracy": ranged(figures.accuracy, intervals.accuracy),
            "Macro F1": ranged(figures.macro.f1, intervals.macro_f1),
            "Weighted F1": ranged(figures.weighted.f1, intervals.weighted_f1),
            "Cohen’s κ": ranged(figures.kappa, intervals.kappa),
        }

    def tables(self) -> Iterator[Table]:
        normal, decisions, ranking = normal_class(self.result.classes), [], []
        for site, each in self.details.items():
            figures, place = each.patients, {"Tested at": wording.place(site)}
            decisions.append(place | self.decision_figures(each))
            ranking.append(
                place
                | {"AUC": ranged(figures.auc, each.intervals.auc)}
                | (_at_specificity(figures.classes[0 if normal == 1 else 1]) if len(figures.classes) == 2 else {})
                | {"Brier score": number(figures.brier)}
            )
        yield from_records("Its decisions, per patient", decisions, "Brackets hold 95% intervals.")
        yield from_records("Its ranking and probabilities, per patient", ranking)
        if normal is not None and len(self.result.classes) > 2:
            yield from _any_disease(self, normal)
        yield _classes(self)
        yield _images(self)

    def figures(self) -> dict[str, list[Figure]]:
        results = [charts.confusions(self), *charts.curves(self), charts.reliability_plot(self)]
        return {"answer": [charts.overview(self)], "results": results}

    def study_figures(self) -> Iterator[Figure]:
        return charts.method_curves(self)

    def data_figures(self) -> Iterator[Figure]:
        yield charts.class_counts(self)

    def data_columns(self, summary: DataSummary) -> list[tuple[str, str]]:
        counts = zip(self.result.classes, summary.class_images, strict=True)
        return [(f"“{name}”", wording.WITHHELD if count is None else f"{count:,}") for name, count in counts]

    def drift(self, judgement: Judgement) -> Iterator[Table]:
        now, then = judgement.version.data, judgement.earlier_data
        rows = [
            [site, *cells]
            for site in now
            if site in then
            for cells in zip(self.result.classes, _shares(then[site]), _shares(now[site]), strict=True)
        ]
        title, head = "Each class’s share of the images", ["Site", "Class", f"Version {judgement.earlier}", "Now"]
        yield Table(title, head, rows[:_MOST_ROWS], labels=2, folded=len(rows) > 12, names=2)

    def method_notes(self) -> tuple[str, str]:
        if len(self.result.classes) == 2:
            auc, joint = f"takes “{self.result.classes[1]}” as positive", ""
        else:
            auc = "is the unweighted mean of each class against the rest"
            joint = ", with the classes’ errors taken to move together, which can only widen it"
        return (
            "Sites reported only confusion matrices and 256-bin score histograms, from which every figure here was "
            f"computed. The AUC {auc}. The Brier score and the reliability plot take each probability from the middle "
            "of its bin.",
            "Wilson’s for proportions, Newcombe’s for balanced accuracy, DeLong’s on the logit scale for the "
            f"AUC{joint}, and percentiles of 2,000 resamples of each site’s confusion matrix for F1 and κ.",
        )

    def remarks(self, gain: Comparison, site: str) -> list[str]:
        if self.withheld(site):
            return [f"{self.omission(site)} Accuracy on the other patients is compared."]
        if gain.metric != "auc":
            return ["Accuracy is compared because the test patients here lack a class, so there is no AUC."]
        said = []
        for whose, method in (("hospital’s own", gain.baseline), ("federated", gain.subject)):
            folds = [each for fold, each in self.by_fold(method, site).items() if fold in gain.folds]
            said += _coarse(whose, [each.patients if gain.unit == "patient" else each for each in folds])
        return said

    def shade(self, value: float) -> float:
        return 2 * value - 1


def _coarse(whose: str, folds: Sequence[Figures]) -> list[str]:
    bound = wording.mean([each.auc_bound for each in folds]) or 0.0
    if bound < _COARSE_BOUND:
        return []
    return [f"The {whose} model’s scores lie so close together that its AUC may be off by {bound:.2f}."]


def _counts(each: Findings) -> tuple[str, str, str]:
    return (
        f"{each.found:,} of {each.patients:,}",
        f"{each.missed:,}",
        f"{each.falsely_flagged:,} of {each.others:,}",
    )


def _rule(calibration: ClassCalibration, classes: list[str]) -> str:
    alike = "so that a rare class counts as much as a common one"
    if (threshold := calibration.threshold) is None:
        return f"It predicts the class whose probability is the largest multiple of how common that class is, {alike}."
    healthy = calibration.healthy
    of = f"“{classes[1 - healthy]}”" if len(classes) == 2 else f"any class but “{classes[healthy]}”"
    aim = f"to reach {calibration.operating_point} on their images" if calibration.operating_point else alike
    return f"It flags a patient whose probability of {of} is at least {threshold:.3g}. This threshold was set {aim}."


def _shares(data: DataSummary) -> list[str]:
    return [
        wording.WITHHELD if count is None else wording.percent(count / (data.images or 1))
        for count in data.class_images
    ]


def _any_disease(view: ClassReport, index: int) -> Iterator[Table]:
    normal, records = view.result.classes[index], []
    for site, each in view.details.items():
        if normal not in view.withheld(site):
            _, figures, intervals = any_disease(each.counts, index)
            records.append({"Tested at": wording.place(site)} | _rates(figures, intervals))
    note = f"Patients are those who are not “{normal}”. One counts as found even if the model names another disease."
    if records:
        yield from_records(f"Any disease against “{normal}”, per patient", records, note)


def _classes(view: ClassReport) -> Table:
    shown = list(view.details.items())
    note = "Each class against the rest."
    if len(shown) * len(view.result.classes) > _MOST_ROWS:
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


def _images(view: ClassReport) -> Table:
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


REPORT = ClassReport
