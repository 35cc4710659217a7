"""A folder that receives one experiment's results. Their names come from `result.json`, so none is trusted."""

import hashlib
import os
import re
from pathlib import Path

from fedwright.common.errors import InputError
from fedwright.results.publish import read_result
from fedwright.results.schema import RESULT_FILE, Result
from fedwright.storage.folder import FolderStorage

_PART = r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*"
_NAME = re.compile(rf"{_PART}(/{_PART})*")


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class ResultFolder:
    def __init__(self, path: Path, result: Result) -> None:
        self.path, self._storage = path, FolderStorage(path)
        held = read_result(self._storage)
        if held and held.uid != result.uid:
            raise InputError(f"--out: {path} holds the results of another experiment; choose another folder")
        self._is_its_own = held is not None

    def holds(self, name: str, digest: str) -> bool:
        data = self._storage.get(self._inside(name))
        return data is not None and sha256(data) == digest

    def lacking(self, digests: dict[str, str]) -> list[str]:
        """The files that have yet to be written. Raises if one would replace a file that is not this experiment's."""
        names = [name for name, digest in digests.items() if not self.holds(name, digest)]
        for name in [] if self._is_its_own else names:
            if os.path.lexists(self.path / name):
                raise InputError(f"--out: {self.path} already has another {name}; choose another folder")
        return names

    def write(self, name: str, data: bytes) -> None:
        self._storage.put(self._inside(name), data)

    def remove(self, name: str) -> None:
        self._storage.delete([self._inside(name)])

    def finish(self, result_json: bytes) -> None:
        """Comes last, since `result.json` says that the other files are whole."""
        self._storage.put(RESULT_FILE, result_json)

    def _inside(self, name: str) -> str:
        if not _NAME.fullmatch(name) or name == RESULT_FILE:
            raise InputError(
                f"{RESULT_FILE} lists {name!r}, which is no name of a result file; it was altered, so restore it"
            )
        if not Path(os.path.realpath((self.path / name).parent)).is_relative_to(os.path.realpath(self.path)):
            raise InputError(f"--out: a link leads {self.path / name} out of that folder; remove the link")
        return name
