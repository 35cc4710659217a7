"""The run list."""

import pytest

from fedwright.api.catalog import require_fit
from fedwright.api.planning.plan import plan
from fedwright.common.errors import InputError
from tests.support.specs import tiny_spec


def first_runs(**fields):
    return [group.first for group in plan(tiny_spec(**fields), "class")]


def test_a_studys_models_keep_what_the_spec_says_of_their_start():
    listed = [{"name": "resnet18"}, {"name": "densenet121"}, {"name": "densenet121-se", "pretrained": True}]
    random = first_runs(model={"pretrained": False}, study={"models": listed})
    assert [run.model.pretrained for run in random] == [False, False, True]
    from_file = first_runs(model={"weights": "resnet.safetensors"}, study={"models": listed})
    assert [run.model.weights for run in from_file] == ["resnet.safetensors", None, None]


def test_a_studys_strategies_keep_the_specs_settings():
    listed = [{"name": "fedprox"}, {"name": "fedprox", "settings": {"mu": 5}}, {"name": "fedmri"}]
    runs = first_runs(strategy={"name": "fedprox", "settings": {"mu": 0.01}}, study={"strategies": listed})
    assert [run.settings["mu"] for run in runs] == [0.01, 5, 100]


def test_a_random_search_draws_the_same_trials_everywhere_and_within_its_range():
    over = [{"field": "training.optimizer.learningRate", "min": 1e-6, "max": 1e-3, "scale": "log"}]
    spec = tiny_spec(study={"search": {"method": "random", "trials": 3, "over": over}})
    (group,) = plan(spec, "class")
    assert [run.steps["north"].learning_rate for run in group.trials] == [0.0003414, 0.0001879, 1.827e-05]


@pytest.mark.parametrize(
    ("model", "head", "size"),
    [("densenet121-spp", "landmarks", 768), ("plugin/tiny", "landmarks", 768), ("vit", "class", 100)],
)
def test_a_model_that_cannot_take_the_head_or_size_is_refused(model, head, size):
    with pytest.raises(InputError, match=model):
        require_fit(model, head, size)
