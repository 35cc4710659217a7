"""The main example, unchanged, on real OCT scans from two hospitals."""

import csv
import shutil

import pytest
import yaml

from tests.support.specs import ROOT, fedwright, read_result, write_experiment

pytestmark = pytest.mark.slow


@pytest.fixture
def example(real_data, tmp_path):
    for site in ("kermany", "noor"):
        (tmp_path / site).symlink_to(real_data / "oct" / site)
    return shutil.copy(ROOT / "examples" / "amd.yaml", tmp_path)


def test_the_amd_example_reaches_a_pooled_auc_of_093(example, real_data, tmp_path):
    fedwright("run", example, "--out", tmp_path / "out")

    result = read_result(tmp_path / "out")
    assert {site: data["images"] for site, data in result["data"].items()} == {"north": 500, "south": 575}
    (run,) = result["runs"]
    assert (run["arm"], run["site"], run["model"], run["strategy"]) == ("federated", None, "resnet18", "fedavg")
    assert [each["round"] for each in run["rounds"]] == list(range(1, 11))
    assert run["test"]["pooled"]["auc"] >= 0.93
    assert set(run["test"]["sites"]) == {"north", "south"}

    scans = sorted((real_data / "oct/kermany/DRUSEN").iterdir())[:20]
    rows = list(csv.DictReader(fedwright("predict", tmp_path / "out/model.safetensors", *scans).stdout.splitlines()))
    assert list(rows[0]) == ["image", "prediction", "p_normal", "p_amd"]
    assert sum(row["prediction"] == "amd" for row in rows) >= 18


def test_one_seed_gives_identical_weights_on_the_cpu_and_another_does_not(example, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    spec = yaml.safe_load((ROOT / "examples" / "amd.yaml").read_text())["spec"]
    spec["task"]["imageSize"] = 48

    def model(name, seed):
        spec["training"] |= {"rounds": 2, "seed": seed}
        fedwright("run", write_experiment(tmp_path / f"{name}.yaml", spec), "--out", tmp_path / name)
        return (tmp_path / name / "model.safetensors").read_bytes(), read_result(tmp_path / name)["data"]

    first, again, other = model("first", 0), model("again", 0), model("other", 1)
    assert first == again
    assert first[0] != other[0]
    assert first[1] == other[1], "the training seed must not move the splits"
