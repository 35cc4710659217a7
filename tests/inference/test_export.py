import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import fedwright
from fedwright.data.discovery.folders import image_files
from fedwright.inference import export
from fedwright.inference.model import load_model
from fedwright.inference.model_file import read_card
from tests.support.commands import CLASSES, LANDMARKS, command, model_file
from tests.support.images import read_image
from tests.support.specs import ROOT

onnxruntime = pytest.importorskip("onnxruntime")


def chances(model, scans):
    return np.array([list(each.probabilities.values()) for each in fedwright.predict(model, scans)])


@pytest.mark.slow
def test_following_the_metadata_alone_gives_predict_s_answers(model, scans, tmp_path):
    done = command("export", model, "--out", tmp_path / "new" / "amd.onnx")
    assert done.stderr == ""
    (file,) = (tmp_path / "new").iterdir()
    assert str(ROOT).encode() not in file.read_bytes()
    session = onnxruntime.InferenceSession(file)
    metadata = session.get_modelmeta().custom_metadata_map
    assert (metadata["format"], json.loads(metadata["classes"])) == ("2", CLASSES)
    assert (
        "8-bit grey, resize it to 32 x 32 (by averaging 2 x 2 pixels while both sides are at least 3.8 times"
        in metadata["preprocessing"]
    )
    pixels = np.stack([Image.open(scan).convert("L").resize((32, 32), Image.Resampling.BICUBIC) for scan in scans])
    (found,) = session.run(["probabilities"], {"pixels": pixels[:, None]})
    assert np.abs(found - chances(model, scans)).max() < 1e-3

    other = load_model(model_file(tmp_path / "other.safetensors", strategy="fedsr"))
    with pytest.raises(fedwright.FedwrightError, match="differs from PyTorch's"):
        export.verify(file.read_bytes(), other)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fields",
    [
        {"strategy": "fedsr", "task": {"preset": "generic"}},
        {"strategy": "apfl", "site": "north", "task": {"preset": "cephalogram", "augmentation": "paper"}},
        {"model": "resnet18", "task": LANDMARKS, "size": 64},
    ],
    ids=["fedsr", "own-apfl-with-a-central-crop", "landmarks"],
)
def test_every_kind_of_model_exports(scans, tmp_path, fields):
    model = model_file(tmp_path / "model.safetensors", **fields)
    session = onnxruntime.InferenceSession(fedwright.export(model, tmp_path / "model.onnx").path)
    pictures = [read_image(scan, read_card(model).preprocessing.canvas) for scan in scans]
    given = {"pixels": np.stack([p.pixels for p in pictures]), "extents": np.float32([p.extent for p in pictures])}
    found, *landmarks, _ = session.run(None, {each.name: given[each.name] for each in session.get_inputs()})
    assert np.abs(found - chances(model, scans)).max() < 1e-3
    if fields["task"] is LANDMARKS:
        (points, anb), first = landmarks, next(fedwright.predict(model, scans))
        assert np.allclose(pictures[0].to_image(points[0]), list(first.points.values()), atol=0.05)
        assert anb[0] == pytest.approx(first.anb, abs=0.05)


def documented_recipe(model, scan, folder, monkeypatch):
    """Run the manual's own code, and return its function."""
    fedwright.export(model, folder / "amd.onnx")
    shutil.copy(scan, folder / "scan.jpeg")
    monkeypatch.chdir(folder)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "predict.md").read_text(), re.DOTALL)
    exec(code, names := {})
    return names["classify"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "step", "size", "task"),
    [
        ("oct", 4, 64, {}),
        ("odir", 80, 32, {"preset": "generic", "classes": ["a", "normal", "b"], "crop": {"left": 0.11, "bottom": 0.9}}),
        ("ceph", 20, 48, {"preset": "cephalogram", "augmentation": "paper"}),
    ],
)
def test_the_documented_recipe_gives_predict_s_answers(real_data, tmp_path, monkeypatch, folder, step, size, task):
    scans = image_files(real_data / folder)[::step]
    plain = np.log(chances(model_file(tmp_path / "plain.safetensors", task=task, size=size), scans))
    odds, classes = plain - np.log1p(-np.exp(plain)), plain.shape[1]
    # Centred on these scans and steep, so that the least difference in resizing would show.
    curves = [{"slope": 2 / each.std(), "intercept": -2 * each.mean() / each.std()} for each in odds.T]
    calibration = {"curves": curves, "shares": [1 / classes] * classes, "threshold": 0.3, "healthy": classes - 2}
    model = model_file(tmp_path / "model.safetensors", task=task, size=size, calibration=calibration)

    classify = documented_recipe(model, scans[0], tmp_path, monkeypatch)
    labels, probabilities = zip(*map(classify, scans), strict=True)
    assert list(labels) == [each.label for each in fedwright.predict(model, scans)]
    assert len(set(labels)) > 1
    assert np.abs(probabilities - chances(model, scans)).max() < 1e-3


def test_a_file_that_fails_the_check_is_not_kept(model, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_convert", lambda model: b"not ONNX")
    (tmp_path / "model.onnx").write_text("earlier")
    assert "cannot be exported" in command("export", model, "--out", tmp_path / "model.onnx", status=1).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_only_an_onnx_file_can_be_replaced(model):
    assert "not the name of an .onnx file" in command("export", model, "--out", model, status=2).stderr


def test_missing_packages_are_named(model, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "find_spec", lambda name: None if name == "onnxscript" else name)
    error = command("export", model, "--out", tmp_path / "model.onnx", status=2).stderr
    assert "needs onnxscript; in fedwright's clone, run: pip install '.[export]'" in error
