"""What `check` shows of the pictures, and that it leaves none behind."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import fedwright
from tests.support.commands import command, folder_site, model_file
from tests.support.images import save, save_dicom, scan
from tests.support.specs import tiny, write_experiment


@pytest.fixture
def spec(tmp_path):
    return write_experiment(tmp_path / "spec.yaml", tiny(sites=[folder_site(tmp_path, "north")]))


def test_a_nearly_blank_picture_is_named_and_shown(spec, tmp_path):
    save(tmp_path / "north/amd/dark-99-1.png", scan() // 20)
    done = command("check", spec, "--contact-sheet", tmp_path / "sheet.png")
    assert "Nearly blank once decoded, 1 of 41: amd/dark-99-1.png" in done.stdout
    rows = np.split(np.asarray(Image.open(tmp_path / "sheet.png").convert("L")), 3)
    assert [row[30:180, 10:160].max() < 13 for row in rows] == [False, False, True]
    assert (tmp_path / "sheet.png").stat().st_mode & 0o777 == 0o600


def test_a_sheet_replaces_only_a_sheet(spec, tmp_path):
    for _ in range(2):
        command("check", spec, "--contact-sheet", tmp_path / "sheet.png")
    picture = next(tmp_path.glob("north/amd/*.png"))
    assert "is no contact sheet" in command("check", spec, "--contact-sheet", picture, status=2).stderr
    assert ".png file" in command("check", spec, "--contact-sheet", tmp_path / "sheet.jpg", status=2).stderr


def test_a_model_keeps_its_window(tmp_path):
    model = model_file(tmp_path / "m.safetensors", task={"window": {"center": 127.5, "width": 255}}, decoding=2)
    deep = save_dicom(tmp_path / "a.dcm", scan().astype("u2"), WindowCenter=9000, WindowWidth=10)
    plain, windowed = fedwright.predict(model, [save(tmp_path / "a.png", scan()), deep])
    assert windowed.probabilities == pytest.approx(plain.probabilities, abs=1e-6)


def test_a_hangup_leaves_no_decoded_image(tmp_path):
    sites = [{"name": "north", "data": {"synthetic": {"images": 20000}}}]
    spec, scratch = write_experiment(tmp_path / "spec.yaml", tiny(sites=sites)), tmp_path / "scratch"
    scratch.mkdir()
    program = [sys.executable, "-c", "from fedwright.cli.main import main; main()", "check", spec]
    with subprocess.Popen(program, env=os.environ | {"TMPDIR": str(scratch)}, preexec_fn=hear_hangups) as check:
        while check.poll() is None and not [*scratch.rglob("pixels.safetensors")]:
            time.sleep(0.02)
        for _ in range(2):
            check.send_signal(signal.SIGHUP)
    assert check.returncode > 0
    assert [*scratch.iterdir()] == []


def hear_hangups():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
