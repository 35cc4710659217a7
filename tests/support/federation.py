"""The real server, sites and transport as threads of the test's process, which spares starting torch for each."""

import hashlib
import json
import os
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from flwr.app import Context, RecordDict

from fedwright.api.messages.launch import ServerLaunch, SiteLaunch
from fedwright.api.planning.plan import POOLED, needs_pooling, participants
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.local.launcher import free_address
from fedwright.local.states import states_of
from fedwright.results.publish import read_result
from fedwright.server.app import server_app
from fedwright.server.initial import InitialModels
from fedwright.server.progress import Tracker
from fedwright.site.app import SiteApp
from fedwright.storage import open_storage
from fedwright.transport import node
from fedwright.transport.certificates import Identity, create_authority, issue
from fedwright.transport.grid import StreamGrid
from fedwright.transport.listener import Listener

UID = "test-uid"
_TORCH = threading.Lock()  # sites share torch's random generator here, so they take turns


def outcome(folder):
    """What no fault may change: the hash of every model, the sites' own too, and each figure that is not a time."""
    states = states_of(str(folder)) if (folder / "experiment.json").exists() else folder / "sites"
    files = [folder / "model.safetensors", *sorted(states.glob("*/experiments/*/model*.safetensors"))]
    found = {f"{file.parts[-4]}/{file.name}" if index else file.name: file for index, file in enumerate(files)}
    runs = json.loads((folder / "result.json").read_text())["runs"]
    for run in runs:
        run["rounds"] = [(each["trainLoss"], each["validation"], each["missed"]) for each in run["rounds"]]
    return {name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in found.items()} | {"runs": runs}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Crash(Exception):
    """Ends a server as a kill would: it stores nothing more."""


class Hooked(Tracker):
    """Calls `hooks[n]` in the server's thread, once the n-th round of this server is checkpointed."""

    def __init__(self, hooks):
        super().__init__()
        self.hooks, self.count = hooks, 0

    def count_round(self):
        self.count += 1
        self.hooks.get(self.count, lambda: None)()


def crash():
    raise Crash


def build_in_this_process(patch):
    """Spare each experiment the seconds that its builder takes to import torch."""
    from fedwright.server import builder

    def ask(self, order):
        with _TORCH:
            return builder.build_all(order)

    patch.setattr(InitialModels, "warm_up", lambda self: None)
    patch.setattr(InitialModels, "ask", ask)


@dataclass
class Lab:
    """One experiment in `folder`. Sites' `data.path` must be absolute."""

    spec: ExperimentSpec
    folder: Path
    address: str = field(default_factory=free_address)
    authority: object = field(default_factory=create_authority)
    tracker: Tracker = field(default_factory=Tracker)

    def credentials(self, role, site=""):
        return issue(self.authority, Identity(UID, role, site))

    def _launch(self):
        return {"name": "test", "uid": UID, "spec": self.spec, "address": self.address, "certificates": self.folder}

    def server_launch(self):
        (self.folder / "scratch").mkdir(parents=True, exist_ok=True)
        return ServerLaunch(**self._launch(), results=str(self.folder), scratch=self.folder / "scratch")

    def site_launch(self, site):
        pooled = site == POOLED and needs_pooling(self.spec)
        return SiteLaunch(
            **self._launch(),
            site=site,
            data=None if pooled else self.spec.site(site).data.path,
            dataset="data",
            state=self.folder / "sites" / site,
            device="cpu",
            threads=1,
            pooled=[self.site_launch(each.name) for each in self.spec.sites] if pooled else [],
        )

    def launch_file(self, name, **changes):
        """What the real program of a site, or of the "server", is started with. It ends with this process."""
        role, site = ("server", "") if name == "server" else ("site", name)
        launch = self.site_launch(site) if site else self.server_launch()
        file, tls = self.folder / "launch" / f"{name}.json", self.folder / "launch" / f"{name}-tls"
        if not tls.exists():
            self.credentials(role, site).write(tls)
        file.write_text(
            launch.model_copy(update={"certificates": tls, "parent": os.getpid()} | changes).model_dump_json()
        )
        return file

    @contextmanager
    def program(self, name, **changes):
        """A site, or the "server", as a real process. Its log is `launch/<name>.log`."""
        file, module = self.launch_file(name, **changes), "server" if name == "server" else "site"
        command = [sys.executable, "-P", "-m", f"fedwright.{module}", file]
        with file.with_suffix(".log").open("ab") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                yield process
            finally:
                process.kill()

    def start_site(self, site, tap=None):
        """`tap(site, message, answer)` stands between the transport and the site: `answer(message)` is its reply."""
        tls = self.credentials("site", site).write(self.folder / "launch" / uuid.uuid4().hex)
        app = SiteApp(self.site_launch(site).model_copy(update={"certificates": tls})).app

        def handle(message, context):
            def answer(message, instead=None):
                with _TORCH:
                    return (instead or app)(message, context)

            return tap(site, message, answer) if tap else answer(message)

        arguments = (handle, self.address, UID, self.credentials("site", site))
        thread = threading.Thread(target=node.serve, args=arguments, daemon=True)
        thread.start()
        return thread

    @contextmanager
    def hub(self):
        grid = StreamGrid(participants(self.spec), self.server_launch().scratch)
        listener = Listener(UID, grid, lambda: self.tracker.progress).listen(self.address, self.credentials("server"))
        try:
            yield grid
        finally:
            grid.finish(False)
            listener.stop(2).wait()

    def serve(self, grid):
        """Be the server, on the grid of `hub`."""
        launch = self.server_launch()
        server_app(launch, self.tracker)(grid, Context(1, 1, {}, RecordDict(), {}))
        return read_result(open_storage(launch.results, launch.credentials))

    def crash_after(self, rounds, tap=None):
        self.tracker = Hooked({rounds: crash})
        with pytest.raises(Crash):
            self.run(tap)
        self.tracker = Tracker()

    def run(self, tap=None, sites=None):
        """Run to the end, or resume, and return the `Result`. The server's error is raised."""
        with self.hub() as grid:
            threads = [self.start_site(site, tap) for site in sites or participants(self.spec)]
            try:
                return self.serve(grid)
            finally:
                grid.finish(False)
                for thread in threads:
                    thread.join(30)
