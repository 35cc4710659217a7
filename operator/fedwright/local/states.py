"""Where the sites of a local run keep what must outlive its output folder: their splits and whom they trained on."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from fedwright.api.experiment import ExperimentSpec
from fedwright.errors import FedwrightError
from fedwright.files import write_atomically
from fedwright.registry.sources import pulled_version, resolved
from fedwright.registry.store import registry_of
from fedwright.results.publish import read_result
from fedwright.site.volume import TRAINED
from fedwright.storage import open_storage

SITES = "sites"
_LASTING = (f"{TRAINED}/*.safetensors", "datasets/*/splits.json")


def states_folder(out: Path, spec: ExperimentSpec, base: Path) -> Path:
    """All runs of one registry share their sites' state, as they do in a cluster."""
    registry = spec.promotion.registry if spec.promotion else None
    return _beside(resolved(registry, base)) if registry else out / SITES


def inherit(states: Path, spec: ExperimentSpec, base: Path) -> None:
    """Take over the splits and records of the run that `startFrom` names, if it ran on this machine."""
    if spec.start_from:
        source = states_of(resolved(spec.start_from, base))
        for file in (file for site in spec.sites for each in _LASTING for file in source.glob(f"{site.name}/{each}")):
            if not (copy := states / file.relative_to(source)).exists():
                write_atomically(copy, file.read_bytes())


def states_of(place: str) -> Path:
    """The sites' state of the run or registry on this machine that a model came from."""
    if place.endswith(".safetensors") and (registry := registry_of(place)) and _beside(registry).is_dir():
        return _beside(registry)
    if "://" in place:
        return _beside(place)
    folder = Path(place) if Path(place).is_dir() else Path(place).parent
    if (version := pulled_version(open_storage(str(folder)))) and "://" not in version.results:
        folder = Path(version.results)
    with suppress(FedwrightError):
        if (result := read_result(open_storage(str(folder)))) and result.promotion:
            return _beside(result.promotion.registry)
    return folder / SITES if (folder / SITES).is_dir() else _beside(str(folder))


def _beside(registry: str) -> Path:
    """Never inside it: the state names patients, and a registry is for handing on."""
    if "://" not in registry:
        return Path(f"{registry}.{SITES}")
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return home / "fedwright" / hashlib.sha256(registry.rstrip("/").encode()).hexdigest()[:16]
