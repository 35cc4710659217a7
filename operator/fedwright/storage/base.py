"""What every kind of storage does."""

import hashlib
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable
from enum import StrEnum

from fedwright.common.errors import FedwrightError

Names = list[str]


class Reason(StrEnum):
    """The `reason` of a storage error."""

    INVALID = "StorageInvalid"
    CREDENTIALS_MISSING = "StorageCredentialsMissing"
    CREDENTIALS_REFUSED = "StorageCredentialsRefused"
    DENIED = "StorageDenied"
    BUCKET_MISSING = "BucketMissing"
    FILE_MISSING = "FileMissing"
    UNTRUSTED = "StorageUntrusted"
    UNREACHABLE = "StorageUnreachable"
    FULL = "StorageFull"
    CORRUPT = "StorageCorrupt"
    FAILED = "StorageFailed"


class Storage(ABC):
    """Named files below `url`. A name is a relative path with forward slashes."""

    url: str

    def put(self, name: str, data: bytes) -> None:
        """Store `data` whole or not at all."""
        self._write(_checked(name), data)

    def put_verified(self, name: str, data: bytes) -> str:
        """Like `put`, and then prove it by reading the file back. Returns its SHA-256; one that differs is removed."""
        self.put(name, data)
        digest = hashlib.sha256(data).hexdigest()
        if self._digest(name) != digest:
            self.delete([name])
            raise FedwrightError(
                f"{self.url}/{name} reads back differently than it was written; check the storage's health, and that "
                "nothing else writes there",
                reason=Reason.CORRUPT,
            )
        return digest

    def swap(self, name: str, expected: bytes | None, data: bytes) -> bool:
        """Store `data` only if the file still holds `expected`, or with None does not exist. Says whether it did."""
        return self._swap(_checked(name), expected, data)

    def get(self, name: str) -> bytes | None:
        """The file's content, or None if there is no such file."""
        return self._read(_checked(name))

    def list(self, prefix: str = "") -> Names:
        """The sorted names that start with `prefix`, at any depth."""
        _checked(f"{prefix}name")
        return sorted(self._names(prefix))

    def delete(self, names: Iterable[str]) -> None:
        """Remove those of the files that exist."""
        for name in names:
            self._remove(_checked(name))

    def probe(self, *, swaps: bool = False) -> None:
        """Try everything that an experiment will need, so that a wrong setting fails within seconds.

        A registry also needs `swaps`.
        """
        name = f".probe-{uuid.uuid4().hex}"
        self.put_verified(name, b"fedwright can write here\n")
        try:
            self.list(name)
        finally:
            self.delete([name])
        if swaps:
            self._probe_swaps(f"{name}-swap")

    def _probe_swaps(self, name: str) -> None:
        try:
            works = self.swap(name, None, b"1") and self.swap(name, b"1", b"2") and self.get(name) == b"2"
        finally:
            self.delete([name])
        if not works:
            raise FedwrightError(
                f"{self.url} refuses to replace a file on the condition that it is unchanged, which a registry needs; "
                "upgrade the store, or keep the registry in another",
                reason=Reason.FAILED,
            )

    @abstractmethod
    def _write(self, name: str, data: bytes) -> None: ...

    @abstractmethod
    def _swap(self, name: str, expected: bytes | None, data: bytes) -> bool: ...

    @abstractmethod
    def _read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def _digest(self, name: str) -> str | None:
        """The stored file's SHA-256, without holding the file in memory."""

    @abstractmethod
    def _names(self, prefix: str) -> Names: ...

    @abstractmethod
    def _remove(self, name: str) -> None: ...


def _checked(name: str) -> str:
    if {"", ".", ".."} & set(name.split("/")):
        raise ValueError(f"{name!r} is not a name below the storage's root")
    return name
