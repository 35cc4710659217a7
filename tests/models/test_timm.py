"""timm's architectures. Its tiny `test_` ones stand for their families."""

import math
import socket
from pathlib import Path

import pytest
import timm
import torch

from fedwright.api.resources.training import Model
from fedwright.common.errors import InputError
from fedwright.models.build import build, hub_repository
from fedwright.models.pretrained import fetch
from tests.support.specs import tiny_spec
from tests.support.training import site_trainer


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch):
    """Sites build models too, and must manage without a network or a cache."""

    def refuse(*arguments, **options):
        pytest.fail("building a model reached for the model hub")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", refuse)


@pytest.mark.parametrize(
    ("name", "strategy"), [("test_resnet", "fedbn"), ("test_vit", "fedsr"), ("test_efficientnet", "fedbn")]
)
def test_a_site_trains_it_at_the_tasks_image_size(tmp_path, name, strategy):
    spec = tiny_spec(model={"name": f"timm/{name}", "pretrained": True}, strategy={"name": strategy})
    trainer = site_trainer(spec, tmp_path)
    assert math.isfinite(trainer.train(1, {}).loss)
    assert all(parameter.grad is not None for parameter in trainer.network.parameters())
    assert trainer.evaluate("validation", trainer.network).classes == 2


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_convnext"])
@pytest.mark.parametrize("saved_classes", [1000, 7, 0])
@torch.no_grad()
def test_weights_load_whatever_head_they_were_saved_with(name, saved_classes):
    reference, images = timm.create_model(name, num_classes=saved_classes).eval(), torch.randn(2, 3, 160, 160)
    network = build(f"timm/{name}", "class", 3, 160, reference.state_dict()).eval()
    expected = reference.forward_head(reference.forward_features(images), pre_logits=True)
    torch.testing.assert_close(network.features(images), expected)
    assert network(images).shape == (2, 3)


@torch.no_grad()
def test_a_transformers_positions_are_resampled_to_another_size():
    reference, images = timm.create_model("test_vit", num_classes=0).eval(), torch.randn(2, 3, 64, 64)
    network = build("timm/test_vit", "class", 2, 64, reference.state_dict()).eval()
    reference.set_input_size(img_size=(64, 64))
    torch.testing.assert_close(network.features(images), reference(images))
    at_a_site = build("timm/test_vit", "class", 2, 64)
    assert at_a_site.body.pos_embed.shape == network.body.pos_embed.shape == (1, 17, 64)


@pytest.mark.parametrize("head", ["class", "landmarks"])
@pytest.mark.parametrize(
    "change",
    [
        lambda start: timm.create_model("test_vit").state_dict(),
        lambda start: {f"module.{name}": tensor for name, tensor in start.items()},
        lambda start: {name: tensor for name, tensor in start.items() if not name.startswith("layer3")},
        lambda start: start | {"layer4.9.conv1.weight": torch.ones(1)},
    ],
    ids=["another model", "prefixed", "layers missing", "layers left over"],
)
def test_weights_that_do_not_fit_never_become_a_random_start(change, head):
    with pytest.raises(InputError, match=r"model\.weights: the weights do not fit timm/test_resnet"):
        build("timm/test_resnet", head, 3, 64, change(timm.create_model("test_resnet").state_dict()))


def test_a_tag_chooses_the_weights():
    assert hub_repository("timm/resnet18.tv_in1k") == "timm/resnet18.tv_in1k"
    assert hub_repository("timm/resnet50").startswith("timm/resnet50.")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnett50", "no architecture resnett50; did you mean .*timm/resnet50"),
        ("qqqq", r"timm\.list_models\(\) lists them"),
        ("resnet18.tv", r"no weights named resnet18\.tv; use one of .*timm/resnet18\.tv_in1k"),
    ],
)
def test_an_unknown_name_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        fetch(Model(name=f"timm/{name}"), None, Path())
    with pytest.raises(InputError, match=message):
        build(f"timm/{name}", "class", 2, 64)


def test_a_size_that_the_architecture_cannot_take_is_refused():
    with pytest.raises(InputError, match=r"cannot build inception_v3 .* at 32 px.*task\.imageSize"):
        build("timm/inception_v3", "class", 2, 32)
