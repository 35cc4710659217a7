"""What a server tells its launcher. An operator may be newer than the server."""

from typing import Literal, Self

from fedwright.api.base import Stored
from fedwright.api.resources.model_summary import ModelSummary
from fedwright.api.resources.promotion import Verdict
from fedwright.common.errors import EXIT_BAD_INPUT, FedwrightError

Phase = Literal["Waiting", "Training", "Testing", "Storing", "Succeeded", "Failed"]


class Figure(Stored):
    """A pooled validation figure of one round."""

    metric: str
    """One of the task kind's metrics, or `loss`."""
    value: float
    round: int


class Failure(Stored):
    reason: str
    """A fixed CamelCase word: a `SiteCode`, or the `reason` of the server's own error."""
    message: str
    site: str | None = None
    bad_input: bool = False

    @classmethod
    def of(cls, error: FedwrightError) -> Self:
        bad_input = error.exit_status == EXIT_BAD_INPUT
        return cls(reason=error.reason, message=str(error), site=error.site, bad_input=bad_input)


class Progress(Stored):
    phase: Phase = "Waiting"
    round: int = 0
    """Rounds that are finished and checkpointed."""
    rounds: int = 0
    run: int = 0
    """The run under way, from 1. A study has several."""
    runs: int = 0
    title: str = ""
    """The model, strategy and fold of the run under way."""
    seconds_left: int | None = None
    connected: list[str] = []
    """The sites that have a stream open now."""
    failed: dict[str, str] = {}
    """The sites that could not describe their data, each with its fixed code."""
    latest: Figure | None = None
    best: Figure | None = None
    model: ModelSummary | None = None
    """Set in the phase Succeeded, unless the run was skipped."""
    promotion: Verdict | None = None
    """Set in the phase Succeeded, if the spec has a gate."""
    warnings: list[str] = []
    failure: Failure | None = None
    """Set in the phase Failed, which is final."""
