"""Every example, run on generated images in the layout that it describes, and shrunk to a round."""

import pytest
import yaml

from fedwright.api.load import load_experiment
from fedwright.api.rules import experiment as rules
from tests.support.commands import landmark_site
from tests.support.images import write_folders
from tests.support.schedules import World
from tests.support.specs import ROOT, fedwright, read_result, write_experiment


def read(file):
    return list(yaml.safe_load_all(file.read_text()))


def is_about(file, *kinds):
    return any(each["kind"] in kinds for each in read(file))


FILES = sorted((ROOT / "examples").glob("*.yaml"))
EXAMPLES = [file for file in FILES if is_about(file, "FederatedExperiment")]
RUN_AT_FULL_SIZE_ELSEWHERE = {"quickstart.yaml"}  # by `fedwright demo`


def write_data(root, spec, site):
    data = site["data"]
    if spec["task"].get("preset") == "cephalogram":
        landmark_site(root, data["path"], patients=24)
        (root / data["path"] / "points.csv").rename(root / data["path"] / data["table"])
        return
    folder = root / data["path"]
    write_folders(folder, ["NORMAL", *data.get("labelMap", ["AMD"])], 48, site["name"])
    if "table" in data:
        files = ((file, int(file.name.split("-")[1])) for file in folder.glob("*/*"))
        rows = (
            f"{file.relative_to(folder)},{file.parent.name},{patient},{40 + patient % 50}" for file, patient in files
        )
        (folder / data["table"]).write_text("\n".join(["image,label,patient,age", *rows]))


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.name)
def test_an_example_is_valid_in_a_cluster_unless_it_pools_images(file):
    problems = rules.violations(load_experiment(file).spec, cluster=True)
    assert all("centralized" in problem for problem in problems)


@pytest.mark.parametrize("file", [file for file in FILES if is_about(file, "FederatedSchedule")], ids=lambda f: f.name)
def test_an_example_schedule_starts_a_valid_run(file):
    world = World()
    [world.schedule["spec"]] = (each["spec"] for each in read(file) if each["kind"] == "FederatedSchedule")
    world.now = min(world.step().wake)
    world.step()
    assert (world.status.reason, len(world.made)) == ("Running", 1), world.status.message


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({file.name for file in EXAMPLES} - RUN_AT_FULL_SIZE_ELSEWHERE))
def test_an_example_runs(name, tmp_path):
    spec = yaml.safe_load((ROOT / "examples" / name).read_text())["spec"]
    for site in spec["sites"]:
        write_data(tmp_path, spec, site)
    spec["task"]["imageSize"] = 32
    spec["training"] = spec.get("training", {}) | {"rounds": 1, "localEpochs": 1}
    study = spec.get("study", {})
    study.pop("folds", None), study.pop("repeats", None)
    if "models" in study:  # each model has tests of its own
        study["models"] = study["models"][-2:-1]

    fedwright("run", write_experiment(tmp_path / name, spec), "--out", tmp_path / "out")

    runs = read_result(tmp_path / "out")["runs"]
    strategies = [each["name"] for each in study.get("strategies", [{"name": "fedavg"}])]
    assert [run["strategy"] for run in runs if run["arm"] == "federated"] == strategies
    assert {run["arm"] for run in runs} == {"federated", *study.get("baselines", [])}
    assert {run["head"] for run in runs} == {
        {"cephalogram.yaml": "landmarks", "regression.yaml": "values"}.get(name, "class")
    }
    scan = next(tmp_path.glob(f"{spec['sites'][0]['data']['path']}/**/*.png"))
    if not runs[0]["personal"] and len(runs) == 1:
        assert len(fedwright("predict", tmp_path / "out", scan).stdout.splitlines()) == 2
