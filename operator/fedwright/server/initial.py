"""The first weights of every run, made by a short-lived process so that the server itself never imports torch."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import JsonValue

from fedwright.api.base import Document
from fedwright.api.images import DataSummary
from fedwright.api.messages.launch import ServerLaunch
from fedwright.api.messages.progress import Failure
from fedwright.api.planning.plan import Run
from fedwright.common.errors import FedwrightError, InputError
from fedwright.server.checkpoints.state import Layout
from fedwright.server.checkpoints.store import ROOT
from fedwright.storage import Storage, open_storage
from fedwright.tasks import kind_with

_STORED = f"{ROOT}initial/"
_START = "start.safetensors"
_INDEX = f"{_STORED}index.json"


class Start(Document):
    file: Path
    group_norm: bool


class Order(Document):
    start: Start | None = None
    first_tensors: dict[str, JsonValue] = {}
    """What the sites' data decide of a new model, as nested lists."""
    resuming: bool = False
    """An experiment that is under way keeps its image size and scaling."""
    runs: list[Run]
    folder: Path
    credentials: Path | None
    base: Path


class FirstModel(NamedTuple):
    layout: Layout
    weights: bytes
    """The tensors that training may change, shared or private."""
    frozen: bytes | None


class Built(Document):
    format: Literal[1] = 1
    layouts: dict[str, Layout] = {}
    files: dict[str, Path] = {}
    """Each is named by its SHA-256."""
    frozen: dict[str, Path] = {}
    """The rest of each model that has frozen tensors, named alike."""
    failure: Failure | None = None

    def model(self, run: Run, read: Callable[[Path], bytes]) -> FirstModel:
        frozen = self.frozen.get(key(run))
        return FirstModel(self.layouts[key(run)], read(self.files[key(run)]), read(frozen) if frozen else None)


def key(run: Run) -> str:
    """Runs with the same key start alike."""
    return run.model_dump_json(include={"model", "strategy", "seed"})


class InitialModels:
    def __init__(self, launch: ServerLaunch, storage: Storage, *, resuming: bool) -> None:
        self._launch, self._storage, self.resuming = launch, storage, resuming
        self._process: subprocess.Popen[bytes] | None = None
        self._built: Built | None = None
        self.runs: list[Run] = []
        """The runs that may be asked for. All are built at once, so that a bad one fails before any training."""
        self.summaries: dict[str, DataSummary] = {}
        self._start: tuple[Callable[[], bytes], bool] | None = None

    def start_from(self, weights: Callable[[], bytes], *, group_norm: bool) -> None:
        """Every run starts from this stored model, so nothing is downloaded."""
        self._start = (weights, group_norm)

    def warm_up(self) -> subprocess.Popen[bytes]:
        """Let the builder import torch while the sites load their data."""
        if self._process is None:
            command = [sys.executable, "-P", "-m", "fedwright.server.builder", str(os.getpid())]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return self._process

    def get(self, run: Run) -> FirstModel:
        if self.resuming and self._built is None and (stored := self._stored(run)):
            return stored
        self._built = self._built or self._build()
        return self._built.model(run, Path.read_bytes)

    def ask(self, order: Order) -> Built:
        process = self.warm_up()
        output, _ = process.communicate(order.model_dump_json().encode())
        if process.returncode:
            raise FedwrightError(
                f"building the first weights ended with status {process.returncode}; see the server's log, and give "
                "the server more memory if it was killed",
                reason="ModelFailed",
            )
        return Built.model_validate_json(output.splitlines()[-1])

    def close(self) -> None:
        if self._process is not None:
            with self._process:
                self._process.kill()

    def _stored(self, run: Run) -> FirstModel | None:
        def read(file: Path) -> bytes:
            data = self._storage.get(_STORED + file.name) or b""
            if hashlib.sha256(data).hexdigest() != file.name:
                raise ValueError(f"{file.name} is damaged")
            return data

        try:
            return Built.model_validate_json(self._storage.get(_INDEX) or b"").model(run, read)
        except (ValueError, KeyError):
            return None

    def _build(self) -> Built:
        runs, launch = list({key(run): run for run in self.runs}.values()), self._launch
        order = Order(
            resuming=self.resuming, runs=runs, folder=launch.scratch, credentials=launch.credentials, base=launch.base
        )
        if self._start:
            open_storage(str(launch.scratch)).put(_START, self._start[0]())
            order = order.model_copy(update={"start": Start(file=launch.scratch / _START, group_norm=self._start[1])})
        else:
            tensors = kind_with(runs[0].head).scoring.first_tensors(self.summaries)
            order = order.model_copy(update={"first_tensors": {name: each.tolist() for name, each in tensors.items()}})
        built = self.ask(order)
        if failure := built.failure:
            raise (InputError if failure.bad_input else FedwrightError)(failure.message, reason=failure.reason)
        if launch.spec.study:  # so that a server that resumes needs neither torch nor the model hub
            for file in {*built.files.values(), *built.frozen.values()}:
                self._storage.put(_STORED + file.name, file.read_bytes())
            self._storage.put(_INDEX, built.model_dump_json().encode())
        return built
