"""Runs that follow one another on one registry, at sites that keep their state volumes."""

import csv
import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from fedwright.data.synthetic import scans
from fedwright.promotion.registry import Registry
from fedwright.results.lineage import Lineage, Version
from fedwright.storage import open_storage
from tests.support.federation import UID, Lab
from tests.support.specs import tiny_spec
from tests.support.tallies import count

CLASSES = ["normal", "amd"]
SITES = ("north", "south")
TASK = {"preset": "oct", "classes": CLASSES, "imageSize": 32, "augmentation": "none"}
TRAINING = {"rounds": 4, "localEpochs": 5, "batchSize": 16, "patience": 0, "optimizer": {"learningRate": 0.01}}


def kept_split(patient):
    return ("train", "train", "train", "validation", "test")[(patient - 1) // 2 % 5]


def write_site(folder, images=120, split=kept_split, swapped=()):
    """A table of synthetic scans, with wrong labels in the `swapped` splits."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [["image", "label", "patient", "split"]]
    for scan in scans(2, images, folder.name):
        name, part = f"{scan.patient}-{scan.number}.png", split(scan.patient)
        if not (folder / name).exists():
            scan.draw().save(folder / name)
        rows.append([name, CLASSES[scan.label ^ (part in swapped)], f"patient-{folder.name}-{scan.patient}", part])
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def write_stripes(root, patients, *, corrupt=False):
    """Noisy stripes, whose direction is the class: a few seconds of training get them right, every time."""
    for number, site in enumerate(SITES):
        (root / site).mkdir(parents=True, exist_ok=True)
        rows = [("image", "label", "patient", "split")]
        for patient in range(patients):
            random, label = np.random.default_rng([number, patient]), patient % 2
            stripes = np.tile(np.sin(np.arange(32) * random.uniform(0.7, 0.9) + random.uniform(0, 6)), (32, 1))
            pixels = 128 + 70 * (stripes.T if label else stripes) + random.normal(0, 12, (32, 32))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(root / site / f"{patient}.png")
            split = kept_split(patient + 1)
            rows.append((f"{patient}.png", CLASSES[label ^ (corrupt and split == "train")], f"p{patient}", split))
        with (root / site / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)


def counted(confusion, *, ranked=False, loss=0.3, **options):
    """A test of one image a patient. With `ranked`, the scores of two classes rank all of them right."""
    classes = len(confusion)
    labels, answers = np.divmod(np.repeat(np.arange(classes**2), np.ravel(confusion)), classes)
    logits = 3 * np.eye(classes)[answers] + ranked * np.eye(classes)[labels]
    return count(logits, labels, np.arange(len(labels)), loss=loss, **options)


def draft(uid, model=None, **fields):
    """A version that has passed the gate, and its model: the arguments of `Registry.add`."""
    model = model or f"model of {uid}".encode()
    given = {
        **dict.fromkeys(("parent", "judged_against", "current")),
        **{"number": 0, "experiment": f"amd-{uid}", "uid": uid, "finished": "2027-01-04T02:00:00+00:00"},
        **{"results": f"s3://models/{uid}", "model": "plugin/tiny", "classes": CLASSES, "spec_digest": "spec"},
        **{"sha256": hashlib.sha256(model).hexdigest(), "lineage": Lineage(), "data": {}, "sites": {}},
        **{"outcome": "Promoted", "reasons": [], "notes": [], "conclusive": True},
    }
    return Version(**given | fields), model


class Run(Lab):
    def _launch(self):
        masked = self.spec.privacy.secure_aggregation  # its sites check the UID in one another's certificates
        return super()._launch() | {"name": self.folder.name, "uid": UID if masked else f"uid-{self.folder.name}"}

    def site_launch(self, site):
        return super().site_launch(site).model_copy(update={"state": self.folder.parent / "volumes" / site})


@dataclass
class Series:
    folder: Path
    runs: list[Run] = field(default_factory=list)

    @property
    def registry(self):
        return Registry(open_storage(str(self.folder / "registry")))

    def write(self, *sites, **how):
        for site in sites or SITES:
            write_site(self.folder / "data" / site, **how)

    def site(self, name, **data):
        return {"name": name, "data": {"path": str(self.folder / "data" / name), "table": "labels.csv", **data}}

    def next(self, gate=None, **fields):
        """`gate` adds to `promotion`, and `fields` replace the spec's own."""
        promotion = {"registry": self.registry.url, "margin": 0.1} | (gate or {})
        given = {"task": TASK, "sites": [*map(self.site, SITES)], "training": TRAINING, "promotion": promotion} | fields
        self.runs.append(Run(tiny_spec(**given), self.folder / f"run{len(self.runs) + 1}"))
        return self.runs[-1]
