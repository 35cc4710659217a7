"""A hospital's audit log: one JSON entry a line, each of which holds the SHA-256 of the one before."""

import errno
import fcntl
import hashlib
import json
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

FILE_NAME = "audit.jsonl"
MAX_LINE = 64 * 1024
"""No entry is longer, so the last one is found without reading the rest."""

Fact = str | int | None


class Head(NamedTuple):
    """The end of a log. Noted somewhere else, it vouches for every entry up to that one."""

    entries: int
    digest: str

    def __str__(self) -> str:
        return f"audit:{self.entries}:{self.digest}"

    @classmethod
    def find(cls, text: str) -> Self | None:
        """The last head that a text, such as a pod's log, shows."""
        found = re.findall(r"audit:([0-9]{1,18}):([0-9a-f]{64})", text)
        return cls(int(found[-1][0]), found[-1][1]) if found else None


EMPTY = Head(0, "0" * 64)


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    format: Literal[1]
    entry: int = Field(ge=1)
    time: str
    experiment: str
    kind: str
    facts: dict[str, Fact]
    previous: str

    @property
    def head(self) -> Head:
        return Head(self.entry, hashlib.sha256(self._json().encode()).hexdigest())

    @property
    def line(self) -> bytes:
        return f'{self._json()[:-1]},"digest":"{self.head.digest}"}}\n'.encode()

    @classmethod
    def parse(cls, line: bytes) -> Self | None:
        """The entry, if the line is byte for byte what was written for it, its own digest included."""
        with suppress(ValueError, RecursionError):
            if isinstance(fields := json.loads(line), dict):
                fields.pop("digest", None)
                entry = cls.model_validate(fields)
                if entry.line.rstrip(b"\n") == line.rstrip(b"\r\n"):
                    return entry
        return None

    def _json(self) -> str:
        return json.dumps(dict(self), separators=(",", ":"))


class AuditLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, experiment: str, kind: str, **facts: Fact) -> Head:
        """Add an entry, which is on disk when this returns. Raises OSError if it cannot be."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # until the file is closed or the process dies
            head, torn = self._resume(file)
            if torn:
                head = _write(file, head, experiment, "repaired", {"bytes": torn})
            head = _write(file, head, experiment, kind, facts)
            file.flush()
            os.fsync(file.fileno())
        if head.entries <= 2:
            _sync_folder(self.path.parent)
        return head

    def _resume(self, file: BinaryIO) -> tuple[Head, int]:
        """The log's head, and the size of the half line that a kill left after it, which is now removed."""
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 3 * MAX_LINE))
        *lines, rest = file.read().rsplit(b"\n", 2)
        if rest and (whole := Entry.parse(rest)):
            file.write(b"\n")
            return whole.head, 0
        last = Entry.parse(lines[-1]) if lines else None
        if len(rest) > 2 * MAX_LINE or (lines and last is None):
            advice = "its last entry is damaged; look at it with `fedwright audit`, then move it aside"
            raise OSError(errno.EBADMSG, advice, str(self.path))
        if rest:
            file.truncate(size - len(rest))
        return last.head if last else EMPTY, len(rest)


def _write(file: BinaryIO, head: Head, experiment: str, kind: str, facts: dict[str, Fact]) -> Head:
    entry = Entry(
        format=1,
        entry=head.entries + 1,
        time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        experiment=experiment,
        kind=kind,
        facts=facts,
        previous=head.digest,
    )
    if len(line := entry.line) > MAX_LINE:
        raise OSError(errno.EMSGSIZE, f"an audit entry may take at most {MAX_LINE:,} bytes")
    file.write(line)
    return entry.head


def _sync_folder(folder: Path) -> None:
    """A new file is not safe from a power cut until its folder is."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems refuse this
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
