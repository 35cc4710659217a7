"""The built-in architectures."""

import json
import math

import pytest
import torch
import torch.nn.functional as F
import torchvision

from fedwright.api.catalog import MODELS
from fedwright.cli.models import models_command
from fedwright.common.errors import InputError
from fedwright.models import densenet
from fedwright.models.build import build, count_parameters
from tests.support.specs import fedwright, tiny_spec
from tests.support.training import site_trainer

PARAMETERS = {
    "resnet18": (2, 11_177_538),
    "vit": (2, 4_780_674),
    "densenet121": (3, 6_956_931),
    "densenet121-ca": (3, 7_089_091),
    "densenet121-se": (3, 7_089_091),
    "densenet121-sa": (3, 6_957_029),
    "densenet121-sa-se": (3, 7_089_189),
    "densenet121-spp": (3, 7_986_051),
    "vgg11-bn": (3, 128_784_131),
    "alexnet": (3, 57_016_131),
    "shufflenet": (3, 1_256_679),
    "inception-v3": (3, 21_791_715),
    "convmixer": (3, 741_635),
}


@pytest.mark.parametrize("name", MODELS)
def test_parameter_counts(name):
    classes, parameters = PARAMETERS[name]
    assert count_parameters(name, classes, 224) == parameters


@pytest.mark.parametrize(("name", "head"), [("resnet18", "fc"), ("densenet121", "classifier")])
def test_resnet_and_densenet_are_torchvisions(name, head):
    torch.manual_seed(0)
    ours, theirs = build(name, "class", 2, 32).body, torchvision.models.get_model(name)
    setattr(theirs, head, torch.nn.Identity())
    assert [*ours.state_dict()] == [*theirs.state_dict()]
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert mine.std().item() == pytest.approx(other.std().item(), rel=0.05)
    theirs.load_state_dict(ours.state_dict())
    images = torch.randn(3, 3, 40, 40)
    assert torch.equal(ours(images), theirs(images))


@pytest.mark.slow
def test_the_command_lists_models_as_json():
    listed = json.loads(fedwright("models", "--classes", 3, "--json").stdout)
    assert [entry["name"] for entry in listed] == [*MODELS, "plugin/tiny"]
    for name, (classes, parameters) in PARAMETERS.items():
        third_class = {"resnet18": 513, "vit": 257}[name] if classes == 2 else 0
        assert {"name": name, "parameters": parameters + third_class} in listed


def test_the_table_leaves_out_a_faulty_plugin_and_says_so(plugins, capsys):
    models_command(2, as_json=False)
    table, warnings = capsys.readouterr()
    assert ["resnet18", "11,177,538", "timm/resnet18.tv_in1k"] in map(str.split, table.splitlines())
    assert "plugin/smooth" in table and "plugin/softmax" not in table
    assert "plugin/softmax is left out" in warnings


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_layer_trains_at_the_smallest_image_size(tmp_path, name):
    spec = tiny_spec(
        task={"preset": "oct", "classes": ["normal", "amd"], "imageSize": MODELS[name].min_image_size},
        model={"name": name},
        sites=[{"name": "north", "data": {"synthetic": {"images": 40}, "split": {"validation": 0.4, "test": 0.4}}}],
        training={"rounds": 1, "precision": "float32", "optimizer": {"name": "sgd"}},
    )
    trainer = site_trainer(spec, tmp_path)
    head = trainer.network.head.weight.detach().clone()
    assert math.isfinite(trainer.train(1, {}).loss)
    assert not trainer.network.head.weight.equal(head)
    assert all(parameter.grad is not None for parameter in trainer.network.parameters())
    assert next(trainer.network.parameters()).grad.any()
    assert any(isinstance(m, torch.nn.BatchNorm2d) for m in trainer.network.modules()) == MODELS[name].batch_norm


def gated(name):
    """The variant's gate and pooling, on feature maps that are handed in."""
    with torch.device("meta"):
        body = build(name, "class", 3, 224).body
    body.features = torch.nn.Identity()
    for parameter in body.to_empty(device="cpu").parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    return body


@pytest.fixture
def maps():
    torch.manual_seed(0)
    return torch.randn(2, densenet.CHANNELS, 7, 7)


@pytest.mark.parametrize(("variant", "share"), [("", 1), ("-ca", 0.5), ("-se", 0.5), ("-sa", 0.5), ("-sa-se", 0.25)])
def test_zeroed_gates_halve_the_features(maps, variant, share):
    body = gated(f"densenet121{variant}")
    for parameter in body.parameters():
        torch.nn.init.zeros_(parameter)
    torch.testing.assert_close(body(maps.clone()), maps.relu().mean((2, 3)) * share)


@pytest.mark.parametrize("variant", ["ca", "se", "sa", "sa-se"])
def test_gates_follow_their_formulas(maps, variant):
    body, expected = gated(f"densenet121-{variant}"), maps.relu()
    weights = [*body.parameters()]
    if "sa" in variant:
        summary = torch.cat([expected.mean(1, keepdim=True), expected.amax(1, keepdim=True)], 1)
        expected = expected * F.conv2d(summary, weights.pop(0), padding=3).sigmoid()
    if weights:
        pools = [F.avg_pool2d, F.max_pool2d][: 1 + (variant == "ca")]
        hidden = [F.linear(pool(expected, 7).flatten(1), *weights[:2]).relu() for pool in pools]
        expected = expected * sum(F.linear(each, *weights[2:]) for each in hidden).sigmoid()[..., None, None]
    torch.testing.assert_close(body(maps.clone()), expected.mean((2, 3)))


def test_pyramid_pooling(maps):
    features = gated("densenet121-spp")(maps.clone())
    assert features.shape == (2, 344_064)
    torch.testing.assert_close(features[:, 0], maps.relu()[:, 0, :2, :2].mean((1, 2)))


@torch.no_grad()
def test_the_vit_follows_its_formula():
    torch.manual_seed(0)
    network, images = build("vit", "class", 2, 32), torch.randn(2, 3, 32, 32)
    weights = iter(network.parameters())

    def norm(h):
        return F.layer_norm(h, h.shape[-1:], next(weights), next(weights))

    def linear(h, bias=True):
        return F.linear(h, next(weights), next(weights) if bias else None)

    places = [(x, y) for y in range(4) for x in range(4)]
    patches = [images[:, :, 8 * y : 8 * y + 8, 8 * x : 8 * x + 8].permute(0, 2, 3, 1).flatten(1) for x, y in places]
    omega = 10_000 ** (-torch.arange(64) / 63)
    positions = [torch.cat([wave(at * omega) for at in place for wave in (torch.sin, torch.cos)]) for place in places]
    h = norm(linear(norm(torch.stack(patches, 1)))) + torch.stack(positions)
    for _ in range(6):
        q, k, v = (part.reshape(2, 16, 8, 64).transpose(1, 2) for part in linear(norm(h), bias=False).chunk(3, 2))
        h = h + linear(((q @ k.mT / 8).softmax(3) @ v).transpose(1, 2).flatten(2), bias=False)
        h = h + linear(F.gelu(linear(norm(h))))
    torch.testing.assert_close(network(images), linear(norm(h.mean(1))), atol=1e-4, rtol=0)


def test_the_vit_refuses_a_size_that_its_patches_do_not_fill():
    with pytest.raises(InputError, match="imageSize: vit needs a multiple of 8, such as 96"):
        build("vit", "class", 2, 100)


def test_the_head_stays_in_float32():
    with torch.autocast("cpu", torch.bfloat16):
        assert build("plugin/tiny", "class", 2, 32)(torch.zeros(2, 3, 32, 32)).dtype == torch.float32
