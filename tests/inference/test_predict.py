import json
import os
import re
import shutil
import subprocess
import threading

import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image

import fedwright
from fedwright.api.model_card import UNHASHED, with_hash
from fedwright.common import devices
from fedwright.data import synthetic
from fedwright.inference import files
from fedwright.inference.model import load_model
from fedwright.inference.model_file import read_card
from fedwright.inference.tuning import tune
from tests.support.commands import CLASSES, LANDMARKS, command, finished_run, model_file, rows
from tests.support.images import read_image
from tests.support.specs import FEDWRIGHT


def chances(predictions):
    return np.array([list(each.probabilities.values()) for each in predictions])


def test_files_and_folders_give_rows_in_order(model, scans, tmp_path):
    (tmp_path / "scans" / "Thumbs.db").write_text("junk")
    done = command("predict", model.parent, scans[5], tmp_path / "scans")
    assert done.stdout.startswith("image,prediction,p_normal,p_amd\n") and done.stderr == ""
    table = rows(done.stdout)
    assert [row["image"] for row in table] == [str(file) for file in [scans[5], *scans]]
    printed = np.array([[float(row[f"p_{name}"]) for name in CLASSES] for row in table])
    assert [row["prediction"] for row in table] == [CLASSES[index] for index in printed.argmax(1)]
    alone = np.concatenate([chances(fedwright.predict(fedwright.load(model), str(file))) for file in scans])
    assert np.abs(printed[1:] - alone).max() < 1e-5 < np.ptp(alone[:, 0])


def test_batches_on_several_threads_keep_their_order(model, scans, monkeypatch):
    expected = chances(fedwright.predict(model, scans))
    monkeypatch.setattr("fedwright.inference.predict._CPU_BATCH_PIXELS", 3 * 32**2)
    monkeypatch.setattr("fedwright.inference.predict.usable_cpus", lambda: 4 * torch.get_num_threads())
    assert np.abs(chances(fedwright.predict(model, scans * 5)) - np.tile(expected, (5, 1))).max() < 1e-5


def test_a_bad_file_costs_one_row(model, scans, tmp_path):
    scans[1].write_bytes(scans[1].read_bytes()[:500])
    os.mkfifo(tmp_path / "pipe.png")
    done = command("predict", model, *scans[:3], tmp_path / "gone.png", tmp_path / "pipe.png", scans[3])
    assert [bool(row["prediction"]) for row in rows(done.stdout)] == [True, False, True, False, False, True]
    assert "gone.png has no prediction: it does not exist" in done.stderr
    assert "3 of 6 rows are empty" in done.stderr


def test_nothing_to_predict_on_is_bad_input(model, scans, tmp_path):
    scans[0].write_text("no image")
    (tmp_path / "empty").mkdir()
    assert "none of the images" in command("predict", model, scans[0], status=2).stderr
    assert "there is no file or folder" in command("predict", model, tmp_path / "gone.png", status=2).stderr
    assert "holds no image" in command("predict", model, tmp_path / "empty", status=2).stderr


def test_names_stay_text(scans, tmp_path, monkeypatch):
    model = model_file(tmp_path / "caf\udce9.safetensors", task={"classes": ["=1+1", "@b"]})
    monkeypatch.chdir(tmp_path)
    names = {"=2+2.png": "'=2+2.png", 'a,"b"\n.png': 'a,"b"\n.png', "a\r=b": "a\r=b", "caf\udce9.png": r"caf\xe9.png"}
    for name in names:
        shutil.copy(scans[0], name)
    table = rows(command("predict", model, *names).stdout)
    assert [row["image"] for row in table] == list(names.values())
    assert list(table[0])[2:] == ["p_=1+1", "p_@b"]
    assert table[0]["prediction"] in ("'=1+1", "'@b")


def restored(model, path, tensors=lambda tensors: None, /, **fields):
    stored = safetensors.numpy.load_file(model)
    tensors(stored)
    card = json.loads(read_card(model).model_dump_json()) | {"sha256": UNHASHED} | fields
    path.write_bytes(with_hash(safetensors.numpy.save(stored, {"fedwright": json.dumps(card, separators=",:")})))


BAD_MODELS = {
    "there is no model": lambda model, path: None,
    "not a readable safetensors": lambda model, path: path.write_bytes(model.read_bytes()[:-9]),
    "not a readable safetensors file": lambda model, path: torch.save({"a": torch.ones(1)}, path),
    "no fedwright metadata": lambda model, path: safetensors.numpy.save_file({"a": np.ones(1)}, path),
    "(its JSON) is damaged": lambda model, path: safetensors.numpy.save_file({}, path, {"fedwright": "{"}),
    "(format) is damaged or from a newer": lambda model, path: restored(model, path, format=3),
    "(head) is damaged": lambda model, path: restored(model, path, head="landmarks"),
    "site's own model": lambda model, path: restored(model, path, complete=False, strategy="fedbn"),
    "holds a plugin/absent": lambda model, path: restored(model, path, model="plugin/absent"),
    "does not hold the plugin/tiny": lambda model, path: restored(model, path, dict.popitem),
    "not numbers": lambda model, path: restored(model, path, lambda tensors: tensors["head.bias"].fill(np.nan)),
}


@pytest.mark.parametrize("message", BAD_MODELS)
def test_a_damaged_or_foreign_model_is_refused(model, scans, tmp_path, message):
    BAD_MODELS[message](model, tmp_path / "bad.safetensors")
    done = command("predict", tmp_path / "bad.safetensors", scans[0], status=2)
    assert message in done.stderr and "bad.safetensors" in done.stderr and done.stdout == ""


def test_decoding_stays_a_bounded_way_ahead_and_stops_with_its_reader(model, scans, monkeypatch):
    canvas, read, calls = read_card(model).preprocessing.canvas, files.read_frames, []
    monkeypatch.setattr(files, "_AHEAD_BYTES", 4 * canvas.size**2)
    monkeypatch.setattr(files, "usable_cpus", lambda: 2)
    monkeypatch.setattr(files, "read_frames", lambda *arguments: calls.append(1) or read(*arguments))
    before = set(threading.enumerate())
    with files.decoding(scans * 1000, canvas) as pictures:
        assert [next(pictures)[0] for _ in scans] == scans
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    assert len(calls) < 30


@pytest.mark.slow
def test_a_closed_pipe_ends_it_quietly(model, scans):
    arguments = [FEDWRIGHT, "predict", model, *scans * 200]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"image,")
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.slow
def test_landmarks_are_in_the_image_s_pixels_and_are_drawn_there(model, scans, tmp_path):
    marks = model_file(tmp_path / "marks.safetensors", model="resnet18", task=LANDMARKS, size=64)
    scan = Image.open(scans[0])
    scan.resize((scan.width * 4, scan.height * 4), Image.Resampling.BICUBIC).save(large := tmp_path / scans[0].name)
    small, big = rows(command("predict", marks, scans[0], large, "--draw", tmp_path / "drawn").stdout)
    assert list(small)[2:] == ["p_I", "p_II", "p_III", "anb", "N_x", "N_y", "A_x", "A_y", "B_x", "B_y"]
    for column in list(small)[6:]:
        assert float(big[column]) == pytest.approx(4 * float(small[column]) + 1.5, abs=4)
    first, second = (Image.open(tmp_path / "drawn" / f"{large.stem}-anb{end}.png") for end in ("", "-2"))
    assert first.size == scan.size
    red, _, blue = np.array(second)[round(float(big["B_y"])), round(float(big["B_x"]))].tolist()
    assert (red, blue) == (255, 0)
    assert "no points to draw" in command("predict", model, large, "--draw", tmp_path / "drawn", status=2).stderr


@pytest.mark.parametrize(
    "fields",
    [
        {"strategy": "fedsr"},
        {"strategy": "apfl", "site": "north"},
        *(pytest.param({"model": name}, marks=pytest.mark.slow) for name in ("resnet18", "shufflenet")),
    ],
    ids=str,
)
def test_tuning_keeps_float32_s_probabilities(scans, tmp_path, fields):
    file = model_file(tmp_path / "model.safetensors", size=64, **fields)
    plain = load_model(file)
    pixels = torch.from_numpy(np.stack([read_image(scan, plain.card.preprocessing.canvas).pixels for scan in scans]))
    with torch.no_grad():
        expected = plain(pixels)["probabilities"].numpy()
    assert np.abs(chances(fedwright.predict(file, scans)) - expected).max() < 1e-4
    tune(plain, 64)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in plain.modules())


def test_a_network_that_tuning_would_change_is_left_alone(model):
    class Twice(torch.nn.Module):
        """Uses one convolution both with and without its BatchNorm."""

        def __init__(self):
            super().__init__()
            self.stem, self.conv, self.norm = (
                torch.nn.Conv2d(3, 16, 1),
                torch.nn.Conv2d(16, 16, 1),
                torch.nn.BatchNorm2d(16),
            )
            self.norm.running_mean += 1

        def forward(self, images):
            return self.conv(self.norm(self.conv(self.stem(images)))).mean((2, 3))

    classifier = load_model(model)
    classifier.network.body = Twice().eval()
    pixels = torch.from_numpy(np.array(synthetic.scans(2, 1, "north")[0].draw().resize((32, 32))))[None, None]
    with torch.no_grad():
        expected = classifier(pixels)["probabilities"]
        tune(classifier, 32)
        assert torch.allclose(classifier(pixels)["probabilities"], expected, atol=1e-5)


@pytest.mark.slow
def test_predicting_on_the_test_images_gives_the_run_s_counts(tmp_path_factory):
    run = finished_run(tmp_path_factory)
    tested = json.loads((run.out / "result.json").read_text())["runs"][0]["test"]["sites"]
    for site in ("north", "south"):
        (splits,) = (fedwright.run(run.root / "spec.yaml", run.out).states / site).rglob("splits.json")
        patients = json.loads(splits.read_text())["patients"]
        images = [f for f in (run.root / site).rglob("*.png") if patients[re.search(r"-(\d+)-", f.name)[1]] == "test"]
        confusion = np.zeros((2, 2), int)
        for each in fedwright.predict(run.out, images):
            confusion[CLASSES.index(each.path.parent.name), CLASSES.index(each.label)] += 1
        assert confusion.tolist() == tested[site]["confusion"]
        assert confusion.sum(0).all()  # a model that always says the same would prove little


def test_an_unusable_gpu_gives_the_cpu_and_a_warning_unless_it_was_asked_for(model, scans, monkeypatch, caplog):
    def unusable(index):
        raise devices.NoGpuError("the driver is too old")

    monkeypatch.setattr(devices, "_open_gpu", unusable)
    on_cpu = command("predict", model, *scans, "--device", "cpu")
    assert not caplog.records
    assert command("predict", model, *scans).stdout == on_cpu.stdout
    assert "using the CPU, because the driver is too old" in caplog.text
    refused = command("predict", model, *scans, "--device", "cuda", status=1)
    assert "no usable GPU" in refused.stderr and refused.stdout == ""
