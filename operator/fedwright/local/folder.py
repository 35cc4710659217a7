"""The output folder of a local run: one run at a time, and one experiment for good."""

import errno
import fcntl
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.common.errors import FedwrightError, InputError
from fedwright.common.files import PARTIAL_SUFFIX
from fedwright.local import states
from fedwright.local.experiment_file import ExperimentFile, read_record, write_record
from fedwright.promotion.recipe import INCIDENTAL
from fedwright.server.checkpoints.store import ROOT, Checkpoints
from fedwright.storage import open_storage

_WRITTEN = ("checkpoints", "figures", "logs", "metrics.csv", "model.safetensors", "report.html", "result.json")


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    uid: str
    states: Path | None = None
    """The sites' state. Only a folder that is thrown away holds it itself."""

    @property
    def scratch(self) -> Path:
        """Keys, launch files and uploads, which a run that is killed leaves behind."""
        return (self.states or self.path) / f".scratch-{self.uid}"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    def state(self, site: str) -> Path:
        return (self.states or self.path) / site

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
            stack.enter_context(_exclusive(path / ".lock", str(path)))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _unwritable(path, error) from error
            raise InputError(f"--out: cannot use {path} as a folder: {error.strerror}; choose another") from None
        try:
            record = _record(path, spec)
            folder = OutputFolder(path.resolve(), record.uid, _open_states(path.resolve(), record, base))
            stack.enter_context(_exclusive(folder.scratch.with_name(f".{record.uid}.lock"), f"a copy of {path}"))
            shutil.rmtree(path / ".scratch", ignore_errors=True)  # where format 1 had it
            shutil.rmtree(folder.scratch, ignore_errors=True)
            folder.scratch.mkdir(mode=0o700)
            stack.callback(shutil.rmtree, folder.scratch, ignore_errors=True)
            folder.logs.mkdir(exist_ok=True)
            yield folder
        except OSError as error:
            raise _unwritable(path, error) from error


@contextmanager
def _exclusive(file: Path, what: str) -> Iterator[None]:
    with file.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another fedwright run is using {what}; wait for it, or choose another --out") from None
        yield


def _open_states(path: Path, record: ExperimentFile, base: Path) -> Path:
    folder = states.states_folder(path, record, base)
    try:
        states.move_out(path, record)
        if record.spec.privacy.differential and not folder.is_dir() and _has_checkpoints(path):
            raise InputError(
                f"--out: {path} holds part of a run whose sites' state, with the privacy that they have spent, is not "
                f"in {folder}; put it there, or set XDG_STATE_HOME as it was"
            )
        states.prepare(folder, path, record, base)
    except OSError as error:
        raise FedwrightError(
            f"cannot write the sites' state to {folder}: {error.strerror or error}; make room, fix its permissions or "
            "set XDG_STATE_HOME to another folder, then run the same command to resume"
        ) from error
    return folder


def _has_checkpoints(path: Path) -> bool:
    return Checkpoints(open_storage(str(path))).exist()


def _unwritable(path: Path, error: OSError) -> FedwrightError:
    return FedwrightError(
        f"cannot write to {path}: {error.strerror}; make room or fix its permissions, then run the same command to "
        "resume"
    )


def _record(path: Path, spec: ExperimentSpec) -> ExperimentFile:
    """The folder's record, which is stored in today's format."""
    stored = read_record(path)
    if stored is None and (taken := [name for name in _WRITTEN if (path / name).exists()]):
        raise InputError(f"--out: {path} already has {taken[0]}, which a run would overwrite; choose another folder")
    uid = str(uuid.uuid4())
    if stored:
        before, now = (each.model_dump(mode="json", exclude=INCIDENTAL) for each in (stored.spec, spec))
        if before == now:
            uid = stored.uid
        elif (path / "result.json").exists() or _has_checkpoints(path):
            raise InputError(
                f"--out: {path} holds an experiment with another spec ({next(_changes('spec', before, now))}); "
                "change it back, or choose another folder"
            )
        states.set_aside(path, stored)
    record = ExperimentFile(uid=uid, spec=spec, states=(stored and stored.states) or uuid.uuid4().hex)
    if record != stored:
        write_record(path, record)
    return record


def _changes(field: str, before: object, now: object) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _changes(f"{field}.{key}", before.get(key), now.get(key))
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for index, pair in enumerate(zip(before, now, strict=True)):
            yield from _changes(f"{field}[{index}]", *pair)
    elif before != now:
        yield f"{field} was {'unset' if before is None else format(str(before), '.60')}"
