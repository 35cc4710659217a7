"""Reading a model file's metadata, which needs no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from fedwright.api.card import METADATA_KEY, ModelCard
from fedwright.api.task import SKELETAL_CLASSES
from fedwright.errors import InputError
from fedwright.registry.sources import current_file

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
    """The card of a model that can predict."""
    file = model_file(path)
    with opened(file, "numpy") as tensors:
        metadata = tensors.metadata() or {}
    if METADATA_KEY not in metadata:
        raise InputError(f"{file} has no fedwright metadata, so its classes are unknown; give an experiment's {_FILE}")
    try:
        card = ModelCard.model_validate_json(metadata[METADATA_KEY])
        wrong = _contradiction(card)
    except ValidationError as error:
        wrong = ".".join(map(str, error.errors()[0]["loc"])) or "its JSON"
    if wrong:
        raise InputError(f"{file}'s metadata ({wrong}) is damaged or from a newer release; upgrade fedwright")
    if not card.complete:
        raise InputError(
            f"{file} is incomplete: {card.strategy} keeps part of the model private at each site. Use a site's own "
            "model, experiments/<uid>/model*.safetensors on its state volume (after `fedwright run`, below "
            "sites/<name>/ in the output folder)"
        )
    return card


def _contradiction(card: ModelCard) -> str | None:
    if len(set(card.classes)) < len(card.classes):
        return "classes"
    calibrated = card.anb_standard and card.angle_error is not None and len(card.classes) == len(SKELETAL_CLASSES)
    return "head" if card.head == "landmarks" and not calibrated else None
