"""The output folder of a local run: one run at a time, and one experiment for good."""

import errno
import fcntl
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fedwright.api.base import Document
from fedwright.api.experiment import ExperimentSpec
from fedwright.errors import FedwrightError, InputError
from fedwright.files import PARTIAL_SUFFIX, write_atomically
from fedwright.local.states import SITES, inherit, states_folder
from fedwright.registry.recipe import INCIDENTAL
from fedwright.server.checkpoints import ROOT, Checkpoints
from fedwright.storage import open_storage

_RECORD = "experiment.json"
_WRITTEN = ("checkpoints", "figures", "logs", "sites", "metrics.csv", "model.safetensors", "report.html", "result.json")


class _Record(Document):
    format: Literal[1] = 1
    uid: str
    spec: ExperimentSpec


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    uid: str
    states: Path | None = None
    """Where the sites' state is, if not in this folder."""

    @property
    def scratch(self) -> Path:
        return self.path / ".scratch"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    def state(self, site: str) -> Path:
        return (self.states or self.path / SITES) / site

    def tidy(self) -> None:
        """Remove what a finished experiment's killed processes may have left."""
        shutil.rmtree(self.path / ROOT, ignore_errors=True)
        for folder in (self.path, self.path / "figures"):
            for partial in folder.glob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"):
                partial.unlink(missing_ok=True)


@contextmanager
def claim(path: Path, spec: ExperimentSpec, base: Path = Path()) -> Iterator[OutputFolder]:
    """`base` is the folder that the spec's paths are relative to."""
    with ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context((path / ".lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another fedwright run is using {path}; wait for it, or choose another --out") from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _unwritable(path, error) from error
            raise InputError(f"--out: cannot use {path} as a folder: {error.strerror}; choose another") from None
        try:
            states = states_folder(path.resolve(), spec, base)
            folder = OutputFolder(path.resolve(), _uid(path, spec), states)
            inherit(states, spec, base)
            shutil.rmtree(folder.scratch, ignore_errors=True)
            folder.scratch.mkdir(mode=0o700)
            stack.callback(shutil.rmtree, folder.scratch, ignore_errors=True)
            folder.logs.mkdir(exist_ok=True)
            yield folder
        except OSError as error:
            raise _unwritable(path, error) from error


def _unwritable(path: Path, error: OSError) -> FedwrightError:
    return FedwrightError(
        f"cannot write to {path}: {error.strerror}; make room or fix its permissions, then run the same command to "
        "resume"
    )


def _uid(path: Path, spec: ExperimentSpec) -> str:
    file = path / _RECORD
    if not file.exists():
        if taken := [name for name in _WRITTEN if (path / name).exists()]:
            raise InputError(
                f"--out: {path} already has {taken[0]}, which a run would overwrite; choose another folder"
            )
    else:
        try:
            record = _Record.model_validate_json(file.read_bytes())
        except ValidationError:
            raise InputError(f"--out: {file} is damaged or from a newer release; choose another folder") from None
        before, now = (each.model_dump(mode="json", exclude=INCIDENTAL) for each in (record.spec, spec))
        if before == now:
            return record.uid
        if (path / "result.json").exists() or Checkpoints(open_storage(str(path))).exist():
            raise InputError(
                f"--out: {path} holds an experiment with another spec ({next(_changes('spec', before, now))}); "
                "change it back, or choose another folder"
            )
    record = _Record(uid=str(uuid.uuid4()), spec=spec)
    write_atomically(file, record.model_dump_json().encode())
    return record.uid


def _changes(field: str, before: object, now: object) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _changes(f"{field}.{key}", before.get(key), now.get(key))
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for index, pair in enumerate(zip(before, now, strict=True)):
            yield from _changes(f"{field}[{index}]", *pair)
    elif before != now:
        yield f"{field} was {'unset' if before is None else format(str(before), '.60')}"
