"""Models as differential privacy shapes them."""

import pytest
import torch
from torch import nn

from benchmarks.training import private_trainer_for
from fedwright.models import group_norm
from fedwright.models.network import Network
from fedwright.strategies.assemble import assemble
from fedwright.training.device import open_device
from tests.support.private import private_spec
from tests.support.specs import tiny, tiny_spec
from tests.support.training import copy_of, first_run


def test_images_like_those_that_batch_norm_was_trained_on_keep_their_features():
    torch.manual_seed(0)
    norm, spreads = nn.BatchNorm2d(8, momentum=1), torch.logspace(-1, 1, 8)[:, None, None]
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    images = (torch.randn(4, 8, 64, 64) + 3) * spreads
    network = Network(nn.Sequential(norm), nn.Identity())
    expected = network(images)
    group_norm.convert(network)
    before = copy_of(network)
    torch.testing.assert_close(network(images), expected, atol=0.05, rtol=0.05)
    torch.testing.assert_close(network(images[:1]), network(images)[:1])
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)


def test_an_activation_that_timm_keeps_in_the_layer_stays():
    from timm.layers import BatchNormAct2d

    network = Network(nn.Sequential(BatchNormAct2d(4)), nn.Identity())
    group_norm.convert(network)
    assert network(torch.randn(1, 4, 8, 8)).min() == 0


@pytest.mark.parametrize(
    ("model", "layers", "trained"),
    [
        ({"name": "resnet18"}, None, 1026),
        ({"name": "resnet18"}, "norms", 1026 + 9600),
        ({"name": "resnet18", "pretrained": False}, None, 11_177_538),
        ({"name": "densenet121-sa"}, None, 2050 + 98),
        ({"name": "convmixer"}, None, 741_378),
    ],
)
def test_a_pretrained_model_trains_only_what_is_new_by_default(model, layers, trained):
    with torch.device("meta"):
        network = assemble(first_run(private_spec({"layers": layers}, model=model)))
    assert sum(p.numel() for p in network.parameters() if p.requires_grad) == trained
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules())
    assert not first_run(tiny_spec(model=model)).group_norm


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "vit", "shufflenet", "convmixer"])
def test_each_kind_of_layer_gives_one_gradient_per_image(name, tmp_path):
    task = {"preset": "oct", "classes": ["normal", "amd"], "imageSize": 32, "augmentation": "none"}
    privacy = {"differential": {"epsilon": 8, "layers": "all"}}
    trainer = private_trainer_for(
        tiny(task=task, model={"name": name}, privacy=privacy), tmp_path, open_device("cpu", 1)
    )
    gradients, losses = trainer._image_gradients(trainer.training_rows[:2])
    row = torch.from_numpy(trainer.training_rows[1:2])
    loss = trainer.learner.loss(trainer.augment(*trainer.images.batch(trainer.images.pixels(row.numpy(), row), row)))
    expected = torch.cat([each.flatten() for each in torch.autograd.grad(loss, trainer.learner.parameters())])
    assert losses[1].item() == pytest.approx(loss.item(), rel=1e-3)
    assert (torch.cat([each[1].flatten() for each in gradients.values()]) - expected).norm() < 0.01 * expected.norm()
