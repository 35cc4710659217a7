"""Starting an experiment's processes, following them, and saying how they ended."""

import os
import re
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from fedwright.api.load import Experiment, load_experiment
from fedwright.api.messages.launch import ServerLaunch, SiteLaunch
from fedwright.api.messages.progress import Failure, Progress
from fedwright.api.planning.plan import POOLED, needs_pooling
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.promotion import Verdict
from fedwright.common.devices import DeviceChoice, require_choice
from fedwright.common.errors import FedwrightError, InputError, SiteCode
from fedwright.common.machine import usable_cpus
from fedwright.data.across_sites import shared_warnings
from fedwright.local.folder import OutputFolder, claim
from fedwright.local.memory import memory_warnings
from fedwright.local.process import Process
from fedwright.local.shared_patients import at_site, keep_apart
from fedwright.promotion.finished import reopen
from fedwright.results.publish import read_result, read_skip
from fedwright.results.schema import SKIPPED_FILE, Result
from fedwright.server.refusals import DROPPED
from fedwright.site.dataset import SiteDataset
from fedwright.storage import open_storage
from fedwright.storage.state_volume import Volume
from fedwright.transport.certificates import Credentials, Identity, Role, create_authority, issue
from fedwright.transport.control import Control

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Finished:
    result: Result | None
    """None if the run was skipped, because nothing had changed since its registry's last run."""
    verdict: Verdict | None
    """What the promotion gate decided, if the spec has one."""
    folder: Path
    own_models: list[Path]
    """The models that personalised strategies left at the sites."""
    notes: list[Path]
    """The sites' lists of files that were left out."""
    states: Path
    """The folder of the sites' state, which names patients."""


def run(
    file: Path,
    out: Path,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    device: DeviceChoice = "auto",
) -> Finished:
    """Run the experiment in `file`, or resume it if `out` holds part of it."""
    require_choice(device)
    experiment, base = load_experiment(file), file.resolve().parent
    with claim(out, experiment.spec, base) as folder:
        launcher = _Launcher(experiment, base, folder, device)
        storage = open_storage(str(folder.path))
        if result := read_result(storage):
            launcher.require_same_data(result)
        else:
            storage.delete([SKIPPED_FILE])  # the data may have changed since
            launcher.run(on_progress)
            result = read_result(storage)
        verdict = reopen(folder.path, result, experiment.spec, base) if result else read_skip(storage)
        folder.tidy()
        volumes = [launcher.volume(site.name) for site in experiment.spec.sites]
        for volume in volumes:
            volume.discard_private()
        models = [model for volume in volumes for model in volume.model_files()]
        notes = [volume.notes_file for volume in volumes if volume.notes_file.exists()]
        return Finished(result, verdict, folder.path, models, notes, volumes[0].root.parent)


def open_dataset(
    experiment: Experiment, site: str, base: Path, state: Path, uid: str, dataset: str = "data"
) -> SiteDataset:
    """A site's data as its process would find it, outside a run."""
    launch = SiteLaunch(
        name=experiment.metadata.name,
        uid=uid,
        spec=experiment.spec,
        address="",
        certificates=state,
        site=site,
        data=_data_folder(experiment.spec, site, base),
        dataset=dataset,
        state=state,
        device="cpu",
    )
    return SiteDataset(launch)


def _data_folder(spec: ExperimentSpec, site: str, base: Path) -> Path | None:
    """A site's `data.path`, which is relative to the YAML file's folder `base`."""
    path = spec.site(site).data.path
    return None if path is None else base / os.path.expanduser(path)  # noqa: PTH111 (Path's raises for unknown users)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class _Launcher:
    def __init__(self, experiment: Experiment, base: Path, folder: OutputFolder, device: DeviceChoice) -> None:
        self._device, self._warnings = device, list[str]()
        self._name, self._spec, self._base, self._folder = experiment.metadata.name, experiment.spec, base, folder
        self._authority = create_authority()
        self._address = free_address()
        threads = max(1, usable_cpus() // len(self._spec.sites))
        self._sites = [self._site_launch(site.name, index, threads) for index, site in enumerate(self._spec.sites)]

    def volume(self, site: str) -> Volume:
        return Volume(self._folder.state(site), self._folder.uid)

    def require_same_data(self, result: Result) -> None:
        for launch in self._sites:
            before = result.data.get(launch.site)
            if before and before.fingerprint != _dataset(launch).check().summary.fingerprint:
                raise InputError(
                    f"--out: {self._folder.path} holds a result, and site {launch.site}'s images or labels have "
                    "changed since; choose another folder"
                )

    def run(self, on_progress: Callable[[Progress], None]) -> None:
        launches = list(self._sites)
        datasets = [_dataset(launch) for launch in launches]  # most mistakes show here, before anything slow
        self._warnings = memory_warnings(self._spec)
        on_progress(Progress(warnings=self._warnings))
        shared = keep_apart(datasets)
        self._warnings = [*self._warnings, *shared_warnings(shared)]
        if needs_pooling(self._spec):  # it trains while the sites are idle
            launches.append(self._site_launch(POOLED, 0, usable_cpus()).model_copy(update={"pooled": self._sites}))
        with ExitStack() as stack:
            sites = {}
            for launch in launches:
                self.volume(launch.site).error_file.unlink(missing_ok=True)
                sites[launch.site] = self._start("fedwright.site", f"site-{launch.site}", launch, launch.threads or 1)
                stack.callback(sites[launch.site].stop)
            server = self._start("fedwright.server", "server", self._server_launch(shared), 1)
            stack.callback(server.stop)
            control = Control(self._address, self._folder.uid, self._credentials("operator"))
            stack.callback(control.close)
            self._follow(control, server, sites, on_progress)

    def _follow(
        self, control: Control, server: Process, sites: dict[str, Process], on_progress: Callable[[Progress], None]
    ) -> None:
        last, reached = Progress(warnings=self._warnings), set[tuple[int, str, int]]()
        on_progress(last)
        while last.phase != "Succeeded":
            time.sleep(_POLL_SECONDS)
            progress = control.progress() or last
            noted = [f"site {site}: {text}" for site, process in sites.items() for text in process.warnings()]
            progress = progress.model_copy(
                update={"warnings": [*dict.fromkeys(self._warnings + progress.warnings + noted)]}
            )
            if progress.failure:
                raise self._error(progress.failure, sites)
            if (place := (progress.run, progress.title, progress.round)) not in reached:
                reached.add(place)  # a restarted server reports its old places again, which is no progress
                for process in (server, *sites.values()):
                    process.restarts = 0
            if progress != last:
                on_progress(last := progress)
            if (status := server.ended()) is not None:
                raise FedwrightError(f"the server ended with status {status}; see {server.log}")
            for site, process in sites.items():
                if process.ended():
                    control.drop(site)

    def _error(self, failure: Failure, sites: dict[str, Process]) -> FedwrightError:
        """Whoever runs this has the data, so they get the details that a hub never sees."""
        details = []
        for site, process in sites.items():
            if failure.reason in (*SiteCode, DROPPED) and re.search(rf"site {site}[: ]", failure.message):
                if (file := self.volume(site).error_file).exists():
                    details.append(f"site {site}: {file.read_text('utf-8', 'replace').strip()}")
                elif failure.reason == DROPPED:
                    details.append(f"site {site} ended with status {process.ended()}; see {process.log}")
        # The details of bad data say all that the advice does, and nobody asked to drop a site that ended.
        advice = [] if details and (failure.bad_input or failure.reason == DROPPED) else [failure.message]
        if details and failure.reason == SiteCode.GPU_MISSING:  # the advice is for a cluster
            advice, details = details, ["Use --device cpu, or mend the GPU."]
        message = "\n".join(advice + details)
        return (InputError if failure.bad_input else FedwrightError)(message, reason=failure.reason)

    def _start(self, module: str, name: str, launch: ServerLaunch | SiteLaunch, threads: int) -> Process:
        launch_file, log = self._folder.scratch / f"{name}.json", self._folder.logs / f"{name}.log"
        return Process(module, launch, launch_file, log, threads)

    def _server_launch(self, shared: dict[str, int]) -> ServerLaunch:
        return ServerLaunch(
            name=self._name,
            uid=self._folder.uid,
            spec=self._spec,
            address=self._address,
            certificates=self._credentials("server").write(self._folder.scratch / "server-tls"),
            parent=os.getpid(),
            results=str(self._folder.path),
            scratch=self._folder.scratch,
            base=self._base,
            shared_patients=shared,
        )

    def _site_launch(self, site: str, index: int, threads: int) -> SiteLaunch:
        return SiteLaunch(
            name=self._name,
            uid=self._folder.uid,
            spec=self._spec,
            address=self._address,
            certificates=self._credentials("site", site).write(self._folder.scratch / f"site-{site}-tls"),
            parent=os.getpid(),
            site=site,
            data=None if site == POOLED else _data_folder(self._spec, site, self._base),
            dataset="data",
            state=self._folder.state(site),
            device=self._device,
            index=index,
            threads=threads,
        )

    def _credentials(self, role: Role, site: str = "") -> Credentials:
        return issue(self._authority, Identity(self._folder.uid, role, site))


def _dataset(launch: SiteLaunch) -> SiteDataset:
    with at_site(launch.site):
        return SiteDataset(launch)
