"""The patients whom a site of a local run leaves to another site that has them too."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fedwright.api.base import Document
from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.files import write_atomically
from fedwright.common.text import some
from fedwright.data.listing import Listing
from fedwright.data.splits.assign import Sample
from fedwright.data.splits.assignments import locked

FILE_NAME = "elsewhere.json"


class _Elsewhere(Document):
    format: Literal[1] = 1
    patients: dict[str, str]


def read_elsewhere(state: Path) -> dict[str, str]:
    """Each such patient's id here, and the site that uses them."""
    try:
        return _Elsewhere.model_validate_json((state / FILE_NAME).read_bytes()).patients
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValidationError:
        problem = f"{state / FILE_NAME} is damaged, or was written by a newer release. Delete it, or upgrade."
        raise SiteError(SiteCode.STATE_LOST, problem) from None


def write_elsewhere(state: Path, patients: dict[str, str]) -> None:
    if patients != read_elsewhere(state):
        with locked(state):
            write_atomically(state / FILE_NAME, _Elsewhere(patients=patients).model_dump_json().encode())


def used_here(samples: list[Sample], state: Path, listing: Listing, notes: list[str]) -> list[Sample]:
    elsewhere = read_elsewhere(state)
    if gone := sorted(elsewhere.keys() & {sample.patient for sample in samples}):
        places = some(f"{patient} (at {elsewhere[patient]})" for patient in gone)
        notes.append(f"Patients left out, because another site has their pictures too and uses them: {places}")
    if not (staying := [sample for sample in samples if sample.patient not in elsewhere]):
        raise SiteError(
            SiteCode.SPLIT_INVALID,
            f"{listing.field}: no patient is left, because other sites have the same images, or have trained on them. "
            "Give each site its own data.path.",
        )
    return staying
