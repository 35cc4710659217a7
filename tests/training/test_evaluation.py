"""Evaluation goes batch by batch, so its memory does not grow with the images."""

import pickle

import numpy as np
import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from fedwright.tasks.cephalometry.objective import LandmarkObjective
from fedwright.tasks.cephalometry.scoring import AngleCalibration
from fedwright.tasks.classification.objective import ClassObjective
from fedwright.tasks.regression.objective import ScaledHead, ValueObjective
from tests.support.specs import tiny_spec
from tests.support.training import site_trainer


def test_the_trainer_drops_each_output_before_it_makes_the_next(tmp_path):
    trainer = site_trainer(tiny_spec(training={"batchSize": 4}), tmp_path)
    outputs = []

    def watch(module, inputs, output):
        assert all(earlier.expired() for earlier in outputs)
        outputs.append(StorageWeakRef(output.untyped_storage()))

    trainer.network.register_forward_hook(watch)
    assert trainer.evaluate("train", trainer.network).size == len(trainer.training_rows)
    assert len(outputs) > 5


def classes(images):
    return ClassObjective(), torch.randn(images, 3), {"label": torch.randint(3, (images,))}


def landmarks(images):
    targets = classes(images)[2] | {"points": torch.rand(images, 3, 2), "facing": torch.ones(images)}
    return LandmarkObjective("isbi"), torch.rand(images, 7), targets


def values(images):
    objective = ValueObjective()
    objective.head = ScaledHead(torch.nn.Linear(1, 2))
    return objective, torch.randn(images, 2), {"values": torch.randn(images, 2)}


def fed(accumulator, output, targets, size):
    for rows in torch.arange(len(output)).split(size):
        accumulator.add(output[rows], {name: each[rows] for name, each in targets.items()}, rows.numpy() % 20)
    return accumulator


CASES = [(classes, None), (landmarks, AngleCalibration(angle_error=2)), (values, None)]


@pytest.mark.parametrize(("case", "calibration"), CASES)
def test_more_images_of_the_same_patients_take_no_more_room(case, calibration):
    def held(images):
        objective, output, targets = case(images)
        accumulator = fed(objective.accumulator(calibration), output, targets, 50)
        accumulator._counter._decide = None  # a function, which pickle cannot take
        return len(pickle.dumps(accumulator))

    torch.manual_seed(0)
    assert held(5000) < held(1000) + 100


@pytest.mark.parametrize(("case", "calibration"), [*CASES, (landmarks, None)])
def test_the_size_of_the_batches_does_not_change_the_tally(case, calibration):
    def numbers(fields):
        if isinstance(fields, dict):
            return [*(key for key in fields if isinstance(key, int)), *numbers(list(fields.values()))]
        if isinstance(fields, list):
            return [number for each in fields for number in numbers(each)]
        return [fields] if isinstance(fields, int | float) else []

    torch.manual_seed(0)
    objective, *data = case(200)
    whole, batched = (fed(objective.accumulator(calibration), *data, size).tally() for size in (200, 7))
    assert whole.size == 200
    np.testing.assert_allclose(numbers(batched.model_dump()), numbers(whole.model_dump()), rtol=1e-6)
