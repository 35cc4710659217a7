"""Atomic, verified checkpoints, safe against a second server.

A checkpoint is one JSON file, written after the files that it refers to and named by its own hash. Each server takes
an epoch above all earlier ones, writes only under that epoch's name, and stops on seeing a higher one.
"""

import datetime
import hashlib
import itertools
import logging
import re
import secrets
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import ValidationError
from xxhash import xxh3_128_hexdigest

from fedwright.api.messages.protocol import Stamp
from fedwright.common.errors import FedwrightError
from fedwright.server.checkpoints.state import Blob, State, blobs, stamps
from fedwright.storage import Storage

ROOT = "checkpoints/"
RETAINED = 2
_EPOCHS, _STATES, _FILES = f"{ROOT}epochs/", f"{ROOT}states/", f"{ROOT}files/"
_OWN_NAME = r"[0-9]+(-[0-9]+-[0-9a-z]+\.[a-z]+)?"
_TIE_BREAKS = 10**6  # two servers that start together still differ in epoch

log = logging.getLogger(__name__)


class Superseded(Exception):
    """A newer server has taken the experiment over."""


class _Kept(NamedTuple):
    names: set[str]
    stamps: set[Stamp]


class Checkpoints:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._kept: list[_Kept] = []
        self._unreferenced: set[str] = set()
        self._counter = itertools.count()
        self._sound: set[Blob] = set()
        self._frozen: dict[str, bytes] = {}
        self.epoch = 0

    def exist(self) -> bool:
        """Whether any round has been stored. The state that a first server starts from, in any format, has no time."""
        return any(b'"saved":""' not in (self._storage.get(name) or b"") for name in self._list(_STATES))

    def take_over(self) -> State:
        """Become the experiment's only writer, and return the newest state that is whole."""
        epochs = self._list(_EPOCHS)
        newest = int(epochs[-1].removeprefix(_EPOCHS)) if epochs else 0
        self.epoch = (newest // _TIE_BREAKS + 1) * _TIE_BREAKS + secrets.randbelow(_TIE_BREAKS)
        self._storage.put(f"{_EPOCHS}{self.epoch:015}", b"")
        states = self._list(_STATES)
        self._unreferenced = {*epochs, *states, *self._list(_FILES)}
        whole = list(itertools.islice(((n, s) for n in reversed(states) if (s := self._read(n))), RETAINED))
        state = whole[0][1] if whole else State()
        if states and (not whole or whole[0][0] != states[-1]):
            fallback = "the one before it" if whole else "the start"
            state.warnings.append(f"The newest checkpoint was damaged, so the experiment went on from {fallback}.")
        # Stored again under this epoch, so that what an older server still writes is never taken for the newest.
        self._store([*(older for _, older in reversed(whole[1:])), state])
        return state

    def put(self, data: bytes, suffix: str) -> Blob:
        name = f"{_FILES}{self.epoch}-{next(self._counter)}-{suffix}"
        self._unreferenced.add(name)
        self._storage.put(name, data)
        return Blob(name=name, checksum=xxh3_128_hexdigest(data))

    def put_frozen(self, data: bytes, stored: Iterable[Blob]) -> Blob:
        """Runs that have the same frozen tensors share one of the files already `stored`."""
        checksum = xxh3_128_hexdigest(data)
        same = next((blob for blob in stored if blob.checksum == checksum), None)
        return same or self.put(data, "frozen.safetensors")

    def get_frozen(self, blob: Blob) -> bytes:
        """The very same object while the content stays the same, which a stream then does not send again."""
        if blob.checksum not in self._frozen:
            self._frozen = {blob.checksum: self.get(blob)}
        return self._frozen[blob.checksum]

    def get(self, blob: Blob) -> bytes:
        data = self._storage.get(blob.name)
        if data is None or xxh3_128_hexdigest(data) != blob.checksum:
            self.confirm()
            raise FedwrightError(
                f"{self._storage.url}/{blob.name} is missing or damaged; check the storage's health, and run again to "
                "go on from an earlier checkpoint",
                reason="CheckpointDamaged",
            )
        return data

    def commit(self, state: State) -> None:
        state.saved = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        self._store([state])

    def confirm(self) -> None:
        """Raise `Superseded` unless this server is still the newest."""
        if self._list(_EPOCHS)[-1:] != [f"{_EPOCHS}{self.epoch:015}"]:
            raise Superseded

    def stamps(self) -> list[Stamp]:
        """The private states that a resumed server could ask for."""
        return list(set().union(*(kept.stamps for kept in self._kept)))

    def discard(self) -> None:
        self._storage.delete(reversed(self._storage.list(ROOT)))

    def _store(self, states: list[State]) -> None:
        for state in states:
            data = state.model_dump_json().encode()
            name = f"{_STATES}{self.epoch:015}-{next(self._counter):09}{_ending(data)}"
            self._storage.put(name, data)
            self._kept.append(_Kept({name, *(blob.name for blob in blobs(state))}, stamps(state)))
        self.confirm()  # after the write: a newer server either sees this state, or keeps this one from deleting
        known = self._unreferenced.union(*(kept.names for kept in self._kept))
        self._kept = self._kept[-RETAINED:]
        self._storage.delete(sorted(known.difference(*(kept.names for kept in self._kept)), reverse=True))
        self._unreferenced = set()

    def _list(self, folder: str) -> list[str]:
        """Without what a file manager or a sync client leaves there."""
        return [name for name in self._storage.list(folder) if re.fullmatch(_OWN_NAME, name.removeprefix(folder))]

    def _read(self, name: str) -> State | None:
        data = self._storage.get(name)
        if data is None or not name.endswith(_ending(data)):
            log.warning("%s is damaged", name)
            return None
        try:
            state = State.model_validate_json(data)
        except ValidationError as error:
            raise FedwrightError(
                f"{self._storage.url}/{name} is in a checkpoint format that this release cannot read; go on with the "
                "release that wrote it",
                reason="CheckpointTooNew",
            ) from error
        for blob in blobs(state) - self._sound:
            if xxh3_128_hexdigest(self._storage.get(blob.name) or b"") != blob.checksum:
                log.warning("%s is damaged", blob.name)
                return None
            self._sound.add(blob)
        return state


def _ending(data: bytes) -> str:
    return f"-{hashlib.sha256(data).hexdigest()}.json"
