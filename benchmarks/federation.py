"""fedwright's real server with sites of a chosen kind, over mutual TLS, checkpointing to a folder."""

import itertools
import statistics
import sys
from pathlib import Path
from typing import Literal

from benchmarks.lab import Failed, Lab
from fedwright.api.messages.launch import Launch, ServerLaunch, SiteLaunch
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.common.machine import usable_cpus
from fedwright.results.publish import read_result
from fedwright.storage import open_storage
from fedwright.transport.certificates import Identity, Role, create_authority, issue

PORT, _UID = 17000, "benchmark"

Sites = Literal["real", "nudging", "stand-in"]
_PROGRAMS = {"real": "fedwright.site", "nudging": "benchmarks.nudging_site"}


def resnet_spec(sites: int, rounds: int, training: dict | None = None, **fields: object) -> dict:
    """ResNet18 on the least data that a site accepts. `fields` replace top-level ones."""
    return {
        "task": {"preset": "oct", "classes": ["normal", "amd"], "imageSize": 32},
        "model": {"name": "resnet18", "pretrained": False},
        "training": {"rounds": rounds, "patience": 0} | (training or {}),
        "sites": [{"name": f"site-{number}", "data": {"synthetic": {"images": 40}}} for number in range(sites)],
    } | fields


def threads_per_site(sites: int) -> int:
    """As `fedwright run` shares the cores."""
    return max(1, usable_cpus() // sites)


def run(lab: Lab, spec: dict, sites: Sites, dial: int = PORT) -> dict:
    """Run to the end. The sites connect to the port `dial`. A round ends when its checkpoint is committed."""
    experiment, authority = ExperimentSpec.model_validate(spec), create_authority()
    threads = threads_per_site(len(experiment.sites))

    def launch(kind: type[Launch], role: Role, port: int, **fields: object) -> Path:
        name = fields.get("site", role)
        certificates = issue(authority, Identity(_UID, role, fields.get("site", ""))).write(lab.folder / f"{name}-tls")
        shared = {"name": "benchmark", "uid": _UID, "spec": experiment, "address": f"127.0.0.1:{port}"}
        file = lab.folder / f"{name}.json"
        file.write_text(kind(**shared, certificates=certificates, **fields).model_dump_json())
        return file

    file = launch(ServerLaunch, "server", PORT, results=str(lab.folder / "results"), scratch=lab.folder / "scratch")
    server = lab.start("server", sys.executable, "-m", "fedwright.server", file)
    memory = lab.watch(server)
    settings = {"data": None, "dataset": "data", "device": "cpu", "threads": threads}
    files = [
        launch(SiteLaunch, "site", dial, site=site.name, state=lab.folder / site.name, **settings)
        for site in experiment.sites
    ]
    if sites == "stand-in":
        lab.start("sites", sys.executable, "-m", "benchmarks.stand_in", *files)
    else:
        for file in files:
            lab.start(file.stem, sys.executable, "-m", _PROGRAMS[sites], file, OMP_NUM_THREADS=threads)
    lab.wait(lambda: server.times("the results are stored") or server.times(" ERROR "), 600)
    if server.times(" ERROR "):
        raise Failed("".join(line for _, line in server.lines[-15:]))

    rounds = read_result(open_storage(str(lab.folder / "results"))).runs[0].rounds
    ends = [server.times(f"round {each.round}: validation")[0] for each in rounds]
    work = [max(each.train_seconds.values()) + max(each.evaluate_seconds.values()) for each in rounds]
    size = (lab.folder / "results/model.safetensors").stat().st_size
    return {"round_ends": ends, "work_seconds": work, "memory": memory.summary(), "model_bytes": size}


def round_times(outcome: dict) -> list[float]:
    """The seconds between consecutive checkpoints, which leaves out the first round and its warming up."""
    return [end - start for start, end in itertools.pairwise(outcome["round_ends"])]


def median_round(outcome: dict) -> float:
    return statistics.median(round_times(outcome))
