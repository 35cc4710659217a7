"""A site's training and evaluation."""

import copy
import dataclasses
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load, load_file

from fedwright.api.messages.protocol import EVALUATE, Evaluate, Evaluated
from fedwright.common.errors import SiteCode, SiteError
from fedwright.transport import records
from tests.support.federation import UID, Lab
from tests.support.networks import installed
from tests.support.results import score
from tests.support.specs import synthetic_sites, tiny_spec
from tests.support.tallies import count
from tests.support.training import copy_of, oct_inputs, site_data, site_trainer

TRAIN, VALIDATION, TEST = range(3)
UNAUGMENTED = {"preset": "oct", "classes": ["normal", "amd"], "imageSize": 32, "augmentation": "none"}


@pytest.fixture(scope="module", autouse=True)
def _smooth(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("package"), "smooth"):
        yield


def plain_spec(sites=None, task=UNAUGMENTED, **training):
    training = {"rounds": 2, "batchSize": 16, "precision": "float32"} | training
    return tiny_spec(task=task, model={"name": "plugin/smooth"}, training=training, sites=sites or synthetic_sites())


def with_splits(data, train, test=None):
    splits = np.full_like(data.splits, VALIDATION)
    splits[train] = TRAIN
    splits[[-1] if test is None else test] = TEST
    return dataclasses.replace(data, splits=splits)


def assert_trains_like(trainer, data, new_optimizer, rate_at, class_weights=None):
    """Two rounds beside a loop as a tutorial would write it."""
    network, step = copy.deepcopy(trainer.network).train().to(memory_format=torch.contiguous_format), 0
    for round in (1, 2):
        optimizer, losses = new_optimizer(network.parameters()), []
        for rows in trainer.batches(round):
            images, labels = oct_inputs(data, rows)
            optimizer.param_groups[0]["lr"], step = rate_at(step), step + 1
            optimizer.zero_grad()
            loss = F.cross_entropy(network(images), labels, class_weights, reduction="none").mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        assert trainer.train(round, {}).loss == pytest.approx(np.mean(losses), abs=1e-5)
        torch.testing.assert_close(trainer.network.state_dict(), network.state_dict(), atol=2e-5, rtol=1e-4)


def test_the_default_is_a_fresh_adamw_each_round_under_one_cosine(tmp_path):
    spec = plain_spec(optimizer={"learningRate": 0.01})
    trainer = site_trainer(spec, tmp_path)
    total = 2 * len(trainer.batches(1))

    def rate_at(step):
        return 0.005 * (1 + math.cos(math.pi * (step + 0.5) / total))

    assert_trains_like(trainer, site_data(spec, tmp_path), torch.optim.AdamW, rate_at)


@pytest.mark.parametrize(
    ("site", "epochs", "batch", "rate", "betas"),
    [("north", 1, 16, 0.01, (0.8, 0.9)), ("south", 2, 8, 0.002, (0.5, 0.9))],
)
def test_a_sites_own_settings_win_one_by_one(tmp_path, site, epochs, batch, rate, betas):
    sites = synthetic_sites()
    sites[1]["training"] = {"localEpochs": 2, "batchSize": 8, "optimizer": {"learningRate": 0.002, "beta1": 0.5}}
    shared = {"learningRate": 0.01, "weightDecay": 0.3, "beta1": 0.8, "beta2": 0.9}
    spec = plain_spec(sites, optimizer=shared, schedule={"name": "constant"})
    trainer, data = site_trainer(spec, tmp_path, site), site_data(spec, tmp_path, site)
    assert len(trainer.batches(1)) == epochs * math.ceil((data.splits == TRAIN).sum() / batch)
    assert_trains_like(trainer, data, lambda p: torch.optim.AdamW(p, betas=betas, weight_decay=0.3), lambda step: rate)


@pytest.mark.parametrize(
    ("normal", "amd", "setting", "weights"),
    [(15, 5, "balanced", [2 / 3, 2]), (15, 5, "none", [1, 1]), (20, 0, "balanced", [1, 1])],
)
def test_class_weights_follow_the_training_split(tmp_path, normal, amd, setting, weights):
    spec = plain_spec(classWeights=setting, optimizer={"name": "sgd"}, schedule={"name": "constant"})
    data = site_data(spec, tmp_path)
    data = with_splits(
        data, [*np.flatnonzero(data.targets["label"] == 0)[:normal], *np.flatnonzero(data.targets["label"] == 1)[:amd]]
    )
    trainer = site_trainer(spec, tmp_path, data=data)
    assert_trains_like(trainer, data, torch.optim.SGD, lambda step: 0.05, torch.tensor(weights, dtype=torch.float32))


@pytest.mark.parametrize("images", [1, 2, 16, 17, 33, 47])
def test_an_epoch_shows_every_training_image_and_no_batch_is_a_single_one(tmp_path, images):
    spec = tiny_spec(training={"batchSize": 16, "localEpochs": 2})
    trainer = site_trainer(spec, tmp_path, data=with_splits(site_data(spec, tmp_path), range(images)))
    steps = math.ceil(images / 16)
    for epoch in np.split(trainer.batches(1), 2):
        assert set(epoch.flat) == set(range(images))
        assert len(epoch) == steps and 2 <= epoch.shape[1] <= 16 and epoch.size <= images + steps
    assert math.isfinite(trainer.train(1, {}).loss)


def test_a_last_image_does_not_crash_batchnorm_on_a_single_pixel(tmp_path):
    spec = tiny_spec(model={"name": "shufflenet"}, training={"batchSize": 2, "precision": "float32"})
    trainer = site_trainer(spec, tmp_path, data=with_splits(site_data(spec, tmp_path), range(3)))
    assert math.isfinite(trainer.train(1, {}).loss)
    assert trainer.evaluate("test", trainer.network).images.total == 1


def test_order_and_augmentation_derive_from_seed_site_and_round(tmp_path):
    data = site_data(tiny_spec(), tmp_path)

    def trained(seed=0, site="north", round=1, other_draws=0):
        spec = tiny_spec(training={"seed": seed, "schedule": {"name": "constant"}})
        trainer = site_trainer(spec, tmp_path, site, data=data)
        torch.rand(other_draws)
        trainer.train(round, {})
        return trainer.batches(round).tobytes(), trainer.network.head.weight.detach().numpy().tobytes()

    assert trained() == trained(other_draws=5)
    for column in zip(trained(), trained(seed=1), trained(site="south"), trained(round=2), strict=True):
        assert len(set(column)) == 4


@pytest.mark.parametrize(("split", "index"), [("validation", VALIDATION), ("test", TEST)])
def test_only_training_is_augmented_and_weighted(tmp_path, split, index):
    spec = plain_spec(task=UNAUGMENTED | {"augmentation": "default"}, classWeights="balanced", batchSize=3)
    trainer, data, inputs = site_trainer(spec, tmp_path), site_data(spec, tmp_path), []
    trainer.network.body.register_forward_pre_hook(lambda module, arguments: inputs.append(arguments[0].clone()))
    trainer.train(1, {})
    assert (inputs[0] - oct_inputs(data, trainer.batches(1)[0])[0]).abs().max() > 0.1

    inputs.clear()
    before, evaluation = copy_of(trainer.network), trainer.evaluate(split, trainer.network)
    images, labels = oct_inputs(data, np.flatnonzero(data.splits == index))
    torch.testing.assert_close(torch.cat(inputs), images)
    torch.testing.assert_close(trainer.network.state_dict(), before, atol=0, rtol=0)
    assert evaluation.loss == pytest.approx(F.cross_entropy(trainer.network.eval()(images), labels).item(), abs=1e-6)


def test_a_test_split_of_one_class_has_no_auc(tmp_path):
    data = site_data(plain_spec(), tmp_path)
    data = with_splits(data, range(20), np.flatnonzero(data.targets["label"] == 1)[-5:])
    trainer = site_trainer(plain_spec(), tmp_path, data=data)
    metrics = score({"north": trainer.evaluate("test", trainer.network)}).pooled
    assert (metrics.count, metrics.auc) == (5, None)


def test_outputs_that_are_not_finite_are_reported_as_divergence(tmp_path):
    trainer = site_trainer(plain_spec(), tmp_path)
    trainer.network.head.bias.data[0] = math.inf
    with pytest.raises(SiteError) as caught:
        trainer.evaluate("validation", trainer.network)
    assert caught.value.code == SiteCode.DIVERGED


@pytest.mark.slow
def test_training_stops_early_and_the_best_round_is_tested_and_kept(tmp_path):
    """The sites' validation answers are replaced: round 2 is the best, 3 ties with it, and 4 is far worse."""
    negatives_outscored = {1: 2, 2: 3, 3: 3, 4: 0}
    judged, tested = {}, []

    def tap(site, message, answer):
        reply = answer(message)
        if message.metadata.message_type == EVALUATE:
            order, weights = records.body_of(message.content, Evaluate), records.bytes_of(message.content, "weights")
            if order.split == "test":
                tested.append((order.round, weights))
                return reply
            (state,) = (tmp_path / "sites" / site).rglob(f"private/*-round{order.round}-*.safetensors")
            judged[site, order.round] = weights, load_file(state)
            logits = [[0, value] for value in (1, 2, 3, 4, negatives_outscored[order.round] + 0.5)]
            evaluation = count(logits, [0, 0, 0, 0, 1], range(5), loss=order.round)
            body = records.body_of(reply.content, Evaluated).model_copy(update={"evaluation": evaluation})
            reply.content = records.sign(records.content(body), site)
        return reply

    spec = tiny_spec(strategy={"name": "fedbn"}, training={"rounds": 9, "patience": 2})
    (run,) = Lab(spec, tmp_path).run(tap).runs
    assert [each.validation.auc for each in run.rounds] == [0.5, 0.75, 0.75, 0]
    assert (run.best_round, run.selected_by) == (2, "auc")
    shared, private = judged["north", 2]
    assert tested == [(2, shared)] * 2
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), load(shared), atol=0, rtol=0)
    own = load(shared) | {name.removeprefix("network/"): tensor for name, tensor in private.items()}
    kept = load_file(tmp_path / "sites/north/experiments" / UID / "model.safetensors")
    refitted = {name for name in own if not kept[name].equal(own[name])}
    assert refitted == {name for name in own if "running_" in name}
