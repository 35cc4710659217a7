"""`result.json`."""

from typing import Annotated, Final, Literal, Self

from pydantic import AfterValidator, model_validator

from fedwright.api.base import Document
from fedwright.api.images import DataSummary
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.privacy import Spent
from fedwright.results.intervals import Interval
from fedwright.results.lineage import Judgement, Lineage
from fedwright.tasks.interface.scoring import Calibration, Scores, Validation

Arm = Literal["federated", "local", "centralized"]
Question = Literal["gain", "sacrifice", "strategy", "model"]
Verdict = Literal["higher", "lower", "noise"]

FORMAT: Final = 2
"""Format 1 is read too, and becomes this one. Its tallies, validations and metrics do not name their task kind."""

RESULT_FILE = "result.json"
MODEL_FILE = "model.safetensors"
REPORT_FILE = "report.html"
SKIPPED_FILE = "skipped.json"
"""Stands in for all results of a retraining run that had nothing new to train on."""

PRIMARY = "primary"
LEVEL = 0.05


class RoundResult(Document):
    round: int
    seconds: float
    """From dispatch to aggregation, without evaluation."""
    wall_seconds: float
    """The whole round: training, evaluation and the checkpoint."""
    train_seconds: dict[str, float]
    """Each site's time in its local epochs."""
    evaluate_seconds: dict[str, float]
    bytes_sent: int | None
    """From the server to all sites, or None on a Flower runtime that does not count them."""
    bytes_received: int | None
    train_loss: float
    validation: Validation
    missed: list[str] = []
    """The sites that this round went without, under a quorum."""


class Trial(Document):
    """One setting of a search, judged on validation data only."""

    values: dict[str, float]
    """The searched fields, such as `training.optimizer.learningRate`."""
    validation: Validation
    """At the trial's best round."""
    chosen: bool


class RunResult(Document):
    """One arm, model, strategy and fold. Under a search, it is the trial that validation chose for this fold."""

    arm: Arm
    site: str | None
    model: str
    strategy: str | None
    """None for the local and centralised arms. Strategies that a study lists twice carry their settings here."""
    head: str
    fold: int
    settings: dict[str, object]
    """The run's settings with every default filled in."""
    rounds: list[RoundResult]
    best_round: int
    selected_by: str
    """The metric that chose `best_round`, or `loss`."""
    personal: bool
    """Whether each site was tested with a private part of its own."""
    calibration: Calibration | None = None
    """Of the global model, or of a baseline. None if its kind has none, and in a result of release 0.1."""
    site_calibrations: dict[str, Calibration] = {}
    """Of the sites' own models, if `personal`."""
    test: Scores
    """Per test site. A local baseline has other sites than its own only if its site shares it."""
    global_test: Scores | None = None
    """The global model alone, for a personalised strategy whose global model is complete."""
    newcomer_test: Scores | None = None
    """For a strategy whose global model is incomplete: each site, left out of training, with a private part fitted
    afterwards."""
    trials: list[Trial] = []
    stored: bool = False
    """Whether this run's model is `model.safetensors`."""

    @property
    def best_validation(self) -> Validation:
        return next(each.validation for each in self.rounds if each.round == self.best_round)


class Method(Document):
    """What a run is, apart from its fold."""

    arm: Arm
    site: str | None = None
    model: str
    strategy: str | None = None


class Normality(Document):
    """Shapiro–Wilk's test of the differences."""

    w: float
    p: float


class Significance(Document):
    """A two-sided test that the true difference is 0."""

    statistic: float
    p: float
    interval: Interval
    """The 95% interval of the difference, not widened for other comparisons."""


class Comparison(Document):
    """`subject` minus `baseline`, on the same test patients."""

    kind: Question
    """`gain` is federated minus local and `sacrifice` centralised minus federated. `strategy` and `model` set each
    against the first one listed."""
    subject: Method
    baseline: Method
    site: str | None
    """Whose test data. None is all sites' together."""
    metric: str
    unit: Literal["image", "patient"]
    """What the metric counts. It is `patient` where the test rests on the number of patients."""
    folds: list[int]
    """Those in which the metric is defined."""
    differences: list[float]
    subject_mean: float
    baseline_mean: float
    difference: float
    shapiro_wilk: Normality | None
    paired_t: Significance | None
    nadeau_bengio: Significance | None
    patient_test: Significance | None
    """Against the luck of which patients were tested. It decides where folds cannot: on one split, over repeats, and
    when every fold gives the same difference."""
    family: str
    """The comparisons that were adjusted together. `primary` is each site's gain with the first model and strategy."""
    p_holm: float | None = None
    """The deciding test's p, adjusted within the family."""
    verdict: Verdict = "noise"
    """`higher` or `lower` if `p_holm` is below 0.05."""

    @property
    def deciding(self) -> Significance | None:
        return self.patient_test if self.unit == "patient" else self.nadeau_bengio


class Environment(Document):
    """Where a site trained."""

    device: str
    precision: str
    versions: dict[str, str]


class Result(Document):
    format: Annotated[Literal[1, 2], AfterValidator(lambda read: FORMAT)] = FORMAT
    name: str
    uid: str
    finished: str
    """ISO 8601, in UTC."""
    classes: list[str]
    """The names of the model's outputs."""
    synthetic: bool
    """Whether any site trained on generated scans."""
    spec: ExperimentSpec
    data: dict[str, DataSummary]
    environments: dict[str, Environment]
    privacy: dict[str, Spent] = {}
    """What differential privacy cost at each site."""
    shared_patients: dict[str, int] | None = None
    """By site, the patients left out there because another site has their images. None if no sites were compared."""
    lineage: Lineage | None = None
    promotion: Judgement | None = None
    warnings: list[str]
    resampling: Literal["split", "folds", "repeats"]
    """What `fold` counts: nothing (one kept split), cross-validation folds, or repeats with new training seeds on
    the kept split."""
    runs: list[RunResult]
    """In the order of the spec: the first federated run has the first model and the first strategy."""
    comparisons: list[Comparison]
    files: dict[str, str]
    """The SHA-256 of each other result file."""

    @property
    def stored(self) -> RunResult:
        return next(run for run in self.runs if run.stored)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not any(run.arm == "federated" for run in self.runs):
            raise ValueError("there is no federated run")
        if any(not set(run.test.tested) <= self.data.keys() for run in self.runs):
            raise ValueError("a run was tested at a site that is not in `data`")
        tested = [each for run in self.runs for each in (run.test.pooled, *run.test.sites.values()) if each]
        if any(metrics.counts.outputs != len(self.classes) for metrics in tested):
            raise ValueError("a run was tested on other classes than `classes`")
        return self
