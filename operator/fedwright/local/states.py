"""Where the sites of a local run keep their state. It names patients, so it is private and in no output folder."""

import fcntl
import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.common.errors import FedwrightError
from fedwright.common.files import PARTIAL_SUFFIX, write_atomically
from fedwright.data.cache import old_digests
from fedwright.data.splits import elsewhere
from fedwright.data.splits.assignments import SPLITS_FILE
from fedwright.local.experiment_file import ExperimentFile, read_record
from fedwright.promotion.registry import registry_of
from fedwright.promotion.stored_models import pulled_version, resolved
from fedwright.results.publish import read_result
from fedwright.storage import open_storage
from fedwright.storage.state_volume import TRAINED

_SITES, _LEAVING, _OUTPUT = "sites", ".sites", "output-folder.txt"
_LASTING = (f"{TRAINED}/*", f"datasets/*/{SPLITS_FILE}", f"datasets/*/{elsewhere.FILE_NAME}")


def states_folder(out: Path, record: ExperimentFile, base: Path) -> Path:
    """All runs of one registry share their sites' state, as they do in a cluster."""
    registry = _registry(record.spec)
    return _beside(resolved(registry, base)) if registry else _own(out, record)


def prepare(folder: Path, out: Path, record: ExperimentFile, base: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(PermissionError):  # some network file systems have no modes
        folder.chmod(0o700)
    note, text = folder / _OUTPUT, os.fsencode(out)
    if not _registry(record.spec) and not (note.exists() and note.read_bytes() == text):
        write_atomically(note, text)
    inherit(folder, record.spec, base)
    _drop_unused_images()


def set_aside(out: Path, record: ExperimentFile) -> None:
    """Before a record of format 1 is replaced. From then on, a folder named `sites` is the user's own."""
    if record.format == 1 and not _registry(record.spec) and (out / _SITES).is_dir():
        (out / _SITES).rename(out / _LEAVING)


def move_out(out: Path, record: ExperimentFile) -> None:
    """Take what was set aside out of the output folder. It can be interrupted at any point, and called again."""
    source, target = out / _LEAVING, _own(out, record)
    if not source.exists():
        return
    if not target.exists():
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if source.is_symlink():
            target.symlink_to(source.resolve())
        else:
            try:
                source.rename(target)
                return
            except OSError:  # another file system
                partial = target.with_suffix(PARTIAL_SUFFIX)
                shutil.rmtree(partial, ignore_errors=True)
                shutil.copytree(source, partial, symlinks=True)
                os.sync()
                partial.rename(target)
    if source.is_symlink():
        source.unlink()
    else:
        shutil.rmtree(source)


def inherit(states: Path, spec: ExperimentSpec, base: Path) -> None:
    """Take over the splits and records of the run that `startFrom` names, if it ran on this machine."""
    if spec.start_from:
        source = states_of(resolved(spec.start_from, base))
        for file in (file for site in spec.sites for each in _LASTING for file in source.glob(f"{site.name}/{each}")):
            if file.is_file() and not (copy := states / file.relative_to(source)).exists():
                write_atomically(copy, file.read_bytes())
        for dataset in (each for site in spec.sites for each in source.glob(f"{site.name}/datasets/*")):
            copy = states / dataset.relative_to(source) / old_digests.FILE
            if not copy.exists() and old_digests.is_known(dataset):
                write_atomically(copy, old_digests.stored(dataset))


def _drop_unused_images() -> None:
    """Delete the decoded images of runs whose output folder is gone. If it was only moved, they are decoded again."""
    for note in {cache.parents[3] / _OUTPUT for cache in (_home() / "runs").glob("*/*/datasets/*/cache")}:
        with suppress(OSError, FedwrightError):
            record = read_record(Path(os.fsdecode(note.read_bytes())))
            if record and record.states == note.parent.name:
                continue
            for cache in note.parent.glob("*/datasets/*/cache"):
                for file in note.parent.glob(".*.lock"):  # raises while it runs, as in a container with other paths
                    with file.open() as lock:
                        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                old_digests.replace_old_caches(cache.parent)
                shutil.rmtree(cache)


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
    with suppress(FedwrightError):
        if (record := read_record(folder)) and not _registry(record.spec):
            return _own(folder, record)
    return folder / _SITES if (folder / _SITES).is_dir() else _beside(str(folder))


def _registry(spec: ExperimentSpec) -> str | None:
    return spec.promotion.registry if spec.promotion else None


def _own(out: Path, record: ExperimentFile) -> Path:
    return _home() / "runs" / record.states if record.states else out / _SITES


def _beside(registry: str) -> Path:
    """Never inside it: the state names patients, and a registry is for handing on."""
    if "://" not in registry:
        return Path(f"{registry}.{_SITES}")
    return _home() / hashlib.sha256(registry.rstrip("/").encode()).hexdigest()[:16]


def _home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state").absolute() / "fedwright"
