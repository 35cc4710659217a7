"""Results and a landmark model of release 0.1.0, whose documents name no task kind.

The model has the card of that result's run. Each tensor repeats its first 13 values, so that the file is small.
"""

import json
import lzma
import shutil

import pytest
from pytest import approx

import fedwright
from fedwright.inference.model_file import read_card
from fedwright.results.publish import read_result
from fedwright.results.schema import Result
from fedwright.results.summary import summarize_model
from fedwright.storage.folder import FolderStorage
from fedwright.tasks.cephalometry.scoring import AngleCalibration
from tests.support.specs import ROOT

OLD = ROOT / "tests/fixtures/v1"


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {where: leaf for key, child in children for where, leaf in leaves(child, (*path, key)).items()}


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("results/run.json", "classification"),
        ("results/study.json", "classification"),
        ("cephalometry/result.json", "cephalometry"),
    ],
)
def test_every_figure_lands_in_the_documents_of_its_kind(tmp_path, file, kind):
    shutil.copy(OLD / file, tmp_path / "result.json")
    result = read_result(FolderStorage(tmp_path))
    old, new = leaves(json.loads((OLD / file).read_text())["runs"]), leaves(result.model_dump(mode="json")["runs"])
    assert {where: leaf for where, leaf in old.items() if leaf is not None}.items() <= new.items()
    assert {leaf for where, leaf in new.items() if where[-1] == "kind"} == {kind}
    assert any(where[-1] == "angleError" for where in new) == (kind == "cephalometry")
    assert result.format == 2
    assert Result.model_validate_json(result.model_dump_json()) == result
    assert summarize_model(result).sites


def test_a_landmark_model_keeps_its_angle_error_and_its_answers(tmp_path):
    model = tmp_path / "model.safetensors"
    model.write_bytes(lzma.decompress((OLD / "cephalometry/model.safetensors.xz").read_bytes()))
    assert read_card(model).calibration == AngleCalibration(angle_error=7.912584671104068)
    (answer,) = fedwright.predict(model, [OLD / "cephalometry/scan.png"])
    assert (answer.label, answer.anb) == ("III", approx(-65.886, abs=0.01))
    assert answer.probabilities["I"] == approx(3.555e-7, rel=0.01)
