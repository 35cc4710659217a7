"""Numbers for each image, from a table with a column for each target."""

import math
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveInt

from fedwright.api.images import DataSummary, Details
from fedwright.api.resources.sites import Data
from fedwright.api.resources.task import Head, Task
from fedwright.common.text import some
from fedwright.data.across_sites import figures, outliers, sampling_error, site_names
from fedwright.data.readers.geometry import Geometry
from fedwright.data.synthetic import Scan
from fedwright.data.tables.columns import Table, TargetColumns, name_key
from fedwright.tasks.interface.targets import Arrays, Target, Targets
from fedwright.tasks.regression.numbers import read_numbers
from fedwright.tasks.regression.spec import SPEC

_MOST_STRATA, _PATIENTS_PER_STRATUM = 10, 10
_LEAST_PATIENTS = 3
"""The mean and variance of fewer give their values away."""


class Moments(Details):
    """Of each target, over a site's training images."""

    kind: str = "regression"
    images: PositiveInt
    mean: list[float]
    variance: list[NonNegativeFloat]


class ValueTargets(Targets):
    """A target's value is a tuple in the order of `task.targets`, and the array of them is `values`."""

    grades = 7

    def __init__(self, task: Task, data: Data | None = None, field: str = "data") -> None:
        super().__init__(task, data, field)
        self.names = SPEC.outputs(task)
        self.table_columns = TargetColumns(self.names, self._places)

    def _places(self, table: Table) -> dict[str, int]:
        if self.data.columns.label and len(self.names) == 1:
            return {"target 0": table.places["label"]}
        header, places = table.sheet.header, {}
        for index, name in enumerate(self.names):
            found = [place for place, own in enumerate(header) if own == name]
            found = found or [place for place, own in enumerate(header) if own and name_key(own) == name_key(name)]
            if len(found) != 1:
                count = "several columns are" if found else "no column is"
                other = f", or name the right one in {self.field}.columns.label" if len(self.names) == 1 else ""
                problem = f"task.targets has {name!r}, but {count} named so; it has {table.sheet.names()}"
                raise table.sheet.error(f"{problem}. Rename a column{other}.")
            places[f"target {index}"] = found[0]
        return places

    def of_table(self, table: Table, root: Path, notes: list[str]) -> dict[int, Target]:
        rows = list(zip(*(read_numbers(table, f"target {index}") for index in range(len(self.names))), strict=True))
        if blank := [number for number, values in zip(table.sheet.rows, rows, strict=True) if None in values]:
            notes.append(f"Left out, because a target is blank, {len(blank):,} of {len(rows):,} rows: {some(blank)}")
        return {row: Target(values) for row, values in enumerate(rows) if None not in values}

    def advice_if_none(self) -> str:
        return f"Fill in {' and '.join(self.names)} in {self.field}.table."

    def of_scan(self, scan: Scan) -> Target:
        """Each target rises with the size of the drusen, on a scale of its own."""
        draws = random.Random(f"{scan.site}/{scan.patient}")
        values = ((40 + 7 * scan.label + draws.uniform(-3, 3)) / (index + 1) for index in range(len(self.names)))
        return Target(tuple(round(value, 1) for value in values))

    def head(self, annotated: bool) -> Head:
        return "values"

    def arrays(self, targets: Sequence[Target], geometries: Sequence[Geometry]) -> Arrays:
        return {"values": np.array([target.value for target in targets], np.float32)}

    def strata(self, targets: Sequence[Target], patients: NDArray[np.int64]) -> NDArray[np.int64]:
        """Quantiles of the patients' means of the first target. They go by rank, so ties leave none too small."""
        means = np.bincount(patients, [target.value[0] for target in targets]) / np.bincount(patients)
        ranks = means.argsort(kind="stable").argsort()
        count = min(_MOST_STRATA, max(1, len(ranks) // _PATIENTS_PER_STRATUM))
        return (ranks * count // len(ranks))[patients]

    def details(self, training: Arrays, patients: int) -> Moments | None:
        if patients < _LEAST_PATIENTS:
            return None
        values = training["values"].astype(np.float64)
        return Moments(images=len(values), mean=values.mean(0).tolist(), variance=values.var(0).tolist())

    def describe(self, summary: DataSummary) -> list[str]:
        return [
            f"{name} in training: mean {mean:.4g}, standard deviation {deviation:.3g}"
            for name, (mean, deviation) in self._spread(summary).items()
        ]

    def groups(self, arrays: Arrays) -> dict[str, NDArray[np.int64]]:
        """The first target's quartiles, each in ascending order, so that the extremes are shown."""
        values = arrays["values"][:, 0]
        groups: dict[str, NDArray[np.int64]] = {}
        for part in np.array_split(values.argsort(kind="stable"), min(4, len(values))):
            title = f"{self.names[0]} {values[part[0]]:g} to {values[part[-1]]:g}"
            groups[title] = np.concatenate([groups.get(title, part[:0]), part])
        return groups

    def warnings(self, summaries: Mapping[str, DataSummary]) -> list[str]:
        spread = {site: each for site, summary in summaries.items() if (each := self._spread(summary))}
        constant = [
            f"Site {site} has the same {name}, {mean:.4g}, for every training image. Check the column."
            for site, targets in spread.items()
            for name, (mean, deviation) in targets.items()
            if not deviation
        ]
        return constant + [
            warning
            for name in self.names
            for warning in _far_means(name, {site: each[name] for site, each in spread.items()}, summaries)
        ]

    def _spread(self, summary: DataSummary) -> dict[str, tuple[float, float]]:
        """Each target's mean and standard deviation, if the summary has them."""
        moments = summary.details
        if not (isinstance(moments, Moments) and len(moments.mean) == len(moments.variance) == len(self.names)):
            return {}
        return dict(zip(self.names, zip(moments.mean, map(math.sqrt, moments.variance), strict=True), strict=True))


def _far_means(name: str, spread: Mapping[str, tuple[float, float]], summaries: Mapping[str, DataSummary]) -> list[str]:
    """Sites whose mean is over a standard deviation from most others', as when they use another unit."""

    def differ(one: str, other: str) -> bool:
        deviation = math.hypot(spread[one][1], spread[other][1]) / math.sqrt(2)
        return abs(spread[one][0] - spread[other][0]) > deviation * max(1, sampling_error(summaries, one, other))

    shown, warnings = {site: f"{mean:.4g} ± {deviation:.3g}" for site, (mean, deviation) in spread.items()}, []
    for site, far in outliers(spread, differ)[-1 if len(spread) == 2 else 0 :]:  # of two, naming one is enough
        nearest_first = sorted(far, key=lambda other: abs(spread[other][0] - spread[site][0]))
        warnings.append(
            f"Site {site}'s {name} is far from that of {site_names(far)}: {shown[site]}, against "
            f"{figures({other: shown[other] for other in nearest_first})}. Check the units; if they are right, judge "
            "the model per site, since it can gain by recognising the site."
        )
    return warnings


TARGETS = ValueTargets
