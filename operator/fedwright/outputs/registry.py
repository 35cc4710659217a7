"""A registry as its users reach it: by its folder, its URL, or the name of its schedule."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fedwright.common.errors import InputError
from fedwright.common.machine import login
from fedwright.outputs.download import Location, opened
from fedwright.promotion.registry import POINTER, Index, Registry
from fedwright.promotion.stored_models import VERSION_FILE
from fedwright.results.lineage import Version
from fedwright.results.schema import MODEL_FILE
from fedwright.storage import open_storage

_MAX_REASON = 1000


@dataclass(frozen=True)
class Address:
    """`namespace` and `context` are for a schedule's name, and `endpoint` for a store with another address here."""

    registry: str
    namespace: str | None = None
    context: str | None = None
    endpoint: str | None = None


def versions(address: Address, latest: int | None = None) -> tuple[Index, list[Version], list[int]]:
    """Also returns the numbers of the versions whose records cannot be read."""
    with _opened(address) as registry:
        index = registry.index()
        numbers = [entry.number for entry in index.versions[-(latest or 0) :]]
        found = registry.readable(numbers, index)
        return index, [*found.values()], [number for number in numbers if number not in found]


def promote(address: Address, version: int, reason: str = "") -> tuple[int | None, Version]:
    """Returns the version that was current before, and the one that is now."""
    if len(reason) > _MAX_REASON:
        raise InputError(f"--reason is longer than {_MAX_REASON:,} characters; shorten it")
    with _opened(address) as registry:
        before = registry.index().current
        index = registry.promote(version, by=login() or "unknown", reason=reason.encode(errors="replace").decode())
        return before, registry.version(version, index)


def pull(address: Address, out: Path, version: int | None = None) -> Version:
    """Copy a version's model and record into `out`, replacing those of an earlier pull."""
    with _opened(address) as registry:
        record = registry.current() if version is None else registry.version(version)
        model = registry.model(record.sha256)
    if (out / MODEL_FILE).exists() and not (out / VERSION_FILE).exists():
        raise InputError(f"--out: {out} already has a {MODEL_FILE} that is from no registry; choose another folder")
    folder = open_storage(str(out.absolute()))
    folder.put(VERSION_FILE, record.model_dump_json().encode())
    folder.put_verified(MODEL_FILE, model)
    return record


@contextmanager
def _opened(address: Address) -> Iterator[Registry]:
    with opened(_locate(address), address.endpoint) as storage:
        if storage.get(POINTER) is None:
            raise InputError(
                f"there is no registry at {storage.url}; give a spec's promotion.registry once a run has finished",
                reason="RegistryMissing",
            )
        yield Registry(storage)


def _locate(address: Address) -> Location:
    name = address.registry
    if "/" in name or (Path(name, POINTER).exists() and not (address.namespace or address.context)):
        return Location(name, None)
    from fedwright.outputs.cluster import locate_registry

    try:
        return locate_registry(name, address.namespace, address.context)
    except InputError as error:
        what = f"the folder {name} is no registry" if Path(name).is_dir() else f"{name} is no folder"
        raise InputError(f"{what}, so it was taken for a schedule: {error}", reason=error.reason) from None
