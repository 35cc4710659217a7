"""The trainer on a GPU. These import neither flwr nor kopf."""

import itertools

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from benchmarks.fixtures import trainer_for
from benchmarks.training import private_trainer_for
from fedwright.api.catalog import MODELS, STRATEGIES
from fedwright.common.devices import free_memory
from fedwright.models import weights
from fedwright.privacy.differential import entropy
from fedwright.strategies import server_half
from fedwright.strategies.fedavg import Learner, Upload
from fedwright.training import graph as compiler
from fedwright.training.device import open_device
from fedwright.training.trainer import Trainer
from tests.support.commands import landmark_site

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="GPU tier: no CUDA device")]


@pytest.fixture
def gpu():
    """With repeatable kernels, so that two ways of launching them can be compared exactly."""
    device = open_device("cuda", 2)
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False):
        yield device


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


def spec(strategy="fedavg", model="resnet18", preset="oct", augmentation="default", **training):
    data = {"synthetic": {"images": 200}}
    return {
        "task": {"preset": preset, "augmentation": augmentation, "classes": ["normal", "amd"], "imageSize": 64},
        "model": {"name": model},
        "strategy": {"name": strategy},
        "training": {"rounds": 3, "batchSize": 32} | training,
        "sites": [{"name": "north", "data": data}, {"name": "south", "data": data}],
    }


def federate(trainer):
    """Three rounds against the strategy's real server half, with a second site that sends scaled weights."""
    run, learner = trainer.run, trainer.learner
    server = server_half(run.strategy)(run.settings, list(learner.shared), 2)
    private = learner.private_names(trainer.network)
    shared = {name: t for name, t in trainer.network.state_dict().items() if name not in private}

    def arrays(tensors):
        return {name: tensor.detach().cpu().contiguous().numpy().copy() for name, tensor in tensors.items()}

    for number in (1, 2, 3):
        before = arrays(shared)
        outcome = trainer.train(number, {name: torch.as_tensor(a) for name, a in server.broadcast().items()})
        mine = arrays(shared | outcome.extra_uploads)
        other = {name: np.asarray(a * 0.99).astype(a.dtype) for name, a in mine.items()}
        merged = server.aggregate(list(shared), before, [Upload(1, mine), Upload(1, other)])
        weights.fill(shared, {name: torch.as_tensor(a) for name, a in merged.items()})
    return trainer.network.state_dict() | learner.state


def assert_replay_equals_eager(document, state, gpu, **options):
    replayed = trainer_for(document, state, gpu, **options)
    first = {name: tensor.clone() for name, tensor in replayed.network.named_parameters()}
    torch.testing.assert_close(
        federate(replayed), federate(trainer_for(document, state, gpu, graphs=False)), rtol=0, atol=0
    )
    assert replayed.uses_graph
    assert not all(torch.equal(first[name], tensor) for name, tensor in replayed.network.named_parameters())


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_replay_trains_to_the_same_weights_as_eager_mode(strategy, state, gpu):
    assert_replay_equals_eager(spec(strategy), state, gpu)


@pytest.mark.parametrize(
    "fields",
    [
        {"optimizer": {"name": "sgd", "momentum": 0.9}},
        {"optimizer": {"name": "adam"}, "classWeights": "balanced", "precision": "float32"},
        {"preset": "cephalogram", "augmentation": "paper"},
        {"preset": "generic"},
        {"model": "convmixer"},
    ],
    ids=str,
)
def test_replay_equals_eager_mode_under_other_settings(fields, state, gpu):
    assert_replay_equals_eager(spec(**fields), state, gpu)


@pytest.mark.parametrize("model", MODELS)
def test_no_model_falls_off_the_graph(model, state, gpu):
    document = spec(model=model)
    document["task"]["imageSize"] = max(64, MODELS[model].min_image_size)
    trainer = trainer_for(document, state, gpu)
    assert np.isfinite(trainer.train(1, {}).loss)
    assert trainer.uses_graph


@pytest.mark.parametrize("strategy", ["fedavg", "apfl"])
def test_a_long_run_is_compiled_and_trains_as_eager_mode_does(strategy, state, gpu, monkeypatch):
    if not compiler.present():
        pytest.skip("GPU tier: no Triton or no C compiler")
    monkeypatch.setattr(compiler, "repays", lambda *_: True)
    document = spec(strategy, precision="float32", optimizer={"name": "sgd", "learningRate": 0.001})
    compiled, eager = trainer_for(document, state, gpu), trainer_for(document, state, gpu, graphs=False)
    first = torch.cat([p.detach().flatten() for p in eager.learner.parameters()])
    for trainer, number in itertools.product((compiled, eager), (1, 2, 3)):
        trainer.train(number, {})
    ours, theirs = (torch.cat([p.detach().flatten() for p in each.learner.parameters()]) for each in (compiled, eager))
    assert compiled.compiled and compiled.uses_graph
    assert (ours - theirs).norm() < 0.05 * (theirs - first).norm()  # fused kernels round differently


def test_a_compiler_that_fails_changes_nothing(state, gpu, monkeypatch):
    def broken(part, **options):
        return lambda batch: part(batch) + 1 / 0

    monkeypatch.setattr(compiler, "repays", lambda *_: True)
    monkeypatch.setattr(compiler, "present", lambda: True)
    monkeypatch.setattr(torch, "compile", broken)
    assert_replay_equals_eager(spec(), state, gpu)


@pytest.mark.parametrize("layers", ["head", "norms", "all"])
def test_differential_privacy_clips_as_on_the_cpu_and_trains(layers, state, gpu, monkeypatch):
    privacy = {"privacy": {"differential": {"epsilon": 8, "layers": layers}}}
    assert np.isfinite(private_trainer_for(spec() | privacy, state, gpu).train(1, {}).loss)

    def gradient(device):
        trainer = private_trainer_for(spec(augmentation="none", precision="float32") | privacy, state, device)
        trainer.set_gradients(trainer.training_rows[:8])
        return torch.cat([p.grad.flatten().cpu() for p in trainer.learner.parameters() if p.requires_grad])

    monkeypatch.setattr(entropy, "normal_like", lambda like: torch.zeros_like(like, dtype=torch.float64))
    there, here = gradient(gpu), gradient(open_device("cpu", 2))
    assert (there - here).norm() < 0.01 * here.norm()


def test_images_streamed_from_the_host_train_like_resident_ones(state, gpu):
    assert_replay_equals_eager(spec(), state, gpu, stream=True)


def test_every_replayed_step_augments_afresh(state, gpu):
    trainer = trainer_for(spec(), state, gpu)
    trainer.train(1, {})
    seen = torch.zeros(trainer.batch_size, 3, 64, 64, device=gpu.torch)

    class Watching(Learner):
        def loss(self, batch):
            seen.copy_(batch.images)
            return super().loss(batch)

    trainer = Trainer(trainer.run, "north", trainer.network, trainer.objective, Watching, trainer.images, gpu)
    trainer.train(1, {})
    views = []
    for _ in range(3):
        trainer._replay()  # the same stored images each time
        views.append(seen.clone())
    assert trainer.uses_graph
    assert not any(torch.equal(a[i], b[i]) for a, b in itertools.pairwise(views) for i in range(len(seen)))


def test_a_round_waits_for_the_gpu_a_fixed_number_of_times(state, gpu):
    def waits(epochs):
        trainer = trainer_for(spec(localEpochs=epochs), state, gpu)
        trainer.train(1, {})
        with pytest.warns(UserWarning, match="synchronizing") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            trainer.train(2, {})
            torch.cuda.set_sync_debug_mode("default")
        return sum("called a synchronizing" in str(warning.message) for warning in caught)

    assert waits(1) == waits(5)


def test_a_model_that_waits_for_the_gpu_trains_without_a_graph(state, gpu):
    class Waits(nn.Module):
        def forward(self, images):
            return images / images.abs().max().item()

    base = trainer_for(spec(), state, gpu)
    base.network.body = nn.Sequential(Waits(), base.network.body)
    trainer = Trainer(base.run, "north", base.network, base.objective, Learner, base.images, gpu)
    losses = [trainer.train(number, {}).loss for number in (1, 2, 3)]
    assert not trainer.uses_graph
    assert losses[-1] < losses[0]


def test_the_gpu_learns_and_agrees_with_the_cpu(state, gpu):
    document = spec(rounds=1, localEpochs=25)
    trainer, on_cpu = trainer_for(document, state, gpu), trainer_for(document, state, open_device("cpu", 2))
    trainer.train(1, {})
    on_cpu.network.load_state_dict(trainer.network.state_dict())
    there, here = (each.evaluate("test", each.network) for each in (trainer, on_cpu))
    assert np.trace(there.images.confusion) > 0.8 * there.images.total
    assert there.images.confusion == here.images.confusion
    assert there.loss == pytest.approx(here.loss, abs=0.01)


def test_the_landmark_head_replays_and_learns(state, gpu, tmp_path):
    """Not compared bit for bit: the backward pass of its pooling adds in varying order."""
    site = landmark_site(tmp_path, "north", patients=60)
    site["data"]["path"] = str(tmp_path / "north")
    task = {"preset": "cephalogram", "classes": ["I", "II", "III"], "anbStandard": "isbi", "imageSize": 256}
    trainer = trainer_for({"task": task, "training": {"rounds": 3, "localEpochs": 10}, "sites": [site]}, tmp_path, gpu)
    losses = [trainer.train(number, {}).loss for number in (1, 2, 3)]
    assert trainer.uses_graph
    assert losses[2] < losses[0] / 2
    assert trainer.evaluate("validation", trainer.network).angle_error is not None


def test_a_graph_outlives_another_that_is_destroyed(state, gpu):
    first, second, eager = (trainer_for(spec(), state, gpu, graphs=graphs) for graphs in (True, True, False))
    for trainer in (first, second, eager):
        trainer.train(1, {})
    assert first._drop_graph()
    free_memory()
    assert second.train(2, {}).loss == eager.train(2, {}).loss


@pytest.mark.parametrize("model", ["resnet18", "densenet121", "vit"])
def test_the_check_passes_with_the_kernels_that_a_site_uses(model, state):
    trainer = trainer_for(spec(model=model), state, open_device("cuda", 2))
    trainer.train(1, {})
    assert trainer.uses_graph


def test_a_graph_that_does_nothing_is_not_trained_with(state, gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: None)
    trainer, eager = trainer_for(spec(), state, gpu), trainer_for(spec(), state, gpu, graphs=False)
    assert trainer.train(1, {}).loss == eager.train(1, {}).loss and not trainer.uses_graph


@pytest.mark.parametrize("privacy", [{}, {"differential": {"epsilon": 8, "layers": "all"}}], ids=["plain", "private"])
def test_a_run_that_does_not_fit_trains_and_is_tested(privacy, state, gpu):
    document = spec(batchSize=128) | {"privacy": privacy}
    document["task"]["imageSize"] = 1024
    free_memory()
    torch.cuda.set_per_process_memory_fraction((3 << 30) / torch.cuda.get_device_properties(gpu.torch).total_memory)
    try:
        trainer = (private_trainer_for if privacy else trainer_for)(document, state, gpu)
        assert np.isfinite(trainer.train(1, {}).loss)
        assert np.isfinite(trainer.evaluate("test", trainer.network).loss)
        assert privacy or trainer._parts > 1
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_noise_that_is_made_on_the_gpu_is_normal_and_never_repeats(gpu):
    like = torch.empty(1 << 20, device=gpu.torch)
    draws = torch.cat([entropy.normal_like(like) for _ in range(4)]).cpu().numpy()
    assert stats.kstest(draws, "norm").pvalue > 1e-9
    assert len(np.unique(draws)) >= len(draws) - 2
