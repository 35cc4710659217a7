"""Fitting a calibration on counts, and applying it, against scores whose true probabilities are known."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.tasks.classification.calibration import (
    ClassCalibration,
    Curve,
    caveat,
    fit,
    healthy_class,
    own_threshold,
)
from fedwright.tasks.classification.decisions import calibrated, decide
from fedwright.tasks.classification.objective import ClassObjective
from fedwright.tasks.classification.spec import OperatingPoint
from tests.support.tallies import count


def sample(size, shares, seed=0, skill=2.0):
    """Labels, and logits that are their exact log-probabilities."""
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), size, p=shares)
    signal = random.normal(size=(size, len(shares))) + skill * np.eye(len(shares))[labels]
    return skill * signal + np.log(shares), labels


def counted(logits, labels, **more):
    return count(logits, labels, np.arange(len(labels)), loss=1, **more)


def applied(logits, calibration):
    logits = calibrated(torch.from_numpy(logits), calibration)
    return logits.softmax(1).numpy(), decide(logits, calibration).numpy()


def recalls(predicted, labels):
    return np.array([(predicted[labels == each] == each).mean() for each in np.unique(labels)])


def log_loss(probabilities, labels):
    return -np.log(probabilities[np.arange(len(labels)), labels]).mean()


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.93, 0.07], [0.25] * 4, [0.7, 0.2, 0.1]])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (2, 8), (0.2, 1)])
def test_a_distorted_model_gets_honest_probabilities_and_finds_every_class(shares, scale, shift):
    (logits, labels), (new, truth) = sample(1500, shares), sample(20000, shares, 1)
    bias = shift * np.eye(len(shares))[0]
    calibration = fit([counted(scale * logits + bias, labels)])
    probabilities, predicted = applied(scale * new + bias, calibration)
    best = recalls((new - np.log(shares)).argmax(1), truth).mean()
    assert recalls(predicted, truth).mean() > best - 0.015
    assert log_loss(probabilities, truth) < log_loss(applied(new, ClassCalibration())[0], truth) + 0.06
    assert probabilities.mean(0) == pytest.approx(shares, abs=0.03)


def test_few_patients_change_little_unless_the_model_is_clearly_off():
    labels = np.array([0, 0, 0, 1, 1, 1])
    unlucky = np.array([[0, each] for each in (-2, 0.3, 0.6, 0.4, 2, 3)])
    (_, curve) = fit([counted(unlucky, labels)]).curves
    assert (curve.slope, curve.intercept) == pytest.approx((1, 0), abs=0.2)

    logits, labels = sample(30, [0.5, 0.5], skill=3)
    all_normal = logits / 3 + [12, 0]
    assert not all_normal.argmax(1).any()
    assert recalls(applied(all_normal, fit([counted(all_normal, labels)]))[1], labels).min() > 0.85


def test_one_patients_many_images_count_for_less_than_many_patients():
    logits, labels = sample(60, [0.5, 0.5], skill=1)
    many, few = (fit([count(logits + np.array([1, 0]), labels, ids, loss=1)]) for ids in (np.arange(60), labels))
    assert 0 < few.curves[1].intercept < many.curves[1].intercept / 2


def test_class_weights_in_training_do_not_inflate_a_rare_class():
    logits, labels = sample(100, [0.9, 0.1], skill=1)
    weighted = logits - np.log([0.9, 0.1])
    probabilities, _ = applied(weighted, fit([counted(weighted, labels)], balanced=True))
    assert probabilities[:, 1].mean() == pytest.approx(labels.mean(), abs=0.03)


def test_an_inverted_model_stays_inverted():
    logits, labels = sample(400, [0.5, 0.5])
    assert all(curve.slope > 0 for curve in fit([counted(-logits, labels)]).curves)


def test_a_class_without_validation_patients_is_not_favoured():
    logits, labels = sample(600, [0.495, 0.495, 0.01], skill=1)
    calibration = fit([counted(logits[labels < 2], labels[labels < 2])])
    assert calibration.curves[2] == Curve()
    assert (applied(logits, calibration)[1] == 2).mean() < 0.01


def test_withheld_counts_neither_skew_the_shares_nor_stop_the_fit():
    (first, labels), (second, others) = sample(500, [0.6, 0.4]), sample(500, [0.6, 0.4], 1)
    partly = fit([counted(first, labels), counted(second, others, withheld=[1])])
    assert partly.shares == pytest.approx([0.6, 0.4], abs=0.03)
    assert applied(second, partly)[0][:, 1].mean() == pytest.approx(0.4, abs=0.03)
    nothing = [counted(first, labels, withheld=[0, 1])]
    assert fit(nothing, OperatingPoint(sensitivity=0.9)) == ClassCalibration()
    assert "no threshold could be fitted" in caveat(nothing, OperatingPoint(sensitivity=0.9), 0)


@pytest.mark.parametrize(("shares", "healthy"), [([0.7, 0.3], 0), ([0.2, 0.6, 0.2], 1)])
@pytest.mark.parametrize("kind", ["sensitivity", "specificity"])
def test_new_patients_reach_the_operating_point_on_average(shares, healthy, kind):
    point, (new, truth), reached = OperatingPoint(**{kind: 0.9}), sample(4000, shares, 99, 1), []
    for seed in range(25):
        logits, labels = sample(150, shares, seed, 1)
        calibration = fit([counted(2 * logits, labels)], point, healthy=healthy)
        probabilities, predicted = applied(2 * new, calibration)
        flagged = predicted != healthy
        assert np.array_equal(flagged, 1 - probabilities[:, healthy] >= calibration.threshold)
        reached.append(flagged[truth != healthy].mean() if point.sensitivity else 1 - flagged[truth == healthy].mean())
    assert 0.89 < np.mean(reached) < 0.94


def test_too_few_patients_for_a_target_are_named():
    validation = [counted(np.zeros((48, 2)), np.repeat([0, 1], [30, 18]))]
    assert "takes 19 diseased validation patients" in caveat(validation, OperatingPoint(sensitivity=0.95), 0)
    assert caveat(validation, OperatingPoint(specificity=0.95), 0) is None


def test_a_site_with_shifted_scores_gets_a_threshold_that_suits_them():
    logits, labels = sample(600, [0.5, 0.5])
    stored = fit([counted(logits, labels)])
    there = calibrated(torch.from_numpy(logits + np.array([0, 5])), stored)
    own = stored.model_copy(update={"threshold": own_threshold(counted(there.numpy(), labels), stored, None)})
    assert recalls(decide(there, stored).numpy(), labels).min() < 0.7
    assert recalls(decide(there, own).numpy(), labels).min() > 0.88
    assert own_threshold(counted(logits, 0 * labels), stored, None) is None


def test_the_healthy_class_is_found_by_name_and_is_otherwise_the_first():
    assert [healthy_class(each) for each in (["amd", "normal"], ["cnv", "Normal", "dme"], ["a", "b", "c"])] == [1, 1, 0]


def test_a_sensitivity_is_of_the_disease_even_where_normal_is_listed_second():
    logits, labels = sample(3000, [0.2, 0.8], skill=1)
    calibration = fit(
        [counted(logits, labels)], OperatingPoint(sensitivity=0.95), healthy=healthy_class(["amd", "normal"])
    )
    assert (applied(logits, calibration)[1][labels == 0] == 0).mean() == pytest.approx(0.95, abs=0.01)


def test_images_and_patients_are_counted_by_the_threshold():
    probabilities = torch.tensor([0.1, 0.4, 0.1, 0.15])
    logits = torch.stack([1 - probabilities, probabilities], 1).log()
    accumulator = ClassObjective().accumulator(ClassCalibration(threshold=0.2))
    accumulator.add(logits, {"label": torch.tensor([1, 1, 0, 0])}, np.array([0, 0, 1, 1]))
    evaluation = accumulator.tally()
    assert (evaluation.images.confusion, evaluation.patients.confusion) == ([[2, 0], [1, 1]], [[1, 0], [0, 1]])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 6), st.integers(1, 40), st.sampled_from([0, 1e-3, 1, 50, 1e6]))
def test_any_counts_give_a_calibration_that_can_be_stored_and_applied(seed, classes, size, scale):
    logits, labels = sample(size, [1 / classes] * classes, seed)
    logits, healthy = (scale * logits).astype(np.float32), seed % classes
    point = [None, OperatingPoint(sensitivity=0.999), OperatingPoint(specificity=0.01)][seed % 3]
    calibration = fit([counted(logits, labels)], point, healthy=healthy)
    assert ClassCalibration.model_validate_json(calibration.model_dump_json()) == calibration
    assert applied(logits, calibration)[0].sum(1) == pytest.approx(1, abs=1e-5)
    unchanged = ClassCalibration(curves=[Curve()] * classes, shares=[0.5] * classes, healthy=healthy)
    assert applied(logits, unchanged)[0] == pytest.approx(applied(logits, ClassCalibration())[0], abs=1e-4)
