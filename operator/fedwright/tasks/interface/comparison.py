"""What the promotion gate, a study's comparisons and `metrics.csv` ask of a kind. It is `kind.scoring.comparison`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from pydantic.alias_generators import to_snake

if TYPE_CHECKING:
    from fedwright.results.lineage import GateFigures, SiteTest

Unit = Literal["image", "patient"]
Row = dict[str, object]
_Tally = TypeVar("_Tally")
_Metrics = TypeVar("_Metrics")


class Comparer(Generic[_Tally, _Metrics]):
    """A kind's metrics have a field `patients`, with their `count` and the same figures per patient."""

    outputs_name: str
    """What the kind calls a model's outputs, as in "its classes are"."""
    site_lacks: str
    """Why a site's figure can be undefined, as in "site north lacks a class"."""
    undefined_since: str
    """The same, as in "since a class has no test patient"."""
    study_metrics: tuple[str, ...]
    """The figures that a study tests. The first that is defined in enough folds answers each site's own question."""
    columns: Sequence[str]
    """Those of `metrics.csv` that follow `unit`. `scans` and `withheld` come last, unless they are listed."""

    def gate_figures(self, metrics: _Metrics, outputs: Sequence[str]) -> GateFigures:
        """Each of the kind's metrics at one site. The margin also holds for a figure named `<metric>/<output>`."""
        raise NotImplementedError

    def patients(self, metrics: Any) -> int:
        return int(metrics.patients.count)

    def loss_may_rise(self, new: float, current: float, images: int, margin: float) -> float:
        """By how much, at a site that withholds counts: the margin, and the noise of so few images."""
        raise NotImplementedError

    def loss_beats_chance(self, tallies: Sequence[_Tally]) -> bool | None:
        """Whether the losses show that a model has learnt, where sites withhold all else. None if they never can."""
        return None

    def fault_was_accepted(self, tally: _Tally, then: SiteTest) -> bool:
        """Whether the current version had the same fault at this site, so that it holds back no new one."""
        return False

    def broken_targets(self, now: SiteTest, then: SiteTest | None, *, current_fails: bool) -> str | None:
        """A sign that a site's test targets are wrong, so that a model that learnt them would win the comparison."""
        return None

    def study_figure(self, metrics: Any, name: str, unit: Unit) -> float:
        """It is asked only for a figure that is defined."""
        return float(getattr(metrics if unit == "image" else metrics.patients, to_snake(name)))

    def same_patients(self, one: _Metrics, other: _Metrics) -> bool:
        """False if a site missed one of the two tests."""
        raise NotImplementedError

    def patient_noise(self, one: _Metrics, other: _Metrics, name: str) -> tuple[float, float]:
        """The variance that the choice of test patients gives a figure's difference, and the figure's smallest step."""
        raise NotImplementedError

    def rows(self, metrics: _Metrics, outputs: list[str], withheld: set[int]) -> Iterator[Row]:
        """A site's rows of `metrics.csv`, each with its `unit`. `withheld` are columns of `DataSummary.splits`."""
        raise NotImplementedError


AnyComparer = Comparer[Any, Any]


def interval_ends(intervals: object) -> Row:
    """The cells `<figure>_low` and `<figure>_high`, for each interval among the fields of `intervals`."""
    return {
        f"{name}_{end}": value
        for name, interval in vars(intervals).items()
        if isinstance(interval, tuple)
        for end, value in zip(("low", "high"), interval, strict=True)
    }
