from pathlib import Path

import pytest
import safetensors.numpy

from fedwright.api.catalog import STRATEGIES
from fedwright.api.model_card import UNHASHED, verified_card, with_hash
from fedwright.api.rules.promotion import INCOMPLETE
from fedwright.common.errors import InputError
from fedwright.common.tensors import shapes_of
from fedwright.promotion.recipe import spec_digest
from fedwright.promotion.stored_models import OWN_HEAD, load_start
from fedwright.storage import read_url
from tests.support.commands import model_file
from tests.support.messages import first_model
from tests.support.retraining import draft
from tests.support.specs import synthetic_sites, tiny, tiny_spec

TASK = tiny()["task"]
MISFITS = {
    "its model is plugin/tiny, and the spec's is resnet18": {"model": {"name": "resnet18"}},
    "and the spec's is vit": {"study": {"models": [{"name": "plugin/tiny"}, {"name": "vit"}]}},
    "its classes are normal, amd, and the spec's are normal, dme": {"task": TASK | {"classes": ["normal", "dme"]}},
    "normal, amd in that order": {"task": TASK | {"classes": ["amd", "normal"]}},
    "its image size (task.imageSize) is 32, and the spec's is 64": {"task": TASK | {"imageSize": 64}},
    "its crop (task.crop) is none": {"task": TASK | {"crop": {"top": 0.1}}},
    "its preprocessing (task.preset": {"task": TASK | {"preset": "generic"}},
    "its head is class, and the spec's is class (fedsr's own)": {"strategy": {"name": "fedsr"}},
}


def refusal(place, base=Path(), credentials=None, **fields):
    with pytest.raises(InputError, match=r"^spec\.startFrom: ") as caught:
        load_start(tiny_spec(startFrom=str(place), **fields), None, base, credentials)
    return str(caught.value)


@pytest.mark.parametrize("says", MISFITS)
def test_a_model_that_does_not_fit_says_how(tmp_path, says):
    assert says in refusal(model_file(tmp_path / "model.safetensors"), **MISFITS[says])


def test_class_names_match_loosely_and_a_bare_file_has_no_lineage(tmp_path):
    model_file(tmp_path / "renamed")
    spec = tiny_spec(startFrom="renamed", task=TASK | {"classes": ["Normal ", "AMD"]})
    assert not load_start(spec, "class", tmp_path, None).lineage.traced


def test_what_is_no_whole_model_is_refused(tmp_path):
    file = tmp_path / "model.safetensors"
    assert "there is no model at" in refusal(tmp_path) and "there is no model at" in refusal(file)
    assert "it is incomplete" in refusal(model_file(file, strategy="fedbn", complete=False))
    whole = model_file(file).read_bytes()
    rotten = whole[:-400] + b"\xff" * 400
    for data, says in [
        (b"", "is not a model that this release"),
        (whole[:-9], "is not a model that this release"),
        (safetensors.numpy.save(safetensors.numpy.load(whole)), "has no fedwright metadata"),
        (rotten, "do not match the hash"),
        (with_hash(rotten.replace(verified_card(whole, file).sha256.encode(), UNHASHED.encode())), "not finite"),
    ]:
        file.write_bytes(data)
        assert says in refusal(file)


def test_a_registry_gives_its_current_model(connect, tmp_path):
    registry, model = connect(), model_file(tmp_path / "model").read_bytes()
    secret = tmp_path / "secret" if "://" in registry.url else None
    registry.add(*draft("a", model, outcome="HeldBack"))
    assert "has no current model" in refusal(registry.url, credentials=secret)
    registry.promote(1, by="someone")
    for place in (f"{registry.url}/", f"{registry.url}/{registry.index().model}"):
        start = load_start(tiny_spec(startFrom=place), None, Path(), secret)
        assert read_url(start.url, secret) == model


def test_the_lists_of_strategies_agree_with_what_they_build():
    built = {name: first_model(tiny_spec(strategy={"name": name})) for name in STRATEGIES}
    assert sorted(name for name, model in built.items() if not model.layout.complete) == sorted(INCOMPLETE)
    assert [name for name in built if shapes_of(built[name][1]) != shapes_of(built["fedavg"][1])] == [*OWN_HEAD]


def test_only_what_changes_the_outcome_changes_a_specs_digest():
    north, south = synthetic_sites()
    plain = spec_digest(tiny_spec(promotion={"registry": "a"}))
    moved = {"sites": [south | {"gpus": 1, "nodeSelector": {"a": "b"}}, north], "deadlines": {"joinSeconds": 5}}
    assert spec_digest(tiny_spec(promotion={"registry": "./a"}, **moved)) == plain
    assert spec_digest(tiny_spec(promotion={"registry": "a", "margin": 0.1})) != plain
    assert spec_digest(tiny_spec(promotion={"registry": "a"}, training={"rounds": 9})) != plain
