"""Finding a stored model, and telling whether it fits a run."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import ValidationError
from safetensors import SafetensorError

from fedwright.api.images import DataSummary
from fedwright.api.model_card import ModelCard, verified_card
from fedwright.api.planning.plan import Run, plan
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.common.errors import FedwrightError, InputError
from fedwright.promotion.registry import POINTER, Registry, model_name, registry_of
from fedwright.results.lineage import Lineage, Version
from fedwright.results.publish import read_result
from fedwright.results.schema import MODEL_FILE
from fedwright.storage import Storage, open_storage
from fedwright.tasks import kind_of, kind_with
from fedwright.tasks.interface.spec import class_key

VERSION_FILE = "version.json"
"""A version's record, beside a model that was fetched from a registry."""
OWN_HEAD = ("fedsr",)
"""The strategies that replace the network's head."""
START_UNUSABLE = "StartUnusable"


@dataclass(frozen=True)
class StoredModel:
    url: str
    sha256: str
    card: ModelCard
    weights: bytes
    """Without the card."""
    lineage: Lineage

    @classmethod
    def parse(cls, url: str, data: bytes, lineage: Lineage) -> "StoredModel":
        try:
            tensors = safetensors.numpy.load(data)
            card = verified_card(data, url)
        except InputError as error:
            raise InputError(f"{error}. Other pretrained weights go in model.weights", reason=START_UNUSABLE) from None
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{url} is not a model that this release of fedwright can read; give an experiment's {MODEL_FILE}, or "
                "put other pretrained weights in model.weights",
                reason=START_UNUSABLE,
            ) from None
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise InputError(f"{url} holds values that are not finite; copy the model again", reason=START_UNUSABLE)
        return cls(url, hashlib.sha256(data).hexdigest(), card, safetensors.numpy.save(tensors), lineage)

    @classmethod
    def of(cls, registry: Registry, version: Version) -> "StoredModel":
        url = f"{registry.url}/{model_name(version.sha256)}"
        return cls.parse(url, registry.model(version.sha256), version.lineage)


def resolved(place: str, base: Path) -> str:
    """A URL, or a path that is relative to the YAML file's folder."""
    return place if "://" in place else os.path.realpath(base / os.path.expanduser(place))  # noqa: PTH111


def current_file(folder: Path) -> Path | None:
    """The current model's file, if `folder` is a registry."""
    if not (folder / POINTER).is_file():
        return None
    registry = Registry(open_storage(str(folder.absolute())))
    return folder / model_name(registry.current().sha256)


def load_start(spec: ExperimentSpec, head: str | None, base: Path, credentials: Path | None) -> StoredModel:
    """The model that `startFrom` names, which must fit every run. `head` is None until the sites are known."""
    assert spec.start_from is not None
    try:
        model = _load(resolved(spec.start_from, base), credentials)
    except InputError as error:
        raise InputError(f"spec.startFrom: {error}", reason=error.reason) from error
    heads = kind_of(spec.task).spec.possible_heads(spec.task)
    for group in plan(spec, head or (model.card.head if model.card.head in heads else heads[0])):
        # BatchNorm can be turned into GroupNorm, and not back.
        card = model.card.model_copy(update={"group_norm": model.card.group_norm or group.first.group_norm})
        if why := misfit(card, group.first):
            raise InputError(
                f"spec.startFrom: {model.url} does not fit: {why}; make the spec match, or start from another model",
                reason=START_UNUSABLE,
            )
    return model


def check_start(spec: ExperimentSpec, base: Path, credentials: Path | None) -> StoredModel | None:
    return load_start(spec, None, base, credentials) if spec.start_from else None


def require_same_decoding(start: StoredModel, sites: Mapping[str, DataSummary]) -> None:
    if why := start.card.outdated(sites):
        raise InputError(f"spec.startFrom: {start.url} does not fit: {why}; remove startFrom", reason=START_UNUSABLE)


def misfit(card: ModelCard, run: Run) -> str | None:
    """Why a run can neither start from a model nor be compared with it."""
    if not card.complete:
        return f"it is incomplete, since {card.strategy} keeps part of the model at each site"
    if (kind := kind_with(card.head).spec.name) != (wanted := kind_with(run.head).spec.name):
        return f"it is for {kind}, and the spec's task is {wanted}"
    run = run.scaled(run.scaling_of(card.preprocessing))  # a stored model keeps its own
    theirs, ours = _traits(card.model, card), _traits(run.model.name, run)
    if [*map(class_key, card.classes)] != [*map(class_key, run.classes)]:
        order = " in that order" if sorted(map(class_key, card.classes)) == sorted(map(class_key, run.classes)) else ""
        name = kind_with(card.head).scoring.comparison.outputs_name
        return f"its {name} are {', '.join(card.classes)}{order}, and the spec's are {', '.join(run.classes)}"
    return next((f"its {k} is {v}, and the spec's is {ours[k]}" for k, v in theirs.items() if v != ours[k]), None)


def _traits(model: str, card: ModelCard | Run) -> dict[str, object]:
    canvas = card.preprocessing.canvas
    return {
        "model": model,
        "normalisation (privacy.differential)": "GroupNorm" if card.group_norm else "the model's own",
        "head": f"{card.head} ({card.strategy}'s own)" if card.strategy in OWN_HEAD else card.head,
        "image size (task.imageSize)": card.preprocessing.size,
        "crop (task.crop)": canvas.crop.model_dump_json() if canvas.crop else "none",
        "window (task.window)": canvas.window.model_dump_json() if canvas.window else "none",
        "preprocessing (task.preset and task.augmentation)": card.preprocessing.model_dump_json(exclude_none=True),
    }


def _load(place: str, credentials: Path | None) -> StoredModel:
    is_file = place.endswith(".safetensors") if "://" in place else Path(place).is_file()
    folder, name = place.rsplit("/", 1) if is_file else (place, MODEL_FILE)
    storage = open_storage(folder or "/", credentials)
    if not is_file and storage.get(POINTER) is not None:
        registry = Registry(storage)
        return StoredModel.of(registry, registry.current())
    if name in ("", ".", "..") or (data := storage.get(name)) is None:
        raise InputError(
            f"there is no model at {place}; give a model file, a finished experiment's folder, or a registry",
            reason=START_UNUSABLE,
        )
    url, sha256 = f"{storage.url}/{name}", hashlib.sha256(data).hexdigest()
    lineage = _beside(storage, sha256) or _listed(url, sha256, credentials)
    return StoredModel.parse(url, data, lineage or Lineage(traced=False))


def pulled_version(folder: Storage) -> Version | None:
    with suppress(FedwrightError, ValidationError):
        return Version.model_validate_json(folder.get(VERSION_FILE) or b"", extra="ignore")
    return None


def _beside(folder: Storage, sha256: str) -> Lineage | None:
    with suppress(FedwrightError):
        if (result := read_result(folder)) and result.lineage and result.files.get(MODEL_FILE) == sha256:
            return result.lineage
    version = pulled_version(folder)
    return version.lineage if version and version.sha256 == sha256 else None


def _listed(url: str, sha256: str, credentials: Path | None) -> Lineage | None:
    """Naming its file is the way to start from a registry's version that is not the current one."""
    with suppress(FedwrightError):
        if place := registry_of(url):
            registry = Registry(open_storage(place, credentials))
            index = registry.index()
            return next((registry.version(e.number, index).lineage for e in index.versions if e.sha256 == sha256), None)
    return None
