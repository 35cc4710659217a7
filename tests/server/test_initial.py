"""What the sites' data decide of a first model, here a regression head's mean and scale."""

import pytest
from safetensors.numpy import load_file

from fedwright.tasks import kind_with
from tests.support.federation import Lab, build_in_this_process
from tests.support.specs import synthetic_sites, tiny_spec

TASK = {"kind": "regression", "targets": ["age"], "imageSize": 32}
THREE = synthetic_sites("north", "south", "west")


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Gives the head's constants as they are stored, and as the sites' summaries would have them."""
    build_in_this_process(monkeypatch)

    def train(name, **fields):
        result = Lab(tiny_spec(**{"task": TASK, "training": {"rounds": 2}} | fields), tmp_path / name).run()
        stored, first = load_file(tmp_path / name / "model.safetensors"), kind_with("values").scoring.first_tensors
        wanted = {key: tensor.tolist() for key, tensor in first(result.data).items()}
        assert wanted.keys() == {"head.mean", "head.scale"}
        return {key: stored[key].tolist() for key in wanted}, wanted

    return train


@pytest.mark.parametrize(
    "fields",
    [
        {"sites": THREE, "privacy": {"secureAggregation": True}, "strategy": {"name": "fedadam"}},
        {"training": {"rounds": 2, "compression": "float16"}},
        {"study": {"baselines": ["centralized", "local"]}},
    ],
    ids=["masked", "float16", "study"],
)
def test_they_are_stored_unchanged(train, fields):
    stored, wanted = train("run", **fields)
    assert stored == wanted


def test_a_model_to_start_from_keeps_its_own(train, tmp_path):
    first, _ = train("first")
    stored, wanted = train("second", sites=THREE, startFrom=str(tmp_path / "first"))
    assert stored == first != wanted
