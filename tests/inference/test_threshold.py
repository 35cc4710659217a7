"""A run's calibration in `predict`, and a hospital's own threshold."""

import csv
import shutil

import numpy as np
import pytest

import fedwright
from fedwright.api.messages.protocol import EVALUATE, Evaluate
from fedwright.inference.model_file import read_card
from fedwright.transport import records
from tests.support.commands import LANDMARKS, command, model_file
from tests.support.federation import UID, Lab, build_in_this_process
from tests.support.retraining import CLASSES, SITES, TASK, Series, write_site
from tests.support.specs import tiny, tiny_spec, write_experiment


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A personalised strategy, trained too briefly to be sure of anything, with a sensitivity to reach."""
    root = tmp_path_factory.mktemp("calibrated")
    for site in SITES:
        write_site(root / site, 240)
    fields = {
        "task": TASK | {"operatingPoint": {"sensitivity": 0.9}},
        "strategy": {"name": "ditto"},
        "training": {"rounds": 1, "batchSize": 16},
        "sites": [{"name": site, "data": {"path": str(root / site), "table": "labels.csv"}} for site in SITES],
    }
    write_experiment(root / "spec.yaml", tiny(**fields))
    with pytest.MonkeyPatch.context() as patch:
        build_in_this_process(patch)
        return root, Lab(tiny_spec(**fields), root / "out").run()


def images(root, site, split):
    with (root / site / "labels.csv").open() as file:
        return {root / site / row["image"]: row["label"] for row in csv.DictReader(file) if row["split"] == split}


def confusion(model, labelled):
    counts = np.zeros((2, 2), int)
    for each in fedwright.predict(model, labelled):
        counts[CLASSES.index(labelled[each.path]), CLASSES.index(each.label)] += 1
    return counts


def test_predict_gives_the_tests_counts_with_the_global_model_and_each_sites_own(run):
    root, (result,) = run[0], run[1].runs
    assert read_card(root / "out").calibration == result.calibration
    for site in SITES:
        own, tested = root / "out/sites" / site / "experiments" / UID, images(root, site, "test")
        assert read_card(own).calibration == result.site_calibrations[site] != result.calibration
        assert confusion(own, tested).tolist() == result.test.sites[site].confusion
        assert confusion(root / "out", tested).tolist() == result.global_test.sites[site].confusion


def test_the_stored_model_reaches_the_operating_point_on_its_validation_images(run):
    root, result = run
    (_, (missed, found)) = sum(confusion(root / "out", images(root, site, "validation")) for site in SITES)
    assert found / (found + missed) >= 0.9
    assert any("a sensitivity of 0.9 with site north's own model: that takes 9" in each for each in result.warnings)


def test_the_gate_tests_the_current_model_with_its_own_calibration(tmp_path, monkeypatch):
    build_in_this_process(monkeypatch)
    series, used = Series(tmp_path), {}
    series.write()

    def tap(site, message, answer):
        if message.metadata.message_type == EVALUATE:
            order = records.body_of(message.content, Evaluate)
            used[order.split, order.variant] = order.calibration
        return answer(message)

    (first,) = series.next().run().runs
    (second,) = series.next(task=TASK | {"operatingPoint": {"specificity": 0.6}}).run(tap).runs
    assert used["test", "current"] == first.calibration != second.calibration == used["test", "own"]
    assert used["validation", "own"] is None


def test_a_site_fits_its_own_threshold_on_its_validation_patients_alone(run, tmp_path):
    root, out = run[0], tmp_path / "north.safetensors"
    before = (root / "out/model.safetensors").read_bytes()
    done = command("threshold", root / "out", root / "spec.yaml", "--site", "north", "--specificity", 0.8, "--out", out)
    validation = images(root, "north", "validation")
    (cleared, flagged), (missed, found) = confusion(out, validation)
    assert cleared / (cleared + flagged) >= 0.8
    assert f"On {len(validation)} validation images" in done.stdout
    assert f"sensitivity {found / (found + missed):.3f}, specificity {cleared / (cleared + flagged):.3f}" in done.stdout
    own, stored = read_card(out).calibration, read_card(root / "out").calibration
    assert (own.threshold_site, own.operating_point.specificity, own.curves) == ("north", 0.8, stored.curves)
    assert (root / "out/model.safetensors").read_bytes() == before

    shutil.copytree(root / "north", tmp_path / "north")
    table = tmp_path / "north/labels.csv"
    with table.open() as file:
        rows = [[a, CLASSES[b == "normal"] if d == "test" else b, c, d] for a, b, c, d in csv.reader(file)]
    table.write_text("\n".join(map(",".join, rows)))
    spec = tmp_path / "spec.yaml"
    spec.write_text((root / "spec.yaml").read_text().replace(str(root / "north"), "north"))
    state = shutil.copytree(root / "out/sites/north", tmp_path / "volume")
    again = tmp_path / "again.safetensors"
    fedwright.fit_threshold(root / "out", spec, site="north", out=again, specificity=0.8, state=state)
    assert again.read_bytes() == out.read_bytes(), "the test patients' labels must not matter"


def test_what_cannot_give_a_sound_threshold_is_refused(run, tmp_path):
    root, out = run[0], tmp_path / "own.safetensors"
    others = model_file(tmp_path / "other.safetensors", task={"classes": ["a", "b"]})
    landmarks = model_file(tmp_path / "landmarks.safetensors", task=LANDMARKS, model="resnet18", size=64)
    for message, (model, given) in {
        "validation patients are unknown": (shutil.copy(root / "out/model.safetensors", tmp_path), {}),
        "has no site east": (root / "out", {"site": "east"}),
        "either a sensitivity or": (root / "out", {"sensitivity": 0.9, "specificity": 0.9}),
        "between 0 and 1": (root / "out", {"sensitivity": 95}),
        "must be a new": (root / "out", {"out": root / "out/model.safetensors"}),
        "site south's own model": (root / "out/sites/south/experiments" / UID, {}),
        "classes are a, b": (others, {}),
        "landmark model has no threshold": (landmarks, {}),
    }.items():
        with pytest.raises(fedwright.InputError, match=message):
            fedwright.fit_threshold(model, root / "spec.yaml", **{"site": "north", "out": out} | given)
    assert not out.exists()
