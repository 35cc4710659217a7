"""Every task, strategy, model and setting takes a step that a GPU could capture.

The cases come from the registries and the spec's own types, so a new entry in one of them joins by itself.
"""

from unittest.mock import Mock

import pytest
import torch
from torch import nn

from fedwright.api.catalog import MODELS, STRATEGIES
from fedwright.api.planning.plan import plan
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.privacy import Differential
from fedwright.api.resources.task import Task
from fedwright.api.resources.training import Optimizer, Training
from fedwright.api.rules.experiment import violations
from fedwright.privacy.differential.dp_sgd import PrivateTrainer
from fedwright.site.dataset import SiteDataset
from fedwright.strategies import site_half
from fedwright.strategies.assemble import assemble
from fedwright.strategies.fedavg import Learner
from fedwright.strategies.newcomer import newcomer_to
from fedwright.tasks import KINDS
from fedwright.training import batch_norm
from fedwright.training.images import Images
from fedwright.training.trainer import Trainer
from tests.support.commands import landmark_site
from tests.support.federation import Lab
from tests.support.meta_device import META, HostSync, StrayCpuTensor, Watch
from tests.support.specs import synthetic_sites, tiny_spec
from tests.support.training import objective_of

TIMM = ["timm/resnet10t", "timm/test_vit", "timm/test_efficientnet"]


def choices(model, field):
    """The words that a field of the spec takes."""

    field = model.model_json_schema(by_alias=False)["properties"][field]
    found = [word for each in field.get("anyOf", [field]) for word in each.get("enum", [])]
    assert found
    return found


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("site")


@pytest.fixture(scope="module")
def data_of(folder):
    """For each head, the fields of a task and a site that it can learn from. A new head must be added here."""
    site = landmark_site(folder, "north")
    site["data"]["path"] = str(folder / "north")
    return {
        "class": ({"preset": "oct", "classes": ["normal", "amd"]}, synthetic_sites("north")[0]),
        "landmarks": (
            {"preset": "cephalogram", "classes": ["I", "II", "III"], "anbStandard": "isbi", "head": "landmarks"},
            site,
        ),
        "values": ({"kind": "regression", "targets": ["age", "length"]}, synthetic_sites("north")[0]),
    }


@pytest.fixture
def take_a_step(folder, data_of, monkeypatch):
    autocast = torch.autocast  # it knows no meta device
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: autocast("cpu", enabled=False))
    for name in ("kaiming_uniform_", "kaiming_normal_", "normal_", "trunc_normal_"):  # no value is ever read
        monkeypatch.setattr(nn.init, name, lambda tensor, *_, **__: tensor)

    def take(head="class", model="plugin/tiny", task=None, training=None, learner=None, parts=1, **fields):
        own_task, site = data_of[head]
        size = max(64, MODELS[model].min_image_size) if model in MODELS else 64
        spec = ExperimentSpec.model_validate(
            {
                "task": own_task | {"imageSize": size} | (task or {}),
                "model": {"name": model, "pretrained": False},
                "training": {"rounds": 2, "localEpochs": 1, "batchSize": 64} | (training or {}),
                "sites": [site, site | {"name": "south"}],
            }
            | fields
        )
        launch = (
            Lab(spec, folder / head)
            .site_launch("north")
            .model_copy(update={"data": site["data"].get("path") and folder / "north"})
        )
        holding, run, watch = SiteDataset(launch), plan(spec, head)[0].first, Watch()
        images = Images([holding.data(run.preprocessing.canvas)], META.torch)
        given = (run, "north", assemble(run), objective_of(spec, run), learner or site_half(run.strategy), images, META)
        if run.differential:
            trainer = PrivateTrainer(*given, noise=1.0)
            trainer.set_gradients = watch.step(trainer.set_gradients, captured=False)
        else:
            trainer = Trainer(*given, graphs=False)
            trainer._step, trainer._parts = watch.step(trainer._step, captured=True), parts
        trainer._output = watch.step(trainer._output, captured=False)
        trainer.objective.accumulator = Mock()  # it counts on the host
        with watch:
            trainer.learner.initialize()
            trainer.train(1, {})
            batch_norm.moments(trainer, trainer.network.state_dict(), 1)
            trainer.evaluate("validation", trainer.learner.predictor)
        assert watch.steps >= 2 and any(weight.grad is not None for weight in trainer.learner.parameters())

    return take


@pytest.mark.parametrize("model", [*MODELS, *TIMM, "plugin/tiny"])
def test_every_model(model, take_a_step):
    take_a_step(model=model)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy(strategy, take_a_step):
    take_a_step(strategy={"name": strategy})
    private = {"strategy": {"name": strategy}, "privacy": {"differential": {"epsilon": 8}}}
    if not violations(tiny_spec(**private), cluster=False):
        take_a_step(**private)


@pytest.mark.parametrize("head", [head for kind in KINDS.values() for head in kind.spec.heads])
@pytest.mark.parametrize("privacy", [{}, {"differential": {"epsilon": 8}}], ids=["plain", "private"])
def test_every_task(head, privacy, take_a_step):
    take_a_step(head, "resnet18", privacy=privacy)


@pytest.mark.parametrize("preset", choices(Task, "preset"))
@pytest.mark.parametrize("augmentation", choices(Task, "augmentation"))
def test_every_augmentation(preset, augmentation, take_a_step):
    take_a_step(task={"preset": preset, "augmentation": augmentation})


@pytest.mark.parametrize(
    "fields",
    [
        *({"training": {"optimizer": {"name": name}}} for name in choices(Optimizer, "name")),
        *({"training": {"classWeights": name}} for name in choices(Training, "class_weights")),
        *({"privacy": {"differential": {"epsilon": 8, "layers": name}}} for name in choices(Differential, "layers")),
        {"strategy": {"name": "fedbn"}, "learner": newcomer_to(site_half("fedbn"))},
        {"parts": 2},
    ],
    ids=lambda fields: str(next(iter(fields.items()))),
)
def test_every_other_setting(fields, take_a_step):
    take_a_step(**fields)


PLANTED = {
    "item": (HostSync, lambda x: x / x.max().item()),
    "branch": (HostSync, lambda x: x if x.isfinite().all() else -x),
    "mask": (HostSync, lambda x: x - x[x > 0].mean()),
    "download": (HostSync, lambda x: x.cpu().to(x.device)),
    "inverse": (HostSync, lambda x: x @ torch.linalg.inv(x[0, 0])),
    "constant": (StrayCpuTensor, lambda x: x * torch.ones(3, 1, 1)),
    "upload": (StrayCpuTensor, lambda x: x * torch.ones(3, 1, 1).to(x.device)),
    "index": (StrayCpuTensor, lambda x: x[:, torch.arange(3)]),
    "list": (StrayCpuTensor, lambda x: x * x.new_tensor([1.0])),
    "listed index": (StrayCpuTensor, lambda x: x[:, [2, 1, 0]]),
    "draw": (StrayCpuTensor, lambda x: x * torch.rand(())),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_fails(fault, take_a_step):
    error, change = PLANTED[fault]

    class Faulty(Learner):
        def loss(self, batch):
            return super().loss(batch._replace(images=change(batch.images)))

    with pytest.raises(error):
        take_a_step(learner=Faulty)
