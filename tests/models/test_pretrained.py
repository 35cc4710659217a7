"""First weights from the model hub, a file or a bucket."""

import os
from pathlib import Path

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save, save_file, save_model

from fedwright.api.messages.protocol import TRAIN
from fedwright.api.resources.training import Model
from fedwright.common.errors import InputError
from fedwright.models import weights
from fedwright.models.build import build
from fedwright.models.pretrained import fetch
from fedwright.transport import records
from tests.support import networks
from tests.support.federation import Lab
from tests.support.specs import fedwright, tiny, tiny_spec, write_experiment
from tests.support.training import first_run


def from_hub(name):
    try:
        return fetch(Model(name=name), None, Path())
    except InputError as error:
        if error.reason != "WeightsUnavailable":
            raise
        pytest.skip(f"ImageNet weights: the model hub cannot be reached ({error.__cause__!r:.80})")


@torch.no_grad()
def assert_same_features(network, reference, size):
    images = torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0))
    expected = reference.eval()(images)
    assert expected.std() > 0
    torch.testing.assert_close(network.eval().features(images), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "architecture", "size"),
    [
        ("resnet18", "resnet18.tv_in1k", 64),
        ("densenet121", "densenet121.tv_in1k", 64),
        ("inception-v3", "inception_v3.tv_in1k", 107),
        ("timm/resnet18.tv_in1k", "resnet18.tv_in1k", 64),
    ],
)
def test_imagenet_weights_give_timms_features(name, architecture, size):
    network = build(name, "class", 3, size, from_hub(name))
    assert_same_features(network, timm.create_model(architecture, pretrained=True, num_classes=0), size)
    assert network.head.out_features == 3


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["ca", "sa", "se", "sa-se", "spp"])
def test_densenets_variants_start_from_the_same_trunk(variant):
    start, reference = from_hub(f"densenet121-{variant}"), torchvision.models.densenet121()
    reference.load_state_dict(start)
    trunk = build(f"densenet121-{variant}", "class", 3, 64, start).body.features
    torch.testing.assert_close(trunk.state_dict(), reference.features.state_dict(), atol=0, rtol=0)


def test_inception_gets_the_pixel_range_of_its_weights():
    task = {"preset": "cephalogram", "classes": ["I", "II", "III"]}
    preprocessing = first_run(tiny_spec(task=task, model={"name": "inception-v3"})).preprocessing
    assert (preprocessing.size, preprocessing.mean, preprocessing.std) == (299, (0.5,) * 3, (0.5,) * 3)


@pytest.mark.parametrize("model", [Model(pretrained=False), Model(name="vit"), Model(name="plugin/tiny")])
def test_a_random_start_fetches_nothing(model):
    assert fetch(model, None, Path()) is None


@pytest.mark.parametrize(
    ("name", "architecture", "head", "size"),
    [
        ("shufflenet", "shufflenet_v2_x1_0", "fc", 64),
        pytest.param("alexnet", "alexnet", "classifier.6", 64, marks=pytest.mark.slow),
    ],
)
def test_torchvisions_weights_load_once_converted(tmp_path, name, architecture, head, size):
    reference = torchvision.models.get_model(architecture)
    save_file(reference.state_dict(), tmp_path / "converted.safetensors")
    start = fetch(Model(name=name, weights="converted.safetensors"), None, tmp_path)
    reference.set_submodule(head, torch.nn.Identity())
    assert_same_features(build(name, "class", 2, size, start), reference, size)


def test_half_precision_and_tied_weights_load(plugins, tmp_path):
    trained = networks.Awkward(5, 32).bfloat16()
    save_model(trained, tmp_path / "tied.safetensors")
    start = fetch(Model(name="plugin/Awkward", weights=str(tmp_path / "tied.safetensors")), None, Path("elsewhere"))
    assert build("plugin/Awkward", "class", 2, 32, start).body.second.weight.equal(trained.first.weight.float())


@pytest.mark.slow
def test_weights_come_from_a_bucket(shared_s3, tmp_path):
    start, credentials = {"0.weight": torch.arange(3.0)}, shared_s3.credentials(tmp_path / "secret")
    shared_s3.client().put_object(Bucket="models", Key="imagenet/start.safetensors", Body=save(start))
    fetched = fetch(Model(weights="s3://models/imagenet/start.safetensors"), credentials, tmp_path)
    with pytest.raises(InputError, match=r"s3://models/other\.safetensors does not exist"):
        fetch(Model(weights="s3://models/other.safetensors"), credentials, tmp_path)
    torch.testing.assert_close(fetched, start)


@pytest.mark.slow
def test_sites_get_the_weights_from_the_server_and_never_read_them(tmp_path):
    start, file, received = timm.create_model("test_resnet").state_dict(), tmp_path / "start.safetensors", []
    save_file(start, file)

    def tap(site, message, answer):
        if message.metadata.message_type == TRAIN:
            file.unlink(missing_ok=True)
            received.append(weights.from_bytes(records.bytes_of(message.content, "weights")))
        return answer(message)

    spec = tiny_spec(model={"name": "timm/test_resnet", "weights": str(file)}, training={"rounds": 1})
    assert Lab(spec, tmp_path / "out").run(tap).runs
    assert [each["body.conv1.0.weight"].equal(start["conv1.0.weight"]) for each in received] == [True, True]


def resnet(depth):
    with torch.device("meta"):
        return torchvision.models.get_model(f"resnet{depth}").state_dict()


@pytest.mark.parametrize(
    "start",
    [resnet(34), resnet(50), {f"module.{name}": tensor for name, tensor in resnet(18).items()}],
    ids=["deeper", "wider", "prefixed"],
)
def test_another_architectures_weights_are_refused(start):
    with pytest.raises(InputError, match=r"does not fit resnet18: .* such as '.*under torchvision's names"):
        build("resnet18", "class", 2, 64, start)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: torch.save({"w": torch.ones(1)}, file), r"pickled \.pth files are never read, so convert it"),
        (lambda file: file.write_bytes(save({"w": torch.ones(9)})[:-4]), "is not a safetensors file"),
        (lambda file: file.write_bytes(b""), "is not a safetensors file"),
        (lambda file: file.write_bytes(save({})), "holds no tensors"),
        (lambda file: None, "does not exist"),
    ],
    ids=["pickled", "cut short", "blank", "no tensors", "missing"],
)
def test_an_unusable_file_is_refused(tmp_path, write, message):
    write(tmp_path / "start")
    with pytest.raises(InputError, match=message):
        fetch(Model(weights="start"), None, tmp_path)


def test_pretrained_is_refused_for_a_model_without_published_weights():
    with pytest.raises(InputError, match=r"no ImageNet weights on the model hub; point model\.weights at"):
        fetch(Model(name="plugin/tiny", pretrained=True), None, Path())


@pytest.mark.slow
def test_without_the_hub_the_command_says_how_to_supply_weights(tmp_path):
    spec = write_experiment(tmp_path / "spec.yaml", tiny(model={"name": "resnet18"}, sites=tiny()["sites"][:1]))
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache")}
    done = fedwright("run", spec, "--out", tmp_path / "out", status=2, env=offline)
    assert "timm/resnet18.tv_in1k/resolve/main/model.safetensors" in done.stderr
    assert "model.weights" in done.stderr and "pretrained: false" in done.stderr
