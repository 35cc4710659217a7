"""examples/amd.yaml on real OCT scans, from launch to exit, beside the papers' loop on FLARE and on Flower."""

import csv
import io
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import yaml
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score

from benchmarks.commands import FEDWRIGHT
from benchmarks.federation import threads_per_site
from benchmarks.lab import ROOT, Failed, Unavailable, isolated
from benchmarks.page import table, target
from benchmarks.peers import flare, flower, loop
from benchmarks.peers.environment import FLARE, FLOWER, peers_python
from benchmarks.peers.work import Scan, Work
from fedwright.api.images import SPLITS
from fedwright.api.load import load_experiment
from fedwright.api.planning.plan import plan
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.common.errors import InputError
from fedwright.common.machine import usable_cpus
from fedwright.data.cache.pictures import decode_all
from fedwright.data.dataset import load_site
from fedwright.data.listing import find_images
from fedwright.models import pretrained
from fedwright.results.publish import read_result
from fedwright.storage import open_storage

_PEERS = {FLARE: (flare.run, 2.5), FLOWER: (flower.run, 5.0)}
"""How each runs, and how many times as fast fedwright should be."""
_RESAMPLES = 2000
_CPU_ONLY = {"CUDA_VISIBLE_DEVICES": ""}  # as the peers' loop is


def experiment(quick: bool) -> str:
    if not (data := os.environ.get("FEDWRIGHT_TEST_DATA")):
        raise Unavailable("FEDWRIGHT_TEST_DATA does not name the folder that holds oct/kermany and oct/noor")
    python = peers_python()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = _write_example(folder, Path(data).resolve() / "oct", quick)
        spec = load_experiment(file).spec
        start = _first_weights(spec, folder / "start.safetensors")

        seconds = _run(file, folder / "out")
        scans, patients = _splits(spec, folder)
        test, positive = [scan for site in scans.values() for scan in site["test"]], spec.task.classes[1]
        labels, ours = np.array([label for _, label in test]), _predict(folder / "out", test, positive)

        def row(name: str, taken: float, goal: str, theirs: np.ndarray) -> list[str]:
            low, high = auc_difference(labels, ours, theirs, patients)
            verdict = "**fedwright is better**" if low > 0 else "**fedwright is worse**" if high < 0 else "within noise"
            accuracy = [f"{roc_auc_score(labels, theirs):.3f}", f"{low:+.3f} to {high:+.3f}", verdict]
            return [name, f"{taken:.1f}", f"{taken / seconds:.1f}×", goal, *accuracy]

        rows = [["fedwright", f"{seconds:.1f}", "1.0×", "", f"{roc_auc_score(labels, ours):.3f}", "", ""]]
        for peer, (run, wanted) in _PEERS.items():
            last = str(folder / f"{peer}.safetensors")
            threads = threads_per_site(len(scans))
            work = Work(rounds=spec.training.rounds, threads=threads, sites=scans, start=start, keep=last)
            taken = isolated(run, python=python, work=work)["seconds"]
            theirs = loop.probabilities(loop.Net(last), test).numpy()
            rows.append(row(peer, taken, target(f"{wanted:g}×", taken >= wanted * seconds), theirs))
        halved = _write_example(folder, Path(data).resolve() / "oct", quick, compression="float16")
        taken = _run(halved, folder / "halved")
        rows.append(row("fedwright, float16 updates", taken, "", _predict(folder / "halved", test, positive)))
    return table(["", "Seconds", "Against fedwright", "Target", "Test AUC", "fedwright minus this", "Accuracy"], rows)


def auc_difference(labels: np.ndarray, ours: np.ndarray, theirs: np.ndarray, patients: list[str]) -> np.ndarray:
    """The 95% interval of our AUC minus theirs, from resampling whole patients."""
    names, owners = np.unique(patients, return_inverse=True)
    counts = np.random.default_rng(0).multinomial(len(names), [1 / len(names)] * len(names), _RESAMPLES)[:, owners]
    ill, well = counts[:, labels == 1], counts[:, labels == 0]
    # An AUC is the share of pairs, one scan from each class, that are ranked rightly; a tie counts half.
    mine, other = (np.sign(scores[labels == 1, None] - scores[labels == 0]) / 2 for scores in (ours, theirs))
    gained, pairs = ((ill @ (mine - other)) * well).sum(1), ill.sum(1) * well.sum(1)
    return np.percentile(gained[pairs > 0] / pairs[pairs > 0], [2.5, 97.5])


def _write_example(folder: Path, data: Path, quick: bool, **training: str) -> Path:
    example = yaml.safe_load((ROOT / "examples/amd.yaml").read_text())
    for site in example["spec"]["sites"]:
        if not (path := data / site["data"]["path"]).is_dir():
            raise Unavailable(f"{path} is missing")
        site["data"]["path"] = str(path)
    example["spec"]["training"] |= training | ({"rounds": 1} if quick else {})
    (folder / "amd.yaml").write_text(yaml.safe_dump(example))
    return folder / "amd.yaml"


def _first_weights(spec: ExperimentSpec, file: Path) -> str:
    """The ImageNet weights under a new head. Fetching them here keeps the download out of everyone's time."""
    try:
        imagenet = pretrained.fetch(spec.model, None, ROOT)
    except InputError as error:
        raise Unavailable(str(error)) from error
    torch.manual_seed(spec.training.seed)
    save_file(loop.Net().state_dict() | {k: v for k, v in imagenet.items() if not k.startswith("fc.")}, file)
    return str(file)


def _splits(spec: ExperimentSpec, folder: Path) -> tuple[dict[str, dict[str, list[Scan]]], list[str]]:
    """Each site's scans as fedwright split them, and the patient of each test scan."""
    canvas, used = (
        plan(spec, "class")[0].first.preprocessing.canvas,
        read_result(open_storage(str(folder / "out"))).data,
    )
    scans, patients = {}, []
    for site in spec.sites:
        root, state = Path(site.data.path), folder / "state" / site.name
        listing = find_images(site.data, spec.task, root, field="data")
        data = load_site(listing, canvas, site=site.name, state=state, threads=usable_cpus())
        assert data.summary.fingerprint == used[site.name].fingerprint, "these are not the splits that were trained on"
        paths = [f"{root}/{entry.name}" for entry in listing.entries]
        sources = decode_all(paths, canvas, site.data.slices, state, usable_cpus()).sources
        files = {row: path for path, source in zip(paths, sources, strict=True) for row in source.rows}
        scans[site.name] = {
            split: [(files[data.rows[i]], int(data.targets["label"][i])) for i in np.flatnonzero(data.splits == index)]
            for index, split in enumerate(SPLITS)
        }
        patients += [f"{site.name} {patient}" for patient in data.patients[data.splits == SPLITS.index("test")]]
    return scans, patients


def _run(file: Path, out: Path) -> float:
    started = time.perf_counter()
    _fedwright("run", file, "--out", out)
    return time.perf_counter() - started


def _predict(model: Path, scans: list[Scan], positive: str) -> np.ndarray:
    rows = csv.DictReader(io.StringIO(_fedwright("predict", model, *(path for path, _ in scans))))
    scores = {row["image"]: float(row[f"p_{positive}"]) for row in rows}
    return np.array([scores[path] for path, _ in scans])


def _fedwright(*arguments: object) -> str:
    command = [FEDWRIGHT, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | _CPU_ONLY, capture_output=True, text=True)
    if done.returncode:
        raise Failed(done.stderr[-2000:])
    return done.stdout
