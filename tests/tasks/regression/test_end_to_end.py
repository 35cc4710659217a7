"""Regression as a user meets it, on pictures of a disc whose size and brightness give the targets."""

import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import fedwright
from fedwright.api.resources.experiment import ExperimentSpec
from tests.support.commands import command, rows
from tests.support.federation import Lab, build_in_this_process
from tests.support.images import read_image
from tests.support.retraining import Series
from tests.support.specs import read_result, tiny, write_experiment

pytestmark = pytest.mark.slow

TARGETS = ["age", "change"]
SITES = ("north", "south")
TRAINING = {"rounds": 4, "localEpochs": 4, "batchSize": 16, "optimizer": {"learningRate": 0.01}}


def write_site(folder, patients):
    """Two pictures a patient. `change` is negative, and a hundredth of the size of `age`."""
    folder.mkdir(exist_ok=True)
    lines = ["image,patient,age,change"]
    for patient in range(patients):
        draw = np.random.default_rng([*folder.name.encode(), patient])
        age = round(draw.uniform(20, 80), 1)
        for eye in "lr":
            image = Image.fromarray(draw.integers(0, 110, (8, 8), np.uint8)).resize((32, 32), Image.Resampling.BILINEAR)
            ImageDraw.Draw(image).circle(tuple(draw.uniform(10, 22, 2)), age / 16, round(90 + age * 2))
            image.save(folder / f"{patient}{eye}.png")
            lines.append(f"{patient}{eye}.png,{folder.name}-{patient},{age},{-age / 100 + draw.normal(0, 0.02):.3f}")
    (folder / "table.csv").write_text("\n".join(lines))
    return {"name": folder.name, "data": {"path": str(folder), "table": "table.csv", "split": {"test": 0.3}}}


def spec_at(root, patients=60, **fields):
    task = {"kind": "regression", "targets": TARGETS, "imageSize": 32}
    sites = [write_site(root / name, patients) for name in SITES]
    return tiny(**{"task": task, "sites": sites, "training": TRAINING} | fields)


@pytest.fixture(scope="module")
def run(tmp_path_factory, _plugin_models):
    root = tmp_path_factory.mktemp("regression")
    spec = write_experiment(root / "spec.yaml", spec_at(root))
    checked = command("check", spec, "--out", root / "out").stdout
    printed = command("run", spec, "--out", root / "out").stdout
    test = read_result(root / "out")["runs"][0]["test"]
    return SimpleNamespace(root=root, spec=spec, out=root / "out", checked=checked, printed=printed, test=test)


@pytest.fixture
def lab(monkeypatch):
    build_in_this_process(monkeypatch)
    return lambda spec, folder: Lab(ExperimentSpec.model_validate(spec), folder)


def test_check_shows_the_targets(run):
    assert all(word in run.checked for word in (*SITES, *TARGETS))
    assert "class" not in run.checked


def test_a_run_learns_and_says_so_in_regression_s_words(run):
    assert run.test["pooled"]["mae"] < 4  # answering the means gives 7.5
    assert set(run.test["sites"]) == set(SITES)
    assert "The model works" in run.printed
    report = (run.out / "report.html").read_text()
    assert "The model works" in report and "Bland" in report
    for text in (run.printed, report, (run.out / "metrics.csv").read_text()):
        assert not [word for word in ("AUC", "auc", "onfusion", "ensitivity") if word in text]


def test_predicting_on_the_test_images_gives_the_run_s_error(run):
    for site in SITES:
        (splits,) = (fedwright.run(run.spec, run.out).states / site).rglob("splits.json")
        patients = json.loads(splits.read_text())["patients"]
        truth = [row for row in rows((run.root / site / "table.csv").read_text()) if patients[row["patient"]] == "test"]
        found = rows(command("predict", run.out, *(run.root / site / row["image"] for row in truth)).stdout)
        assert list(found[0]) == ["image", *TARGETS]
        errors = [
            [float(row[name]) - float(true[name]) for name in TARGETS] for row, true in zip(found, truth, strict=True)
        ]
        assert np.abs(errors).mean() == pytest.approx(run.test["sites"][site]["mae"], rel=1e-3)
        assert (np.abs(errors).mean(0) < (8, 0.08)).all()  # each in its own units


def test_an_unreadable_file_has_no_values(run, tmp_path):
    (tmp_path / "empty.png").touch()
    files = [run.root / "north" / "0l.png", tmp_path / "empty.png"]
    good, bad = fedwright.predict(run.out, files)
    assert (list(good.values), good.label, good.probabilities, good.error) == (TARGETS, None, None, None)
    assert bad.error and bad.values is None
    assert rows(command("predict", run.out, *files).stdout)[1] == {"image": str(files[1]), "age": "", "change": ""}


def test_the_exported_model_gives_predict_s_values(run, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert "its values differ" in command("export", run.out, "--out", tmp_path / "age.onnx").stdout
    session, model = onnxruntime.InferenceSession(tmp_path / "age.onnx"), fedwright.load(run.out)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == TARGETS
    files = sorted((run.root / "north").glob("*.png"))[:7]
    pixels = np.stack([read_image(file, model.card.preprocessing.canvas).pixels for file in files])
    expected = [list(each.values.values()) for each in fedwright.predict(model, files)]
    assert session.run(["values"], {"pixels": pixels})[0] == pytest.approx(np.array(expected), rel=1e-3)


def test_there_is_no_threshold_to_fit_and_nothing_to_draw(run, tmp_path):
    refused = command("threshold", run.out, run.spec, "--site", "north", "--out", tmp_path / "a.safetensors", status=2)
    assert "no threshold to fit" in " ".join(refused.stderr.split())
    refused = command("predict", run.out, run.root / "north", "--draw", tmp_path / "drawn", status=2)
    assert "no points to draw" in " ".join(refused.stderr.split())
    assert not [*tmp_path.iterdir()]


def test_a_study_compares_the_federation_with_each_site_alone(lab, tmp_path):
    study = {"folds": 2, "baselines": ["local"]}
    lab(spec_at(tmp_path, 30, study=study, training=TRAINING | {"rounds": 2}), tmp_path / "out").run()
    result = read_result(tmp_path / "out")
    assert len(result["runs"]) == 2 * (1 + len(SITES))
    assert all(each["test"]["pooled"]["mae"] > 0 for each in result["runs"])
    assert "mae" in {each["metric"] for each in result["comparisons"]}
    with (tmp_path / "out" / "metrics.csv").open() as file:
        assert {"mae", "rmse", "r2"} <= {*next(csv.reader(file))}
    assert "AUC" not in (tmp_path / "out" / "report.html").read_text()


def test_the_targets_are_scaled_if_one_site_gives_its_figures(lab, tmp_path):
    spec = spec_at(tmp_path, training={"rounds": 1})  # too short to learn the mean
    spec["sites"][0]["data"]["minCount"] = 10  # more than its validation patients
    lab(spec, tmp_path / "out").run()
    assert 20 < next(fedwright.predict(tmp_path / "out", tmp_path / "north" / "0l.png")).values["age"] < 80

    spec["sites"][1]["data"]["minCount"] = 10
    with pytest.raises(fedwright.InputError, match="cannot be scaled"):
        lab(spec, tmp_path / "refused").run()


def test_the_gate_promotes_models_that_work_and_holds_back_one_above_the_floor(lab, tmp_path):
    series = Series(tmp_path)

    def verdict(patients, **gate):
        return series.next(gate, **spec_at(tmp_path, patients)).run().promotion.verdict

    assert verdict(50).outcome == "Promoted"  # 15 test patients a site, too few to send their products
    assert verdict(70, margin=0.5).current == 2
    held = verdict(74, floors={"mae": 0.001})
    assert (held.outcome, held.current) == ("HeldBack", 2)
    assert "above the limit of 0.001" in held.message
    assert "HIGHEST MAE" in command("versions", tmp_path / "registry").stdout
    assert 20 < next(fedwright.predict(tmp_path / "registry", tmp_path / "north" / "0l.png")).values["age"] < 80
