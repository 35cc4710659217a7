"""What secure aggregation and differential privacy cost in AUC and time, on Kermany's scans dealt to three sites."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.commands import FEDWRIGHT
from benchmarks.lab import ROOT, Failed, Unavailable
from benchmarks.page import table
from fedwright.api.resources.training import Model
from fedwright.common.errors import InputError
from fedwright.models import pretrained
from fedwright.results.publish import read_result
from fedwright.storage import open_storage

SITES, PATIENT, ROUNDS = ("north", "south", "east"), r"-(\d+)-", 20
DIFFERENTIAL = {"epsilon": 8, "delta": 1e-5}


def privacy(quick: bool) -> str:
    scans = Path(os.environ.get("FEDWRIGHT_TEST_DATA", ""), "oct/kermany")
    if not scans.is_dir():
        raise Unavailable("FEDWRIGHT_TEST_DATA does not name the folder that holds oct/kermany")
    try:
        pretrained.fetch(Model(), None, ROOT)  # keeps the download out of the first run's time
    except InputError as error:
        raise Unavailable(str(error)) from error
    rounds, rows = 1 if quick else ROUNDS, []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        deal(scans, folder)
        for noisy, masked in [(False, False), (False, True), (True, False), (True, True)]:
            file, out = folder / "experiment.yaml", folder / f"out-{len(rows)}"
            file.write_text(yaml.safe_dump(experiment(rounds, masked, noisy)))
            started = time.perf_counter()
            done = subprocess.run([FEDWRIGHT, "run", file, "--out", out], capture_output=True, text=True)
            seconds = time.perf_counter() - started
            if done.returncode:
                raise Failed(done.stderr[-2000:])
            result = read_result(open_storage(str(out)))
            test, spent = result.runs[0].test.pooled, [each.epsilon for each in result.privacy.values()]
            switches = ["on" if masked else "off", f"ε = {max(spent):.2f}" if noisy else "off"]
            rows.append([*switches, f"{test.auc:.3f}", f"{test.accuracy:.3f}", f"{seconds:.0f}"])
    images = sum(each.images for each in result.data.values())
    return (
        table(["Secure aggregation", "Differential privacy", "Test AUC", "Accuracy", "Seconds"], rows)
        + f"\n\n{images} scans at three sites, pretrained ResNet18 at 128 px, {rounds} rounds without early stopping, "
        f"δ = {DIFFERENTIAL['delta']:g}, and otherwise the defaults. One run each, from launch to exit."
    )


def deal(scans: Path, folder: Path) -> None:
    """Copy the class folders to one folder per site. Patients go to the sites in turn, each with all their scans."""
    files = {file: found[1] for file in scans.glob("*/*") if (found := re.search(PATIENT, file.name))}
    sites = {patient: SITES[index % len(SITES)] for index, patient in enumerate(sorted(set(files.values())))}
    for file, patient in files.items():
        (target := folder / sites[patient] / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target / file.name)


def experiment(rounds: int, masked: bool, noisy: bool) -> dict:
    data = {"labelMap": {"DRUSEN": "amd"}, "patientPattern": PATIENT}
    spec = {
        "task": {"preset": "oct", "classes": ["normal", "amd"]},
        "training": {"rounds": rounds, "patience": 0},
        "privacy": {"secureAggregation": masked} | ({"differential": DIFFERENTIAL} if noisy else {}),
        "sites": [{"name": site, "data": data | {"path": site}} for site in SITES],
    }
    return {
        "apiVersion": "fedwright.io/v1alpha1",
        "kind": "FederatedExperiment",
        "metadata": {"name": "privacy"},
        "spec": spec,
    }
