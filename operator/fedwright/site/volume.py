"""What a site keeps on its state volume for one experiment."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from fedwright.api.base import Document
from fedwright.api.protocol import Stamp
from fedwright.errors import SiteCode, SiteError
from fedwright.files import PARTIAL_SUFFIX, write_atomically


class Tested(Document):
    """The model that a test was run on."""

    format: Literal[1] = 1
    digest: str


class Volume:
    def __init__(self, root: Path, uid: str) -> None:
        self.root = root
        self.folder = root / "experiments" / uid
        self.error_file = self.folder / "error.txt"
        self.notes_file = self.folder / "data-notes.txt"
        self._private = self.folder / "private"

    def dataset(self, name: str) -> Path:
        return self.root / "datasets" / name

    def model_file(self, label: str | None) -> Path:
        """Where the site's own model goes. In a study, `label` tells the runs apart."""
        suffix = f"-{re.sub(r'[^A-Za-z0-9.]+', '-', label).strip('-')}" if label else ""
        return self.folder / f"model{suffix}.safetensors"

    def model_files(self) -> list[Path]:
        return sorted(self.folder.glob("model*.safetensors"))

    def write(self, path: Path, data: bytes) -> None:
        with self._writing():
            write_atomically(path, data)

    def record_error(self, detail: str) -> None:
        with suppress(SiteError):  # the volume may be the very thing that failed
            self.write(self.error_file, f"{detail}\n".encode(errors="backslashreplace"))

    def save_private(self, stamp: Stamp, data: bytes, keep: list[Stamp]) -> None:
        """Store a round's private state, after removing those that no checkpoint of this server refers to."""
        kept = {self._private_file(other) for other in keep}
        with self._writing():
            for file in self._private.glob("*"):
                if file.suffix == PARTIAL_SUFFIX or (file not in kept and int(file.name.split("-")[0]) <= stamp.epoch):
                    file.unlink(missing_ok=True)
            write_atomically(self._private_file(stamp), data)

    def load_private(self, stamp: Stamp) -> bytes:
        try:
            return self._private_file(stamp).read_bytes()
        except OSError as error:
            raise SiteError(
                SiteCode.STATE_LOST, f"the private state after round {stamp.round} is gone: {error}"
            ) from error

    def discard_private(self) -> None:
        shutil.rmtree(self._private, ignore_errors=True)

    def claim_test(self, name: str, digest: str) -> bool:
        """Whether a test may run: each takes place once, and can only be repeated on the very same model."""
        file = self.folder / "tested" / f"{name}.json"
        if file.exists():
            return Tested.model_validate_json(file.read_bytes()).digest == digest
        self.write(file, Tested(digest=digest).model_dump_json().encode())
        return True

    def _private_file(self, stamp: Stamp) -> Path:
        return self._private / f"{stamp.epoch}-run{stamp.run}-round{stamp.round}.safetensors"

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            detail = f"cannot write to {self.folder}: {error.strerror}; make room there or fix its permissions"
            raise SiteError(SiteCode.STATE_UNWRITABLE, detail) from error
