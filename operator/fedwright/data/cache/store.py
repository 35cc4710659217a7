"""Decoded images on the state volume, so that they are decoded once and need not fit in memory.

Each combination of settings has a folder with two safetensors files of rows, which only ever grow, and an index of
which rows hold which file's content. The index is written last, so a crash leaves rows that nothing refers to. A
process holds a shared lock on the rows for as long as it has them mapped. Callers hold the lock of the whole cache.
"""

import fcntl
import json
import mmap
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray
from pydantic import ValidationError

from fedwright.api.base import Document
from fedwright.common.files import PARTIAL_SUFFIX, write_atomically

MAX_SETTINGS = 3
_HEADER = 4096
_FILES = ("pixels.safetensors", "facts.safetensors")


class Record(NamedTuple):
    start: int
    frames: int
    patient: str
    checksum: int


class _Index(Document):
    format: Literal[2] = 2
    records: dict[str, tuple[int, int, str, int]] = {}
    """A `Record` for each hash of a file's content."""
    stamps: dict[str, str] = {}
    """The content last seen in a file of a given identity, size and times. It saves reading the file again."""


class Cache:
    """The rows of one combination of settings. `widths` are the bytes in a row of pixels and in a row of facts."""

    def __init__(self, folder: Path, widths: tuple[int, int]) -> None:
        self.folder, self._widths = folder, widths
        self._open()

    def _open(self) -> None:
        index = _read_index(self.folder)
        self.stamps = index.stamps
        self.records = {key: Record(*record) for key, record in index.records.items()}
        self.rows = max((record.start + record.frames for record in self.records.values()), default=0)
        paths = [self.folder / name for name in _FILES]
        if not self.rows or not all(
            path.exists() and path.stat().st_size >= _HEADER + self.rows * width
            for path, width in zip(paths, self._widths, strict=True)
        ):
            shutil.rmtree(self.folder, ignore_errors=True)  # new files: another process may have the old ones mapped
            self.folder.mkdir(parents=True, exist_ok=True)
            self.records, self.rows = {}, 0
        for partial in self.folder.glob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink()
        self._files: list[BinaryIO] = [path.open("r+b" if path.exists() else "w+b", 0) for path in paths]
        self._committed, self._changed = self.rows, False
        fcntl.flock(self._files[0], fcntl.LOCK_SH)
        os.utime(self.folder)

    def close(self) -> None:
        """Give back the space of rows that were never committed."""
        for file, width in zip(self._files, self._widths, strict=True):
            with file, suppress(OSError):
                file.truncate(_HEADER + self._committed * width)

    def forget_damaged(self, keys: Iterable[str]) -> None:
        for key in sorted(self.records.keys() & keys, key=self.records.__getitem__):
            record = self.records[key]
            if _checksum(key, record.patient, self._parts(self._files, record)) != record.checksum:
                del self.records[key]

    def make_room(self, wanted: int, new: int) -> bool:
        """Keep the cache within bounds before `new` of the `wanted` rows are added. True if that emptied it."""
        others = [path for path in self.folder.parent.iterdir() if path.is_dir() and path != self.folder]
        for age, other in enumerate(sorted(others, key=lambda path: -path.stat().st_mtime_ns), 1):
            if age >= MAX_SETTINGS or shutil.disk_usage(self.folder).free < 2 * new * sum(self._widths):
                _remove_unless_mapped(other)
        if not new or self.rows <= 2 * wanted:
            return False
        self.close()
        emptied = _remove_unless_mapped(self.folder)
        self._open()
        return emptied

    def keep_only(self, keys: set[str]) -> None:
        """Take all other pictures off the volume. Rows move to new files, since others may have these mapped."""
        for other in self.folder.parent.iterdir():
            if other.is_dir() and other != self.folder and not _holds_only(_read_index(other).records, keys):
                shutil.rmtree(other)
        if self.rows == sum(record.frames for key, record in self.records.items() if key in keys):
            return
        records, files = self.records, self._files
        shutil.rmtree(self.folder)
        self._open()
        with files[0], files[1]:
            for key in sorted(records.keys() & keys, key=records.__getitem__):
                self.add(key, records[key].patient, self._parts(files, records[key]))

    def _parts(self, files: list[BinaryIO], record: Record) -> list[bytes]:
        return [
            os.pread(file.fileno(), record.frames * width, _HEADER + record.start * width)
            for file, width in zip(files, self._widths, strict=True)
            if record.start >= 0 and record.frames > 0
        ]

    def add(self, key: str, patient: str, parts: list[bytes]) -> None:
        for file, width, part in zip(self._files, self._widths, parts, strict=True):
            _write(file, part, _HEADER + self.rows * width)
        frames = len(parts[0]) // self._widths[0]
        self.records[key] = Record(self.rows, frames, patient, _checksum(key, patient, parts))
        self.rows += frames
        self._changed = True

    def commit(self, stamps: dict[str, str]) -> list[NDArray[np.uint8]]:
        """Make what was added last, and map the rows of pixels and of facts. The checksums stand in for a sync."""
        arrays = []
        for file, width in zip(self._files, self._widths, strict=True):
            tensor = {"dtype": "U8", "shape": [self.rows, width], "data_offsets": [0, self.rows * width]}
            header = json.dumps({"__metadata__": {"format": "1"}, "rows": tensor}).ljust(_HEADER - 8).encode()
            _write(file, len(header).to_bytes(8, "little") + header, 0)
            mapped = mmap.mmap(file.fileno(), _HEADER + self.rows * width, access=mmap.ACCESS_READ)
            arrays.append(np.frombuffer(mapped, np.uint8)[_HEADER:].reshape(self.rows, width))
        if self._changed or stamps != self.stamps:
            index = {"format": 2, "records": self.records, "stamps": stamps}
            write_atomically(self.folder / "index.json", json.dumps(index).encode())
        self._committed = self.rows
        return arrays


def _read_index(folder: Path) -> _Index:
    try:
        return _Index.model_validate_json((folder / "index.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return _Index()


def _holds_only(records: dict[str, tuple[int, int, str, int]], keys: set[str]) -> bool:
    """Rows that no record refers to could show anyone."""
    rows = max((start + frames for start, frames, *_ in records.values()), default=-1)
    return rows == sum(frames for key, (_, frames, *_) in records.items() if key in keys)


def _write(file: BinaryIO, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(file.fileno(), data[done:], offset + done)


def _checksum(key: str, patient: str, parts: list[bytes]) -> int:
    checksum = xxhash.xxh3_64_intdigest(f"{key} {patient}".encode())
    for part in parts:
        checksum = xxhash.xxh3_64_intdigest(part, checksum)
    return checksum


def _remove_unless_mapped(folder: Path) -> bool:
    try:
        with (folder / _FILES[0]).open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    shutil.rmtree(folder, ignore_errors=True)
    return True
