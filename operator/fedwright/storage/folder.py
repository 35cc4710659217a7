"""Storage in a local folder."""

import errno
import fcntl
import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fedwright.common.errors import FedwrightError, InputError
from fedwright.common.files import PARTIAL_SUFFIX, write_atomically
from fedwright.storage.base import Names, Reason, Storage

_CLOCK_SLACK_SECONDS = 2
_PARTIAL = f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"


class FolderStorage(Storage):
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self._opened = time.time()
        self.url = str(self._root)

    def _write(self, name: str, data: bytes) -> None:
        path = self._root / name
        with _explained("write", path):
            self._sweep(path.parent)
            write_atomically(path, data)

    def _swap(self, name: str, expected: bytes | None, data: bytes) -> bool:
        path = self._root / name
        with _explained("write", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.with_name(f".{path.name}.lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if unchanged := self._read(name) == expected:
                    self._write(name, data)
        return unchanged

    def _read(self, name: str) -> bytes | None:
        with _explained("read", self._root / name), suppress(FileNotFoundError):
            return (self._root / name).read_bytes()
        return None

    def _digest(self, name: str) -> str | None:
        path = self._root / name
        with _explained("read", path), suppress(FileNotFoundError), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def _names(self, prefix: str) -> Names:
        folder, _, start = prefix.rpartition("/")
        with _explained("list", self._root / folder):
            tops = [path for path in (self._root / folder).glob("*") if path.name.startswith(start)]
            paths = [path for top in tops for path in (top, *top.rglob("*")) if path.is_file()]
        return [path.relative_to(self._root).as_posix() for path in paths if not path.match(_PARTIAL)]

    def _remove(self, name: str) -> None:
        with _explained("delete", self._root / name):
            (self._root / name).unlink(missing_ok=True)
        with suppress(OSError):  # as in a bucket, a folder lasts only while it holds a file
            for folder in Path(name).parents[:-1]:
                (self._root / folder).rmdir()

    def _sweep(self, folder: Path) -> None:
        """Remove what a killed process was writing, which can be as large as a checkpoint."""
        for partial in folder.glob(_PARTIAL):
            with suppress(FileNotFoundError):
                if partial.stat().st_mtime < self._opened - _CLOCK_SLACK_SECONDS:
                    partial.unlink()


@contextmanager
def _explained(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        what = f"cannot {action} {path}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise FedwrightError(
                f"{what}: the disk is full; free some space and start again, which resumes", reason=Reason.FULL
            ) from error
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise InputError(
                f"{what}: {error.strerror}; change the permissions, or choose another place", reason=Reason.DENIED
            ) from error
        if error.errno in (errno.EEXIST, errno.ENOTDIR, errno.EISDIR):
            raise InputError(
                f"{what}: a file is where a folder should be, or the reverse; correct the path", reason=Reason.INVALID
            ) from error
        raise FedwrightError(f"{what}: {error.strerror}; check the disk", reason=Reason.FAILED) from error
