"""What is known of a site's images before any is decoded."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fedwright.api.resources.sites import Data
from fedwright.api.resources.task import AnbStandard, Task
from fedwright.common.errors import SiteCode, SiteError

if TYPE_CHECKING:
    from fedwright.data.opt_out.id_list import OptOutList


@dataclass(frozen=True, slots=True)
class Entry:
    """One labelled file."""

    name: str
    """Its path below the data folder."""
    label: int
    patient: str | None = None
    split: int | None = None
    """The index in `SPLITS` that the table gives it."""
    landmarks: NDArray[np.float64] | None = None
    """S, N, A and B as the table gives them, [4, 2]. S is NaN where the table has none."""


@dataclass(frozen=True)
class Listing:
    """A site's labelled files, sorted by name. Synthetic data has no root and no entries."""

    data: Data
    task: Task
    field: str
    root: Path | None
    entries: list[Entry]
    has_landmarks: bool = False
    notes: tuple[str, ...] = ()
    opt_out: "OptOutList | None" = None
    """Its patients are still among the entries, since some are known only once their files are read."""

    @property
    def standard(self) -> AnbStandard | None:
        return self.data.anb_standard or self.task.anb_standard


def patient_key(text: str) -> str | None:
    """One spelling per patient. Spreadsheets drop leading zeros, and to take one patient for two would leak."""
    key = unicodedata.normalize("NFC", text).strip().casefold()
    return (key.lstrip("0") or "0") if key.isdecimal() else key or None


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def patients_unknown(names: list[str], data: Data, field: str) -> SiteError:
    if data.patient_pattern:
        problem = f"{field}.patientPattern ('{data.patient_pattern}') finds no patient in {some(names)}. Correct it."
    else:
        problem = (
            f"{field}: nothing names the patient of {some(names, 3)}, and guessing would put one patient in both "
            f"training and test. Set {field}.patientPattern, fill in a table's patient column, or, if no two images "
            f"show the same patient, set {field}.oneImagePerPatient: true."
        )
    return SiteError(SiteCode.PATIENTS_UNKNOWN, problem)
