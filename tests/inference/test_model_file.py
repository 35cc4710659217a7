"""The hash that a model carries, and models from before there was one."""

import json
import random
import shutil

import pytest
import safetensors.numpy

import fedwright
from fedwright.api.model_card import ModelCard, verified_card
from fedwright.inference.model_file import read_card
from fedwright.promotion.stored_models import StoredModel
from fedwright.results.lineage import Lineage
from tests.support.commands import LANDMARKS, command, model_file
from tests.support.specs import ROOT, tiny, write_experiment

OLD = ROOT / "tests" / "fixtures" / "v1" / "model"


def zero_half(data):
    start = 8 + int.from_bytes(data[:8], "little")
    middle = (start + len(data)) // 2
    return data[:middle] + bytes(len(data) - middle)


DAMAGE = {
    "weights": zero_half,
    "classes": lambda data: data.replace(rb"\"normal\",\"amd\"", rb"\"amd\",\"normal\""),
    "threshold": lambda data: data.replace(rb"\"threshold\":null", rb"\"threshold\":0.99"),
    "format": lambda data: data.replace(rb"\"format\":2", rb"\"format\":1"),
}


@pytest.mark.parametrize("part", DAMAGE)
def test_a_damaged_model_is_refused_by_every_command(model, scans, tmp_path, part):
    damaged = tmp_path / "damaged.safetensors"
    damaged.write_bytes(DAMAGE[part](model.read_bytes()))
    spec = write_experiment(tmp_path / "spec.yaml", tiny(startFrom=str(damaged)))
    for arguments in (
        ("predict", damaged, scans[0]),
        ("export", damaged, "--out", tmp_path / "model.onnx"),
        ("threshold", damaged, spec, "--site", "north", "--out", tmp_path / "north.safetensors"),
        ("run", spec, "--out", tmp_path / "out"),
    ):
        done = command(*arguments, status=2)
        assert "do not match the hash" in " ".join(done.stderr.split())
    assert not [*tmp_path.glob("*.onnx"), *tmp_path.glob("north*"), *tmp_path.glob("out/model*")]


def test_no_changed_bit_goes_unnoticed(model):
    data, draw = model.read_bytes(), random.Random(0)
    header = 8 + int.from_bytes(data[:8], "little")
    for place in [*draw.sample(range(header), 300), *draw.sample(range(header, len(data)), 20)]:
        changed = bytearray(data)
        changed[place] ^= 1 << draw.randrange(8)
        with pytest.raises(fedwright.InputError):
            StoredModel.parse("model", bytes(changed), Lineage())


def test_a_class_named_like_the_hash_is_only_a_name(tmp_path):
    classes = ['"sha256":"' + "0" * 54, "0" * 64]
    assert read_card(model_file(tmp_path / "model.safetensors", task={"classes": classes})).classes == classes


def test_a_model_of_format_1_predicts_as_it_did(scans, tmp_path):
    then = json.loads((OLD / "predictions.json").read_text())
    now = list(fedwright.predict(shutil.copy(OLD / "model.safetensors", tmp_path), scans))
    assert [each.label for each in now] == [label for label, _ in then]
    assert [each.probabilities["amd"] for each in now] == pytest.approx([chance for _, chance in then], abs=1e-4)
    assert StoredModel.parse("old", (OLD / "model.safetensors").read_bytes(), Lineage()).card.format == 1


def old_card(**changes):
    with safetensors.safe_open(OLD / "model.safetensors", "numpy") as file:
        fields = json.loads(file.metadata()["fedwright"])
    return verified_card(safetensors.numpy.save({}, {"fedwright": json.dumps(fields | changes)}), "old")


def test_a_landmark_card_of_format_1_keeps_its_angle_error():
    card = old_card(**{name: LANDMARKS[name] for name in ("classes", "head", "anbStandard")}, angleError=1.7)
    assert (card.calibration.angle_error, card.details.standard) == (1.7, "isbi")
    assert ModelCard.model_validate_json(card.model_dump_json()) == card


def test_a_cephalogram_card_of_format_1_with_the_class_head_is_a_plain_classifier_s():
    card = old_card(classes=LANDMARKS["classes"], anbStandard="dicle")
    assert (card.head, card.details, card.calibration.kind) == ("class", None, "classification")


@pytest.mark.parametrize(
    ("fields", "wrong"),
    [
        ({"head": "masks"}, "head"),
        ({"classes": ["amd"]}, "classes"),
        ({"head": "landmarks", "anbStandard": "isbi", "angleError": 1.7}, "head"),
        ({"head": "landmarks", "classes": LANDMARKS["classes"], "angleError": 1.7}, "standard"),
    ],
)
def test_a_card_that_contradicts_itself_is_refused(fields, wrong):
    with pytest.raises(fedwright.InputError, match=rf"metadata \({wrong}\) is damaged"):
        old_card(**fields)
