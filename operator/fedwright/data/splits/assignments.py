"""A data set's folder on the state volume."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fedwright.api.base import Document
from fedwright.api.images import Split
from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.files import write_atomically

SPLITS_FILE = "splits.json"


class Assignments(Document):
    """Every split ever given. Patients who leave the data stay here, in case they return."""

    format: Literal[1] = 1
    patients: dict[str, Split] = {}
    pictures: dict[str, Split] = {}
    """By the hash of their pixels, so that a picture keeps its split when its file or its patient is renamed."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold `folder` against other experiments. A failure to write in it becomes a `SiteError`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise SiteError(
            SiteCode.STATE_UNWRITABLE,
            f"The state folder {folder} cannot be written: {error.strerror}. Check its free space and permissions.",
        ) from None


def patients_ever_dealt(state: Path) -> set[str]:
    """In this data set and in the others on its volume, since a data folder that moves counts as a new data set."""
    patients: set[str] = set()
    for path in state.parent.glob(f"*/{SPLITS_FILE}"):
        with suppress(OSError, ValidationError):  # a data set's own start reports a damaged file
            patients.update(Assignments.model_validate_json(path.read_bytes()).patients)
    return patients


@contextmanager
def kept_assignments(state: Path) -> Iterator[Assignments]:
    """The stored assignments, to add to. They are saved if the block ends without an error."""
    path = state / SPLITS_FILE
    with locked(state):
        stored = path.read_bytes() if path.exists() else None
        try:
            kept = Assignments() if stored is None else Assignments.model_validate_json(stored)
        except ValidationError:
            raise SiteError(
                SiteCode.STATE_LOST,
                f"{path} is damaged, or was written by a newer release. Restore it from a backup or upgrade. "
                "Deleting it deals all patients again, so earlier models may have trained on the new test patients.",
            ) from None
        yield kept
        if (updated := kept.model_dump_json().encode()) != stored and (kept.patients or stored):
            write_atomically(path, updated)
