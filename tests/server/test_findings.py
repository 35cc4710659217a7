"""What a study of real networks concludes, where the right answer is known."""

import random

import pytest

from fedwright.data import synthetic
from tests.support.federation import Lab
from tests.support.specs import tiny_spec

pytestmark = pytest.mark.slow

CLASSES = ["normal", "amd"]


def site(root, name, patients, shuffled=False):
    """One scan a patient. All sites have one scanner, so what one learns holds at the others."""
    folder = root / name
    folder.mkdir()
    first = {"large": 0, "small": 12000}[name]
    scans = synthetic.scans(len(CLASSES), first + 4 * patients, "one-scanner")[first::4]
    labels = [scan.label for scan in scans]
    if shuffled:
        random.Random(0).shuffle(labels)
    for scan in scans:
        scan.draw().save(folder / f"{scan.patient}.png", compress_level=1)
    rows = (f"{scan.patient}.png,{CLASSES[label]}" for scan, label in zip(scans, labels, strict=True))
    (folder / "labels.csv").write_text("\n".join(["image,label", *rows]))
    return {"name": name, "data": {"path": str(folder), "table": "labels.csv", "oneImagePerPatient": True}}


def gains(root, sites, folds=5):
    spec = tiny_spec(
        task={"preset": "oct", "classes": CLASSES, "imageSize": 48},
        sites=sites,
        # Short, because the task is so easy that a small site alone nears an AUC of 1 in the end, leaving no gain.
        training={"rounds": 2, "batchSize": 64, "optimizer": {"learningRate": 0.01}},
        study={"baselines": ["local"], "folds": folds},
    )
    result = Lab(spec, root / "out").run()
    report = (root / "out" / "report.html").read_text()
    return [each for each in result.comparisons if each.kind == "gain"], report


def test_a_site_with_a_tenth_of_the_data_is_found_to_gain(tmp_path):
    """Its AUC alone ranges from 0.6 to 0.95 between folds, so a finding needs this many patients and folds."""
    found, report = gains(tmp_path, [site(tmp_path, "large", 3000), site(tmp_path, "small", 300)], folds=8)
    (small,) = (each for each in found if each.family == "primary" and each.site == "small")
    assert small.verdict == "higher", small
    assert "Federating helped" in report


def test_shuffled_labels_give_no_gain(tmp_path):
    found, report = gains(tmp_path, [site(tmp_path, "large", 300, True), site(tmp_path, "small", 100, True)])
    assert found
    assert all(each.verdict != "higher" for each in found)
    assert "Federating helped" not in report
