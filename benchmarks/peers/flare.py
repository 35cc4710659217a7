"""FedAvg on a provisioned FLARE deployment with mutual TLS, under the fastest settings that we found."""

import io
import json
import shutil
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from benchmarks.lab import Failed, Lab, Program
from benchmarks.peers.work import Work, offer

_SERVER, _ADMIN, _PORT = "localhost", "admin@lab.test", 18002
_SCRIPT = "flare_site.py"
_POLL_SECONDS = 0.05  # FLARE's defaults are 2 s for a site and 0.5 s for the server
_BUILDERS = "workspace.WorkspaceBuilder static_file.StaticFileBuilder cert.CertBuilder signature.SignatureBuilder"


def run(lab: Lab, work: Work) -> dict:
    """Provisioning and the job's export come before the clock starts, and the daemons' shutdown after it stops."""
    from nvflare.fuel.flare_api.flare_api import new_secure_session

    sites, rounds = list(work["sites"]), work["rounds"]
    environment = offer(work, lab.folder) | {"HOME": lab.folder, "TMPDIR": lab.folder, "MALLOC_ARENA_MAX": 2}
    job, kits = _export(lab.folder, work), _provision(lab, sites)

    def daemon(name: str, role: str, *settings: str) -> Program:
        """What a kit's start.sh runs, without its restart loop."""
        command = [sys.executable, "-m", f"nvflare.private.fed.app.{role}.{role}_train", "-m", kits / name]
        options = ["-s", f"fed_{role}.json", "--set", "secure_train=true", "org=lab", "config_folder=config"]
        return lab.start(name, *command, *options, *settings, **environment)

    launched = time.monotonic()
    server = daemon(_SERVER, "server")
    memory = lab.watch(server)
    lab.wait_for_port(_PORT)
    daemons = [server, *(daemon(site, "client", f"uid={site}") for site in sites)]
    with closing(new_secure_session(_ADMIN, str(kits / _ADMIN))) as session:
        lab.wait(lambda: len(session.get_system_info().client_info) == len(sites))
        job_id = session.submit_job(str(job))
        lab.wait(lambda: server.times("Round 0 started"))
        lab.wait(lambda: not any(map(_runs_job, daemons)), 120 * rounds)
        seconds = time.monotonic() - launched
        lab.wait(lambda: session.get_job_meta(job_id)["status"].startswith("FINISHED"))
    if len(server.times(f"Aggregated {len(sites)}/{len(sites)} results")) != rounds:
        raise Failed("FLARE did not finish every round")
    if work["keep"]:
        _keep(lab.folder, work["keep"])
    ends = [server.times(f"Round {number} started")[0] for number in range(1, rounds)] + server.times("Finished FedAvg")
    return {"seconds": seconds, "round_ends": ends, "memory": memory.summary()}


def _runs_job(daemon: Program) -> bool:
    try:
        return any(child.status() != psutil.STATUS_ZOMBIE for child in psutil.Process(daemon.process.pid).children())
    except psutil.NoSuchProcess:  # a child has just ended, but another may not have
        return True


def _export(folder: Path, work: Work) -> Path:
    from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
    from nvflare.client.config import ExchangeFormat

    shutil.copy(Path(__file__).with_name(_SCRIPT), folder)  # FLARE finds a script again only by a relative name
    FedAvgRecipe(
        name="job",
        model={"class_path": "benchmarks.peers.loop.Net", "args": {"start": work["start"] or ""}},
        min_clients=len(work["sites"]),
        num_rounds=work["rounds"],
        train_script=_SCRIPT,
        launch_external_process=True,  # the in-process executor sleeps for half a second at a time
        server_expected_format=ExchangeFormat.PYTORCH,
    ).export(str(folder))
    with _editing(folder / "job/app/config/config_fed_server.json") as config:
        config["server"] = {"task_request_interval": _POLL_SECONDS}
        config["workflows"][0]["args"]["task_check_period"] = _POLL_SECONDS
    return folder / "job"


def _provision(lab: Lab, sites: list[str]) -> Path:
    builders = [{"path": f"nvflare.lighter.impl.{name}"} for name in _BUILDERS.split()]
    builders[1]["args"] = {"scheme": "tcp"}
    participants = [
        {"name": _SERVER, "type": "server", "org": "lab", "fed_learn_port": _PORT},
        {"name": _ADMIN, "type": "admin", "org": "lab", "role": "project_admin"},
        *({"name": site, "type": "client", "org": "lab"} for site in sites),
    ]
    project = {"api_version": 3, "name": "lab", "builders": builders, "participants": participants}
    (lab.folder / "project.yml").write_text(json.dumps(project))
    lab.finish(lab.start("provision", "nvflare", "provision", "-p", "project.yml", "-w", "kits", HOME=lab.folder))
    kits = lab.folder / "kits/lab/prod_00"
    with _editing(kits / _SERVER / "local/resources.json.default") as config:  # the default stores outlive a run
        config["snapshot_persistor"]["args"]["storage"]["args"]["root_dir"] = str(lab.folder / "snapshots")
        manager = next(component for component in config["components"] if component["id"] == "job_manager")
        manager["args"]["uri_root"] = str(lab.folder / "jobs")
    return kits


def _keep(folder: Path, target: str) -> None:
    """FLARE zips a finished job's workspace into its job store."""
    import torch
    from safetensors.torch import save_file

    (workspace,) = (folder / "jobs").glob("*/workspace")
    with zipfile.ZipFile(workspace) as archive:
        checkpoint = torch.load(io.BytesIO(archive.read("app_server/FL_global_model.pt")), weights_only=True)
    save_file(dict(checkpoint["model"]), target)


@contextmanager
def _editing(path: Path) -> Iterator[dict]:
    content = json.loads(path.read_text())
    yield content
    path.write_text(json.dumps(content))
