"""What a site keeps on its state volume for one experiment."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import xxhash
from pydantic import ValidationError

from fedwright.api.base import Document
from fedwright.api.messages.protocol import Stamp
from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.files import PARTIAL_SUFFIX, write_atomically

TRAINED = "trained"
_PRIVATE_NAME = re.compile(r"(?P<stem>(?P<epoch>\d+)-run\d+-round\d+)-(?P<checksum>[0-9a-f]{32})\.safetensors")


def _stem(stamp: Stamp) -> str:
    return f"{stamp.epoch}-run{stamp.run}-round{stamp.round}"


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

    def trained_file(self, training_set: str) -> Path:
        """Outside any data set's folder, since a data folder that moves counts as a new data set."""
        return self.root / TRAINED / f"{training_set}.safetensors"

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
        kept = {_stem(other) for other in keep} - {_stem(stamp)}
        with self._writing():
            for file in self._private.glob("*"):
                own = _PRIVATE_NAME.fullmatch(file.name)
                unwanted = own and own["stem"] not in kept and int(own["epoch"]) <= stamp.epoch
                if unwanted or file.suffix == PARTIAL_SUFFIX:
                    file.unlink(missing_ok=True)
            write_atomically(self._private_file(stamp, xxhash.xxh3_128_hexdigest(data)), data)

    def load_private(self, stamp: Stamp) -> bytes:
        what, checksum = f"the private state after round {stamp.round}", self.private_checksum(stamp)
        try:
            data = self._private_file(stamp, checksum).read_bytes()
        except OSError as error:
            raise SiteError(SiteCode.STATE_LOST, f"{what} is gone from {self._private}: {error.strerror}") from error
        if xxhash.xxh3_128_hexdigest(data) != checksum:
            raise SiteError(SiteCode.STATE_LOST, f"{what} is damaged: {self._private_file(stamp, checksum)}")
        return data

    def private_checksum(self, stamp: Stamp) -> str:
        """What a private state's file is named after, or nothing if there is none."""
        names = (_PRIVATE_NAME.fullmatch(file.name) for file in self._private.glob(f"{_stem(stamp)}-*"))
        return next((name["checksum"] for name in names if name), "")

    def discard_private(self) -> None:
        """Remove what only a running experiment needs, and what a killed process was writing."""
        shutil.rmtree(self._private, ignore_errors=True)
        for partial in self.folder.rglob(f".*{PARTIAL_SUFFIX}"):
            with suppress(OSError):
                partial.unlink()

    def claim_test(self, name: str, digest: str) -> bool:
        """Whether a test may run: each takes place once, and can only be repeated on the very same model."""
        file = self.folder / "tested" / f"{name}.json"
        if file.exists():
            try:
                return Tested.model_validate_json(file.read_bytes()).digest == digest
            except ValidationError as error:
                raise SiteError(SiteCode.STATE_LOST, f"{file} is damaged") from error
        self.write(file, Tested(digest=digest).model_dump_json().encode())
        return True

    def _private_file(self, stamp: Stamp, checksum: str) -> Path:
        return self._private / f"{_stem(stamp)}-{checksum}.safetensors"

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            detail = f"cannot write to {self.folder}: {error.strerror}; make room there or fix its permissions"
            raise SiteError(SiteCode.STATE_UNWRITABLE, detail) from error
