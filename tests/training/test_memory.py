"""A GPU that runs out of memory, stood in for by a network that refuses more than so many images at once."""

import pytest
import torch
from torch import nn

from fedwright.api.catalog import STRATEGIES
from fedwright.privacy.differential import entropy
from fedwright.privacy.differential.dp_sgd import PrivateTrainer
from fedwright.strategies import site_half
from fedwright.training import batch_norm
from fedwright.training.trainer import Trainer
from tests.support.gpus import PRETEND_GPU, pretend_spec, pretend_trainer, record_graphs, trained
from tests.support.training import copy_of, site_trainer


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    record_graphs(monkeypatch)


def limit(trainer, room, error="CUDA out of memory. Tried to allocate 4.00 GiB"):
    """`room` says how many images fit at the moment."""

    def check(module, inputs):
        if len(inputs[0]) > room():
            raise RuntimeError(error)

    trainer.network.body.register_forward_pre_hook(check)


@pytest.mark.parametrize(
    "error", ["CUDA out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "GET was unable to find an engine to execute this"]
)
def test_evaluation_shrinks_its_batches_and_counts_the_same(error, tmp_path):
    trainer = pretend_trainer(pretend_spec(), tmp_path)
    trainer.train(1, {})
    whole = trainer.evaluate("train", trainer.network)
    limit(trainer, lambda: 3, error)
    shrunk = trainer.evaluate("train", trainer.network)
    assert shrunk.images.confusion == whole.images.confusion and shrunk.loss == pytest.approx(whole.loss)
    assert trainer.uses_graph


def test_batch_norms_statistics_are_measured_in_smaller_batches(tmp_path):
    trainer = pretend_trainer(pretend_spec(), tmp_path)
    trainer.train(1, {})
    tensors, before = trainer.network.state_dict(), copy_of(trainer.network)
    whole = batch_norm.moments(trainer, tensors, 1)
    limit(trainer, lambda: 8)
    torch.testing.assert_close(batch_norm.moments(trainer, tensors, 1), whole, rtol=0.25, atol=0.05)
    torch.testing.assert_close(tensors, before, rtol=0, atol=0)


def test_the_graph_makes_way_for_an_evaluation_and_comes_back(tmp_path):
    trainer = pretend_trainer(pretend_spec(), tmp_path)
    trainer.train(1, {})
    limit(trainer, lambda: 0 if trainer.uses_graph else 100)
    assert trainer.evaluate("test", trainer.network).images.total > 0
    trainer.train(2, {})
    assert trainer.uses_graph


@pytest.mark.parametrize("strategy", sorted(set(STRATEGIES) - {"fedbn", "fedsr"}))  # BatchNorm, and random draws
def test_a_batch_in_parts_takes_the_step_of_the_whole_batch(strategy, tmp_path, caplog):
    def trainer_with(room):
        spec = pretend_spec(strategy={"name": strategy}, augmentation="none", optimizer={"name": "sgd"})
        base = site_trainer(spec, tmp_path)
        base.network.body = nn.Sequential(*(each for each in base.network.body if not isinstance(each, nn.BatchNorm2d)))
        trainer = Trainer(
            base.run, base.site, base.network, base.objective, site_half(strategy), base.images, PRETEND_GPU
        )
        trainer.learner.initialize()
        limit(trainer, lambda: room)
        return trainer

    small = trainer_with(4)
    assert small.batch_size % 4  # so that the parts are unequal
    torch.testing.assert_close(trained(small), trained(trainer_with(100)), rtol=1e-4, atol=1e-6)
    assert small.uses_graph and "from 4 parts" in caplog.text


def test_the_images_leave_the_gpu_first_and_a_round_that_was_cut_short_starts_again(tmp_path, caplog):
    spec = pretend_spec(strategy={"name": "apfl"})
    trainer, rooms = pretend_trainer(spec, tmp_path, graphs=False), iter([100] * 4 + [0])
    trainer.images._resident = trainer.images._upload()
    limit(trainer, lambda: next(rooms, 100))
    torch.testing.assert_close(trained(trainer), trained(site_trainer(spec, tmp_path)), rtol=0, atol=0)
    assert len(caplog.records) == 1 and "stream from the host" in caplog.text


def test_a_private_step_takes_fewer_images_at_once(tmp_path, monkeypatch):
    def weights(room):
        def limited(rows):
            if len(rows) > room:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return gradients(rows)

        base = site_trainer(
            pretend_spec(privacy={"differential": {"epsilon": 8}}, augmentation="none", optimizer={"name": "sgd"}),
            tmp_path,
        )
        trainer = PrivateTrainer(
            base.run, base.site, base.network, base.objective, type(base.learner), base.images, PRETEND_GPU, 1.0
        )
        gradients, trainer._image_gradients = trainer._image_gradients, limited
        trainer.sample = lambda: trainer.training_rows[:10]
        return trained(trainer)

    monkeypatch.setattr(entropy, "normal_like", lambda like: torch.zeros_like(like, dtype=torch.float64))
    torch.testing.assert_close(weights(1), weights(100))


@pytest.mark.parametrize(("error", "tries"), [("CUDA out of memory", 4), ("mat1 and mat2 cannot be multiplied", 1)])
def test_what_no_smaller_batch_mends_fails_in_the_first_step(error, tries, tmp_path):
    trainer, asked = pretend_trainer(pretend_spec(), tmp_path), []
    limit(trainer, lambda: asked.append(1) or 1, error)
    with pytest.raises(RuntimeError, match=error):
        trainer.train(1, {})
    assert len(asked) == tries
