"""That sampling, clipping and noise are what the accountant takes them to be."""

import dataclasses

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import stats
from torch import nn

from benchmarks.training import private_trainer_for
from fedwright.api.catalog import STRATEGIES
from fedwright.common.errors import SiteCode, SiteError
from fedwright.privacy.differential import entropy
from fedwright.privacy.differential.dp_sgd import PrivateTrainer
from fedwright.training.device import open_device
from tests.support.commands import landmark_site
from tests.support.networks import installed
from tests.support.private import PrivateSite, private_spec
from tests.support.training import copy_of, oct_inputs, site_data

PLAIN = {
    "task": {"preset": "oct", "classes": ["normal", "amd"], "imageSize": 32, "augmentation": "none"},
    "model": {"name": "plugin/smooth"},
    "training": {"rounds": 2, "batchSize": 8, "precision": "float32"},
}
UNLIKELY = 1e-9  # these draws have no seed, so a sound test may fail this often


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("package"), "smooth", "Awkward"):
        yield tmp_path_factory.mktemp("site")


@pytest.fixture
def silent(monkeypatch):
    monkeypatch.setattr(entropy, "normal_like", lambda like: torch.zeros_like(like, dtype=torch.float64))


def trainer_of(folder, differential=None, data=None, **fields):
    torch.manual_seed(0)
    trainer = PrivateSite(private_spec(differential, **PLAIN | fields), folder, data).participant.trainer
    trainer.learner.initialize()
    return trainer


def summed(trainer, rows):
    """The step's gradient, times the expected size of a batch."""
    trainer.set_gradients(np.asarray(rows, np.int64))
    gradient = torch.cat([p.grad.flatten() for p in trainer.learner.parameters() if p.requires_grad])
    return gradient.double() * len(trainer.training_rows) * trainer.cost.sample_rate


@pytest.mark.parametrize("model", ["smooth", "Awkward"])
def test_a_step_sums_each_images_own_clipped_gradient(model, folder, silent):
    first, data = trainer_of(folder, model={"name": f"plugin/{model}"}), site_data(private_spec(**PLAIN), folder)
    rows, own = first.training_rows[:20], []
    for row in rows:
        images, labels = oct_inputs(data, [row])
        weights = [p for p in first.network.parameters() if p.requires_grad]
        parts = torch.autograd.grad(F.cross_entropy(first.network(images), labels), weights)
        own.append(torch.cat([part.flatten() for part in parts]).double())
    clip = float(np.median([each.norm() for each in own]))  # so that half are clipped
    trainer = trainer_of(folder, {"clipNorm": clip}, model={"name": f"plugin/{model}"})
    expected = sum(each * min(1, clip / each.norm()) for each in own)
    torch.testing.assert_close(summed(trainer, rows), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("strategy", sorted(set(STRATEGIES) - {"fedbn", "fedsr"}))
def test_one_image_moves_a_step_by_at_most_the_clip_norm_and_by_nothing_else(strategy, folder, silent):
    trainer = trainer_of(folder, {"clipNorm": 0.01}, strategy={"name": strategy})
    rows = trainer.training_rows[:6]
    assert 0.005 < (summed(trainer, rows) - summed(trainer, rows[1:])).norm() <= 0.01 * (1 + 1e-5)

    # With clipped gradients and noise held equal, other images must give the very same model and upload.
    def outcome(data):
        each = trainer_of(folder, data=data, strategy={"name": strategy})
        real = each._image_gradients

        def fixed(rows):
            gradients, losses = real(rows)
            return {name: torch.ones_like(gradient) for name, gradient in gradients.items()}, losses

        each._image_gradients, each.sample = fixed, lambda: rows
        uploads = each.train(1, {}).extra_uploads
        return each.network.state_dict() | each.learner.state | uploads

    data = site_data(private_spec(**PLAIN), folder)
    other = dataclasses.replace(data, pixels=255 - data.pixels, targets={"label": 1 - data.targets["label"]})
    torch.testing.assert_close(outcome(data), outcome(other), rtol=0, atol=0)


def test_an_image_whose_gradient_is_not_a_number_adds_nothing(folder, silent):
    trainer = trainer_of(folder)
    rows, plain = trainer.training_rows[:4], trainer.objective.losses
    label = trainer.images.targets["label"][rows[0]]
    expected = summed(trainer, rows[trainer.images.targets["label"][rows] != label])
    trainer.objective.losses = lambda output, targets: plain(output, targets) / (targets["label"] != label)
    torch.testing.assert_close(summed(trainer, rows), expected, atol=1e-5, rtol=1e-5)


def test_the_noise_is_gaussian_of_the_stated_size_even_when_no_image_is_drawn(folder):
    trainer = trainer_of(folder, {"clipNorm": 3})
    noise = torch.stack([summed(trainer, []) for _ in range(200)]) / (3 * trainer.cost.noise_multiplier)
    assert stats.kstest(noise.flatten(), "norm").pvalue > UNLIKELY
    assert noise.std().item() == pytest.approx(1, abs=0.03)
    assert (noise[1:] * noise[:-1]).mean().abs() < 0.04 and (noise[:, 1:] * noise[:, :-1]).mean().abs() < 0.04


def test_each_image_is_drawn_on_its_own_at_the_stated_rate_in_the_stated_steps(folder):
    trainer = trainer_of(folder, training={"rounds": 2, "batchSize": 8, "localEpochs": 3})
    rows, rate = trainer.training_rows, trainer.cost.sample_rate
    drawn = np.array([np.isin(rows, trainer.sample()) for _ in range(4000)])
    assert stats.binomtest(drawn.sum(), drawn.size, rate).pvalue > UNLIKELY
    assert np.abs(drawn.mean(0) - rate).max() < 0.05
    assert drawn.sum(1).var() == pytest.approx(len(rows) * rate * (1 - rate), rel=0.15)
    steps, real = [], trainer.set_gradients
    trainer.set_gradients = lambda rows: steps.append(real(rows))
    trainer.train(1, {})
    assert len(steps) == trainer.cost.steps == 3 / rate


def test_no_seed_repeats_the_sampling_the_augmentation_or_the_noise(folder):
    def draws():
        trainer = trainer_of(folder, task=PLAIN["task"] | {"augmentation": "default"})
        batch = trainer.images.read(trainer.training_rows)
        samples = np.concatenate([trainer.sample() for _ in range(10)])
        return torch.from_numpy(samples), trainer.augment(*batch).images, summed(trainer, [])

    assert not any(map(torch.equal, draws(), draws()))


def test_no_patient_trains_with_more_images_than_the_cap(folder):
    data = site_data(private_spec(**PLAIN), folder)
    patients = np.sqrt(np.arange(len(data.rows))).astype(np.int64)[::-1]
    data = dataclasses.replace(data, patients=patients)
    every, capped = (trainer_of(folder, given, data).training_rows for given in ({}, {"maxImagesPerPatient": 3}))
    assert np.bincount(patients[every]).max() > 3 and set(capped) < set(every) and len(set(capped)) == len(capped)
    assert np.bincount(patients[capped]).tolist() == np.minimum(np.bincount(patients[every]), 3).tolist()


def test_a_model_that_keeps_statistics_of_its_input_is_refused(folder):
    class Remembers(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(()))

        def forward(self, images):
            self.mean.add_(images.mean())
            return images

    trainer = trainer_of(folder)
    trainer.network.body.insert(0, Remembers())
    again = PrivateTrainer(
        trainer.run,
        "north",
        trainer.network,
        trainer.objective,
        type(trainer.learner),
        trainer.images,
        trainer.device,
        1,
    )
    with pytest.raises(SiteError) as caught:
        again.set_gradients(again.training_rows[:2])
    assert caught.value.code == SiteCode.MODEL_UNAVAILABLE


def test_the_landmark_head_counts_an_images_three_windows_once(tmp_path, silent):
    site = landmark_site(tmp_path, "north", patients=12)
    site["data"]["path"] = str(tmp_path / "north")
    task = {"preset": "cephalogram", "classes": ["I", "II", "III"], "anbStandard": "isbi", "imageSize": 64}
    privacy = {"differential": {"epsilon": 8, "clipNorm": 0.01}}
    trainer = private_trainer_for({"task": task, "privacy": privacy, "sites": [site]}, tmp_path, open_device("cpu", 1))
    before = copy_of(trainer.network.train())
    assert summed(trainer, trainer.training_rows[:1]).norm().item() == pytest.approx(0.01, rel=1e-3)
    torch.testing.assert_close(trainer.network.state_dict(), before, rtol=0, atol=0)
