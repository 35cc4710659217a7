"""A class for each image, and how the sites' classes compare."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import DataSummary
from fedwright.api.resources.sites import Data
from fedwright.api.resources.task import Head, Task
from fedwright.common.errors import InputError, SiteCode, SiteError
from fedwright.data.across_sites import figures, outliers, sampling_error, shares, site_names
from fedwright.data.readers.geometry import Geometry
from fedwright.data.synthetic import Scan
from fedwright.data.tables.columns import Table
from fedwright.tasks.classification.labels import LANDMARK_COLUMNS, Labels
from fedwright.tasks.classification.spec import ClassificationTask
from fedwright.tasks.interface.targets import Arrays, Target, Targets

FAR_SHARE = 0.25
"""The least difference in a class's share of the images that is worth a warning."""


class ClassTargets(Targets):
    """A target's value is its index in `task.classes`, and the array of them is `label`."""

    table_columns = LANDMARK_COLUMNS
    of_one_stratum = " of one class"

    def __init__(self, task: Task, data: Data | None = None, field: str = "data") -> None:
        super().__init__(task, data, field)
        self.counted = ClassificationTask.of(task).classes
        self.grades = len(self.counted)

    def of_table(self, table: Table, root: Path, notes: list[str]) -> dict[int, Target]:
        return {row: Target(label) for row, label in Labels(self.data, self.task, self.field).of_table(table).items()}

    def of_folders(self, names: list[str]) -> dict[str, Target]:
        labels = Labels(self.data, self.task, self.field).indices(names)
        return {name: Target(label) for name, label in labels.items() if label is not None}

    def of_scan(self, scan: Scan) -> Target:
        return Target(scan.label)

    def advice_if_none(self) -> str:
        return (
            f"Put the images in one folder per class ({', '.join(self.counted)}), or name a label table in "
            f"{self.field}.table, and check {self.field}.ignoreLabels."
        )

    def all_conflict(self, column: int, root: Path | None) -> SiteError:
        return SiteError(
            SiteCode.EMPTY_CLASS,
            f"{self.field}: every image of the class {self.counted[column]} in {root} is also filed under another "
            "class. Give each picture one label. Pictures that decode to blank count as one.",
        )

    def head(self, annotated: bool) -> Head:
        return "class"

    def arrays(self, targets: Sequence[Target], geometries: Sequence[Geometry]) -> Arrays:
        return {"label": np.array([target.value for target in targets], np.int64)}

    def strata(self, targets: Sequence[Target], patients: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.array([target.value for target in targets], np.int64)

    def column(self, target: Target) -> int:
        return int(target.value)

    def to_withhold(self, patients: NDArray[np.int64], least: int) -> list[int]:
        """A class that the site lacks is not small."""
        present, enough = patients.any(axis=0), (patients >= least).all(axis=0)
        given = np.flatnonzero(enough).tolist()
        if (present & ~enough).any():
            # The splits' sizes are known, so a large class must go too. To take the smallest would bound the others.
            given = given[:-1]
        elif len(given) > 1:
            return []
        if len(given) < 2:  # a class alone has no negatives
            given = []
        return [index for index in range(patients.shape[1]) if index not in given]

    def groups(self, arrays: Arrays) -> dict[str, NDArray[np.int64]]:
        return {name: np.flatnonzero(arrays["label"] == label) for label, name in enumerate(self.counted)}

    def require_trainable(self, summaries: Mapping[str, DataSummary], folded: bool) -> None:
        rows = [summary.class_images if folded else summary.splits["train"] for summary in summaries.values()]
        trained = np.array(rows, np.float64).sum(0)  # NaN for a withheld class, so that it does not pass for 0
        if missing := [name for name, count in zip(self.counted, trained, strict=True) if count == 0]:
            raise InputError(
                f"spec.task.classes: no site has a training image of {', '.join(map(repr, missing))}; add some, map a "
                "site's own label to it in data.labelMap, or remove it from task.classes",
                reason=SiteCode.EMPTY_CLASS.value,
            )

    def withheld_warning(self, site: str, withheld: list[int]) -> str:
        names = ", ".join(self.counted[index] for index in withheld)
        what = "all its counts" if len(withheld) == len(self.counted) else f"its counts of {names}"
        return (
            f"Site {site} withholds {what}, because a class has fewer patients in a split than its data.minCount. "
            "These patients are trained on and help to choose the round, but no test figure counts them."
        )

    def warnings(self, summaries: Mapping[str, DataSummary]) -> list[str]:
        return [*_lacking(summaries, self.counted), *_mix_warnings(summaries, self.counted)]


def _lacking(summaries: Mapping[str, DataSummary], classes: Sequence[str]) -> list[str]:
    """Classes that all sites lack, and then those that some do. Sites that lack the same ones share a warning."""
    lacks = {
        site: [name for name, count in zip(classes, summary.class_images, strict=True) if count == 0]
        for site, summary in summaries.items()
    }
    nowhere = [name for name in classes if all(name in names for names in lacks.values())]
    sites: dict[str, list[str]] = {}
    for site, names in lacks.items():
        if own := [name for name in names if name not in nowhere]:
            sites.setdefault(" or ".join(own), []).append(site)
    return [
        f"No image of the class {name} is at {' or '.join(summaries)}, so only another site can teach it."
        for name in nowhere
    ] + [
        (f"Site {where[0]} has" if len(where) == 1 else f"Sites {', '.join(where[:-1])} and {where[-1]} have")
        + f" no image of the class {names}. Check the labels and data.labelMap; if they are right, the test cannot "
        "show how the model does on such patients there."
        for names, where in sites.items()
    ]


def _mix_warnings(summaries: Mapping[str, DataSummary], classes: Sequence[str]) -> list[str]:
    """A site whose classes are more even than the others' is never the one to be blamed."""
    mix = {site: shares(np.array(each.class_images)) for site, each in summaries.items() if not each.withheld}
    skew = {site: round(float(each @ each), 9) for site, each in mix.items()}  # the chance that two images agree

    def differ(one: str, other: str) -> bool:
        return bool(np.abs(mix[one] - mix[other]).max() > max(FAR_SHARE, 0.5 * sampling_error(summaries, one, other)))

    def contrast(site: str, far: list[str], whose: str) -> str:
        index = int(np.abs([mix[other] - mix[site] for other in far]).min(axis=0).argmax())
        nearest_first = sorted(far, key=lambda other: abs(mix[other][index] - mix[site][index]))
        others = figures({other: f"{mix[other][index]:.0%}" for other in nearest_first})
        return f"{classes[index]} is {mix[site][index]:.0%} of {whose}, against {others}"

    found = outliers(mix, differ)
    advice = "if they are right, judge the model per site, since it can gain by recognising the site."
    skewed = [
        f"Site {site}'s class mix is far from that of {site_names(far)}: {contrast(site, far, 'its images')}. "
        f"Check its labels; {advice}"
        for site, far in found
        if any(skew[site] > skew[other] for other in far)
    ]
    return skewed or [
        f"The sites' class mixes are far from each other: {contrast(site, far, f'the images at {site}')}. "
        f"Check the labels; {advice}"
        for site, far in found[:1]
    ]


TARGETS = ClassTargets
