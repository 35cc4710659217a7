"""`experiment.json`, which ties an output folder to one experiment and to its sites' state."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from fedwright.api.base import Document
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.common.errors import InputError
from fedwright.common.files import write_atomically

_FILE = "experiment.json"


class ExperimentFile(Document):
    format: Literal[1, 2] = 2
    uid: Annotated[str, Field(pattern=r"^[\w-]+$")]
    spec: ExperimentSpec
    states: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")] | None = None
    """Names the folder of the sites' state. Format 1 had it in the output folder."""


def read_record(out: Path) -> ExperimentFile | None:
    try:
        return ExperimentFile.model_validate_json((out / _FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValidationError:
        raise InputError(f"--out: {out / _FILE} is damaged or from a newer release; choose another folder") from None


def write_record(out: Path, record: ExperimentFile) -> None:
    write_atomically(out / _FILE, record.model_dump_json().encode())
