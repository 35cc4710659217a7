"""`result.json`, format 1."""

from typing import Literal

from fedwright.api.base import Document
from fedwright.api.experiment import ExperimentSpec
from fedwright.api.images import DataSummary
from fedwright.api.task import Head
from fedwright.results.metrics import Scores


class Validation(Document):
    """One round's figures on the validation images."""

    loss: float
    accuracy: float
    auc: float | None
    sites: dict[str, float | None]
    """Each site's AUC."""
    angle_error: float | None = None
    """A landmark model's root mean square error of the ANB angle, in degrees."""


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

    arm: Literal["federated", "local", "centralized"]
    site: str | None
    model: str
    strategy: str | None
    """None for the local and centralised arms. Strategies that a study lists twice carry their settings here."""
    head: Head
    fold: int
    settings: dict[str, object]
    """The run's settings with every default filled in."""
    rounds: list[RoundResult]
    best_round: int
    selected_by: Literal["auc", "loss"]
    personal: bool
    """Whether each site was tested with a private part of its own."""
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


class Environment(Document):
    """Where a site trained."""

    device: str
    precision: str
    versions: dict[str, str]


class Result(Document):
    format: Literal[1] = 1
    name: str
    uid: str
    finished: str
    """ISO 8601, in UTC."""
    classes: list[str]
    synthetic: bool
    """Whether any site trained on generated scans."""
    spec: ExperimentSpec
    data: dict[str, DataSummary]
    environments: dict[str, Environment]
    warnings: list[str]
    resampling: Literal["split", "folds", "repeats"]
    """What `fold` counts: nothing (one kept split), cross-validation folds, or repeats with new training seeds on
    the kept split."""
    runs: list[RunResult]
    comparisons: list[object]
    files: dict[str, str]
    """The SHA-256 of each other result file."""
