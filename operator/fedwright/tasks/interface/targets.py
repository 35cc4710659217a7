"""What a kind reads beside each image, and what a site and the server make of it. It imports no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import DataSummary, Details
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.sites import Data
from fedwright.api.resources.task import Head, Task
from fedwright.common.errors import SiteCode, SiteError
from fedwright.data.readers.geometry import Geometry
from fedwright.data.synthetic import Scan
from fedwright.data.tables.columns import Table, TargetColumns

Arrays = dict[str, NDArray[Any]]
"""Targets by name, with a row for each image."""


class Target(NamedTuple):
    """What is to be learnt of one image."""

    value: Any
    """Copies of a picture must agree on it. It is hashable, and its `str` enters the data's fingerprint."""
    annotation: NDArray[Any] | None = None
    """What lies on the image, such as points. A site's images all have one, or none has."""


class Targets:
    """A task's targets at the site whose `data` messages call `field`. Comparing sites needs only the task."""

    table_columns = TargetColumns()
    counted: Sequence[str] = ("images",)
    """The names of the columns in which `DataSummary.splits` counts images."""
    annotations = "annotations"
    """Their name in messages."""
    of_one_stratum = ""
    """Follows "three patients" in the advice to a site that is too small to split."""
    grades = 2
    """How many degrees of disease the synthetic scans show."""

    def __init__(self, task: Task, data: Data | None = None, field: str = "data") -> None:
        self.task, self.data, self.field = task, data or Data(), field

    # Reading

    def of_table(self, table: Table, root: Path, notes: list[str]) -> dict[int, Target]:
        """By the row's index, without the rows that are left out."""
        raise NotImplementedError

    def of_folders(self, names: list[str]) -> dict[str, Target]:
        """By the name of a folder in the data folder, without those that are left out."""
        raise SiteError(SiteCode.DATA_MISSING, f"{self.field}: this task needs a table. Name it in {self.field}.table.")

    def of_scan(self, scan: Scan) -> Target:
        raise NotImplementedError

    def advice_if_none(self) -> str:
        return f"Fill in the rows of {self.field}.table."

    def placed(self, target: Target, name: str, geometry: Geometry) -> Target:
        """A target with an annotation, once the image `name` is decoded and upright."""
        return target

    def all_conflict(self, column: int, root: Path | None) -> SiteError:
        """For when every image that counts in a column has a copy with another value."""
        problem = f"every image in {root} has a copy with another target. Pictures that decode to blank count as one."
        return SiteError(SiteCode.TABLE_INVALID, f"{self.field}: {problem}")

    def head(self, annotated: bool) -> Head:
        """The head that the site's data call for."""
        raise NotImplementedError

    # A site's data

    def arrays(self, targets: Sequence[Target], geometries: Sequence[Geometry]) -> Arrays:
        raise NotImplementedError

    def strata(self, targets: Sequence[Target], patients: NDArray[np.int64]) -> NDArray[np.int64]:
        """A number from 0 for each image. The splits get like shares of each."""
        raise NotImplementedError

    def column(self, target: Target) -> int:
        """Where an image counts, as an index in `counted`."""
        return 0

    def details(self, training: Arrays, patients: int) -> Details | None:
        """What else the summary says of the training images. It is not sent if any column is withheld."""
        return None

    def to_withhold(self, patients: NDArray[np.int64], least: int) -> list[int]:
        """The columns to withhold under `data.minCount`. `patients` counts them in a row for each split."""
        return [*range(patients.shape[1])] if (patients < least).any() else []

    # What `check` shows

    def describe(self, summary: DataSummary) -> list[str]:
        """Lines to follow the table of counts."""
        return []

    def groups(self, arrays: Arrays) -> dict[str, NDArray[np.int64]]:
        """The rows of the contact sheet: a title, and the images to choose from."""
        raise NotImplementedError

    def points(self, arrays: Arrays) -> NDArray[np.float32] | None:
        """What the contact sheet marks: [N, points, 2], from -1 to 1."""
        return None

    # Across sites

    def agreed_head(self, heads: Mapping[str, Head]) -> Head:
        """The one head that all sites' data call for."""
        return next(iter(heads.values()))

    def spec_warnings(self, spec: ExperimentSpec) -> list[str]:
        """About sites that are told to read their targets differently."""
        return []

    def require_trainable(self, summaries: Mapping[str, DataSummary], folded: bool) -> None:
        """Given every site's summary. With folds, every split is trained on in turn."""

    def withheld_warning(self, site: str, withheld: list[int]) -> str:
        return (
            f"Site {site} withholds its figures, because a split has fewer patients than its data.minCount. These "
            "patients are trained on and help to choose the round, but no test figure counts them."
        )

    def warnings(self, summaries: Mapping[str, DataSummary]) -> list[str]:
        """About sites whose targets are far from the others'."""
        return []
