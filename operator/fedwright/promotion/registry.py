"""A registry in a bucket or a folder.

Models and records never change, and count only once `current.json` lists them. That file is replaced only by
compare-and-swap, so a version, its verdict and the pointer arrive together or not at all.
"""

import datetime
import hashlib
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal, TypeVar

from pydantic import Field, ValidationError

from fedwright.api.base import Document
from fedwright.common.errors import FedwrightError, InputError
from fedwright.results.lineage import Version
from fedwright.storage import Reason, Storage

POINTER = "current.json"
_MODELS, _RECORDS = "models/", "versions/"
_REFUSALS, _PAUSE_SECONDS = 10, 0.1
_Stored = TypeVar("_Stored", bound=Document)


class _DamagedError(FedwrightError):
    pass


class Entry(Document):
    number: int
    experiment: str
    uid: str
    finished: str
    outcome: Literal["Promoted", "HeldBack"]
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    record: str = Field(pattern=rf"^{_RECORDS}[0-9]+-[0-9a-f]+\.json$")


class Move(Document):
    """One change of the pointer."""

    time: str
    previous: int | None
    version: int
    by: str
    by_hand: bool = False
    reason: str = ""


class Index(Document):
    """`current.json`, format 1."""

    format: Literal[1] = 1
    current: int | None = None
    model: str | None = None
    """The current model's file, below the registry."""
    versions: list[Entry] = []
    history: list[Move] = []

    def pointing_at(self, entry: Entry, **who: object) -> "Index":
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        move = Move.model_validate({"time": now, "previous": self.current, "version": entry.number, **who})
        pointer = {"current": entry.number, "model": model_name(entry.sha256), "history": [*self.history, move]}
        return self.model_copy(update=pointer)


def registry_of(file: str) -> str | None:
    """Where a registry would be that keeps this model file."""
    folder = file.rpartition("/")[0] + "/"
    return folder.removesuffix(f"/{_MODELS}") if folder.endswith(f"/{_MODELS}") else None


def model_name(sha256: str) -> str:
    return f"{_MODELS}{sha256}.safetensors"


class Registry:
    def __init__(self, storage: Storage) -> None:
        self.storage, self.url = storage, storage.url

    def index(self) -> Index:
        return self._read()[1]

    def version(self, number: int, index: Index | None = None) -> Version:
        name = self._entry(index or self.index(), number).record
        return self._parse(Version, name, self.storage.get(name))

    def readable(self, numbers: Iterable[int], index: Index) -> dict[int, Version]:
        """Those of the versions that exist and are whole, so that one lost record stops nothing but its own use."""
        found, wanted = {}, set(numbers)
        for entry in (entry for entry in index.versions if entry.number in wanted):
            with suppress(_DamagedError):
                found[entry.number] = self.version(entry.number, index)
        return found

    def current(self) -> Version:
        if (index := self.index()).current is None:
            raise InputError(
                f"the registry {self.url} has no current model; choose a version with `fedwright promote`",
                reason="VersionMissing",
            )
        return self.version(index.current, index)

    def model(self, sha256: str) -> bytes:
        data = self.storage.get(model_name(sha256))
        if data is None or hashlib.sha256(data).hexdigest() != sha256:
            raise self._damaged(model_name(sha256))
        return data

    def version_of(self, uid: str, index: Index) -> Version | None:
        """What an experiment has stored already."""
        return next((self.version(entry.number, index) for entry in index.versions if entry.uid == uid), None)

    def add(self, draft: Version, model: bytes) -> Version:
        """Number a version and keep it, once for each experiment. It is promoted only over what it was judged by."""

        def append(index: Index) -> Index:
            if any(entry.uid == draft.uid for entry in index.versions):
                return index
            version = _settled(draft, index)
            data = version.model_dump_json().encode()
            record = f"{_RECORDS}{version.number}-{hashlib.sha256(data).hexdigest()[:16]}.json"
            self.storage.put_verified(record, data)
            entry = Entry(record=record, **version.model_dump(include=set(Entry.model_fields)))
            index = index.model_copy(update={"versions": [*index.versions, entry]})
            return index.pointing_at(entry, by=version.experiment) if version.outcome == "Promoted" else index

        if self._read()[0] is None:  # before any other file, so that files without it mean that it was lost
            self.storage.swap(POINTER, None, _encode(Index()))
        self.storage.put_verified(model_name(draft.sha256), model)
        version = self.version_of(draft.uid, self._change(append))
        assert version is not None
        return version

    def promote(self, number: int, *, by: str, reason: str = "") -> Index:
        """Make any version the current one."""
        self.model(self.version(number).sha256)  # the pointer never names what cannot be loaded

        def point(index: Index) -> Index:
            if index.current == number:
                return index
            return index.pointing_at(self._entry(index, number), by=by, by_hand=True, reason=reason)

        return self._change(point)

    def _change(self, change: Callable[[Index], Index]) -> Index:
        refusals, (stored, index) = 0, self._read()
        while (changed := change(index)) is not index and not self.storage.swap(POINTER, stored, _encode(changed)):
            time.sleep(_PAUSE_SECONDS)
            before, (stored, index) = stored, self._read()
            refusals += stored == before
            if refusals == _REFUSALS:
                raise FedwrightError(
                    f"{self.url}/{POINTER} has not changed, yet the store refuses to replace it on that condition; "
                    "upgrade the store, or keep the registry in one that supports If-Match",
                    reason=Reason.FAILED,
                )
        return changed

    def _read(self) -> tuple[bytes | None, Index]:
        stored = self.storage.get(POINTER)
        if stored is None:
            if not self.storage.list(_RECORDS):
                return None, Index()
            stored = self.storage.get(POINTER)  # it may have been made this very moment
        return stored, self._parse(Index, POINTER, stored)

    def _entry(self, index: Index, number: int) -> Entry:
        if entry := next((entry for entry in index.versions if entry.number == number), None):
            return entry
        has = f"give one from 1 to {len(index.versions)}" if index.versions else "it is empty, so check its name"
        raise InputError(f"the registry {self.url} has no version {number}; {has}", reason="VersionMissing")

    def _parse(self, kind: type[_Stored], name: str, data: bytes | None) -> _Stored:
        try:
            return kind.model_validate_json(data or b"", extra="ignore" if kind is Version else None)
        except ValidationError:
            raise self._damaged(name) from None

    def _damaged(self, name: str) -> FedwrightError:
        other = "" if name == POINTER else ", or make another version current with `fedwright promote`"
        return _DamagedError(
            f"{self.url}/{name} is missing, damaged or from a newer release; restore it from a backup{other}",
            reason="RegistryDamaged",
        )


def _settled(draft: Version, index: Index) -> Version:
    number = len(index.versions) + 1
    if index.current != draft.judged_against:
        then = f"against version {draft.judged_against}" if draft.judged_against else "as the first model"
        moved = f"it was judged {then}, but version {index.current} became current meanwhile"
        reasons = [*draft.reasons, moved]
        draft = draft.model_copy(update={"outcome": "HeldBack", "reasons": reasons, "conclusive": False})
    current = number if draft.outcome == "Promoted" else index.current
    return draft.model_copy(update={"number": number, "current": current})


def _encode(index: Index) -> bytes:
    return index.model_dump_json(indent=1).encode()
