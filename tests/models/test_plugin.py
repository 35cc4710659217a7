"""Users' own models, and strategies that cannot work with a model or an optimiser."""

import pytest
import torch

from fedwright.api.load import load_experiment
from fedwright.api.messages.protocol import TRAIN
from fedwright.common.errors import InputError
from fedwright.models import weights
from fedwright.models.build import build
from fedwright.models.network import channels_last
from fedwright.strategies.assemble import assemble
from tests.support import networks
from tests.support.federation import Lab
from tests.support.specs import tiny, tiny_spec, write_experiment
from tests.support.training import first_run

pytestmark = pytest.mark.usefixtures("plugins")


@pytest.mark.parametrize(("name", "plain_layout"), [("smooth", False), ("Awkward", True)])
def test_a_plugin_gives_its_own_logits_in_the_trainers_layout(name, plain_layout):
    images = torch.randn(2, 3, 32, 32)
    torch.manual_seed(0)
    expected = getattr(networks, name)(3, 32).eval()(images)
    torch.manual_seed(0)
    network = channels_last(build(f"plugin/{name}", "class", 3, 32)).eval()
    torch.testing.assert_close(network(images.to(memory_format=torch.channels_last)), expected)
    assert network.plain_layout == plain_layout


def test_tied_weights_are_stored_once_and_stay_tied():
    one, other = (build("plugin/Awkward", "class", 2, 32) for _ in range(2))
    stored = weights.from_bytes(weights.to_bytes(one.state_dict()))
    assert "body.first.weight" in stored and "body.second.weight" not in stored
    weights.fill(other.state_dict(), stored)
    assert other.body.second.weight is other.body.first.weight
    assert other.body.second.weight.equal(one.body.first.weight)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("unknown", r"no installed package registers unknown .*found: .*smooth.*install it"),
        ("softmax", "2 logits, with no softmax"),
        ("imagenet_head", "2 logits"),
        ("no_module", "must return a torch.nn.Module"),
        ("grey_only", r"fails with RuntimeError.*given \[batch, 3, 32, 32\]"),
        ("absent", "fails with AttributeError"),
    ],
)
def test_a_faulty_plugin_is_named(name, message):
    with pytest.raises(InputError, match=message):
        build(f"plugin/{name}", "class", 2, 32)


@pytest.mark.parametrize(
    ("model", "strategy", "message"),
    [("without_norm", "fedbn", "needs a model with BatchNorm"), ("tied_head", "fedmri", "ties the head's weights")],
)
def test_a_strategy_refuses_a_model_that_it_cannot_work_with(model, strategy, message):
    with pytest.raises(InputError, match=message):
        assemble(first_run(tiny_spec(model={"name": f"plugin/{model}"}, strategy={"name": strategy})))


@pytest.mark.slow
def test_a_studys_last_run_is_refused_before_its_first_trains(tmp_path):
    study, kinds = {"strategies": [{"name": "fedavg"}, {"name": "fedbn"}]}, set()

    def tap(site, message, answer):
        kinds.add(message.metadata.message_type)
        return answer(message)

    with pytest.raises(InputError, match="fedbn needs a model with BatchNorm"):
        Lab(tiny_spec(model={"name": "plugin/without_norm"}, study=study), tmp_path / "out").run(tap)
    assert kinds and TRAIN not in kinds


LANDMARKS = {"preset": "cephalogram", "classes": ["I", "II", "III"], "anbStandard": "isbi"}


@pytest.mark.parametrize(
    ("strategy", "fields", "message"),
    [
        ("fedbn", {"model": {"name": "vit"}}, "needs BatchNorm"),
        ("fedbn", {"study": {"models": [{"name": "resnet18"}, {"name": "vit"}]}}, "needs BatchNorm"),
        ("scaffold", {"training": {"optimizer": {"name": "adamw"}}}, "needs plain SGD"),
        ("scaffold", {"training": {"optimizer": {"name": "sgd", "momentum": 0.9}}}, "needs plain SGD"),
        ("fedsr", {"task": LANDMARKS}, "set task.head: class"),
        ("apfl", {"task": LANDMARKS}, "set task.head: class"),
    ],
)
def test_what_the_spec_shows_cannot_work_is_refused_on_reading(tmp_path, strategy, fields, message):
    with pytest.raises(InputError, match=message):
        load_experiment(write_experiment(tmp_path / "spec.yaml", tiny(strategy={"name": strategy}, **fields)))
