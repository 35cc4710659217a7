"""Data folders, model files and one finished run, for the tests of the commands."""

import csv
import io
import sys
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from functools import cache
from types import SimpleNamespace
from unittest import mock

from PIL import Image, ImageOps

import fedwright
from fedwright.api.model_card import ModelCard, with_hash
from fedwright.api.planning import presets
from fedwright.api.resources.task import Task
from fedwright.cli.main import main
from fedwright.data import synthetic
from tests.support.images import write_folders
from tests.support.specs import tiny, write_experiment

CLASSES = ["normal", "amd"]


def command(*arguments, status=0):
    """Run a command in this process, which spares importing torch for each."""
    out, err = io.StringIO(newline=""), io.StringIO()
    arguments = ["fedwright", *map(str, arguments)]
    with (
        mock.patch.object(sys, "argv", arguments),
        # These would outlast the command, in the process of all other tests.
        mock.patch("signal.signal"),
        mock.patch("gc.freeze"),
        mock.patch("torch.set_num_threads") if arguments[1] == "predict" else nullcontext(),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as end:
            assert (end.code or 0) == status, err.getvalue()
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def folder_site(root, name, images=40, classes=CLASSES, **data):
    """Write a site's class folders below `root`, and return its entry for a spec there."""
    write_folders(root / name, classes, images, name)
    return {"name": name, "data": {"path": name, "patientPattern": r"-(\d+)-", **data}}


def invert(folder):
    for file in folder.rglob("*.png"):
        ImageOps.invert(Image.open(file)).save(file, compress_level=1)


def landmark_site(root, name, patients=18, sella=True):
    """Cephalograms in name only, whose points give the ISBI classes in turn."""
    (root / name).mkdir()
    lines = ["image,patient," + "S_x,S_y," * sella + "N_x,N_y,A_x,A_y,B_x,B_y"]
    for scan in synthetic.scans(3, 4 * patients, name)[::4]:
        scan.draw().save(root / name / f"{scan.patient}.png")
        a_x = (103.0, 107.0, 101.0)[scan.label]  # 4.3°, 9.9° and 1.4°
        lines.append(f"{scan.patient}.png,{scan.patient}," + "40,15," * sella + f"100,10,{a_x},50,100,85")
    (root / name / "points.csv").write_text("\n".join(lines))
    return {"name": name, "data": {"path": name, "table": "points.csv"}}


def model_file(path, *, task=None, size=32, **fields):
    """A model with seeded random weights and statistics, stored as a run stores it. `fields` replace its card's."""
    import torch

    from fedwright.models import weights
    from fedwright.models.build import build
    from fedwright.strategies import site_half

    task = Task.model_validate({"preset": "oct", "classes": CLASSES, "imageSize": size} | (task or {}))
    head, name = task.head or "class", fields.get("model", "plugin/tiny")
    card = ModelCard.model_validate(
        {
            "model": name,
            "head": head,
            "strategy": "fedavg",
            "classes": task.classes,
            "preprocessing": presets.preprocessing(task, presets.recipe(task, head), name),
            "complete": True,
            "synthetic": False,
            "details": {"kind": "cephalometry", "standard": task.anb_standard} if head == "landmarks" else None,
            "calibration": {"kind": "cephalometry", "angle_error": 2.0} if head == "landmarks" else {},
        }
        | fields
    )
    torch.manual_seed(0)
    network, strategy = build(name, head, len(card.classes), size), site_half(card.strategy)
    strategy.adapt(network)
    module = strategy.personalize(network) if card.site else network
    with torch.no_grad():
        for key, tensor in module.state_dict().items():
            if key == "alpha":
                tensor.fill_(0.3)
            elif tensor.dim() == 1:
                tensor.add_(0.1 * torch.rand_like(tensor))
    path.write_bytes(with_hash(weights.to_bytes(module.state_dict(), card.metadata())))
    return path


LANDMARKS = {"preset": "cephalogram", "classes": ["I", "II", "III"], "anbStandard": "isbi", "head": "landmarks"}


def finished_run(tmp_path_factory):
    """Two sites, of which `south` has inverted scans, trained once for all tests. Do not change its files."""
    return _finished_run(tmp_path_factory.getbasetemp() / "finished-run")


@cache
def _finished_run(root):
    sites = [folder_site(root, name, 200, split={"test": 0.3}) for name in ("north", "south")]
    invert(root / "south")
    training = {"rounds": 4, "localEpochs": 4, "batchSize": 16, "optimizer": {"learningRate": 0.01}}
    spec = write_experiment(root / "spec.yaml", tiny(sites=sites, training=training))
    checked = fedwright.check(spec, out=root / "out")
    return SimpleNamespace(
        root=root, out=root / "out", checked=checked, result=fedwright.run(str(spec), root / "out").result
    )
