"""Finding, verifying and writing a model file, which needs no torch."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from fedwright.api.model_card import ModelCard, verified_card
from fedwright.common.errors import InputError
from fedwright.common.files import write_atomically
from fedwright.promotion.stored_models import current_file

_FILE = "model.safetensors"


def model_file(path: Path) -> Path:
    """`path` is a model file, a result folder that holds one, or a registry."""
    file = (current_file(path) or path / _FILE) if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"there is no model at {file}; give the {_FILE} of a finished experiment")
    return file


@contextmanager
def opened(file: Path, framework: str) -> Iterator[Any]:
    try:
        # By its descriptor, since safetensors takes only names that are UTF-8.
        with file.open("rb") as handle, safe_open(f"/dev/fd/{handle.fileno()}", framework) as tensors:
            yield tensors
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"{file} is not a readable safetensors file ({error}); give an experiment's {_FILE}, or copy it again"
        ) from error


def read_card(path: Path) -> ModelCard:
    """The card of a model that is undamaged and can predict."""
    file = model_file(path)
    with (
        opened(file, "numpy"),
        file.open("rb") as handle,
        mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        card = verified_card(data, file)
    if not card.complete:
        raise InputError(
            f"{file} is incomplete: {card.strategy} keeps part of the model private at each site. Use a site's own "
            "model, experiments/<uid>/model*.safetensors on its state volume (`fedwright run` prints its path, and "
            "prints it again if it is repeated)"
        )
    return card


def write_out(out: Path, data: bytes) -> None:
    try:
        write_atomically(out, data)
    except OSError as error:
        raise InputError(f"--out: cannot write {out}: {error.strerror}; choose another place") from None
