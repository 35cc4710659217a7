import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from scipy.special import log_softmax, softmax
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from fedwright.results import intervals
from fedwright.tasks.classification import reliability, roc
from fedwright.tasks.classification.metrics import any_disease
from tests.support.results import evaluation, score, summarize
from tests.support.tallies import count

quick = settings(derandomize=True, deadline=None, max_examples=40)


def from_confusion(confusion):
    truth, predicted = np.array([cell for cell, times in np.ndenumerate(confusion) for _ in range(times)]).T
    return count(np.eye(len(confusion))[predicted], truth, range(len(truth)), loss=0)


@st.composite
def predictions(draw):
    """Logits, labels with every class among them, and the sites' evaluations of equal parts of them."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    classes, size = draw(st.integers(2, 5)), draw(st.integers(6, 200))
    labels = generator.permutation([*range(classes), *generator.integers(classes, size=size)])
    logits = generator.normal(size=(len(labels), classes)) + draw(st.floats(0, 3)) * np.eye(classes)[labels]
    logits *= draw(st.sampled_from([0.01, 1, 5, 40]))
    parts = np.array_split(np.arange(len(labels)), draw(st.integers(1, 4)))
    return logits, labels, {f"s{i}": count(logits[part], labels[part], part, loss=0) for i, part in enumerate(parts)}


def test_a_known_confusion_matrix():
    metrics = score({"a": from_confusion([[3, 1, 0], [1, 2, 1], [0, 0, 2]])}).pooled
    found = (metrics.accuracy, metrics.balanced_accuracy, metrics.weighted.f1, metrics.kappa)
    assert found == approx((0.7, 0.75, 0.6886, 0.5455), abs=5e-5)
    assert metrics.intervals.accuracy == approx((0.397, 0.892), abs=5e-4)


def test_known_histograms():
    area = roc.area({1: 1, 2: 1, 3: 2}, {0: 2, 1: 1, 2: 1})
    assert (area.value, area.bound, area.variance) == approx((0.875, 0.0625, 0.015625))
    assert roc.delong(area) == approx((0.427, 0.985), abs=5e-4)


@quick
@given(predictions())
def test_pooled_figures_agree_with_scikit_learn(drawn):
    logits, labels, sites = drawn
    metrics, predicted = score(sites).pooled, logits.argmax(axis=1)
    assert metrics.confusion == reference.confusion_matrix(labels, predicted).tolist()
    assert metrics.accuracy == approx(reference.accuracy_score(labels, predicted))
    assert metrics.balanced_accuracy == approx(reference.balanced_accuracy_score(labels, predicted))
    assert metrics.kappa == approx(reference.cohen_kappa_score(labels, predicted))
    for average, rates in (("macro", [metrics.macro]), ("weighted", [metrics.weighted]), (None, metrics.classes)):
        expected = reference.precision_recall_fscore_support(labels, predicted, average=average, zero_division=0)[:3]
        assert np.ravel(expected, "F") == approx(np.ravel([(r.precision, r.sensitivity, r.f1) for r in rates]))
    for index, figures in enumerate(metrics.classes):
        assert figures.specificity == approx(reference.recall_score(labels != index, predicted != index))


@quick
@given(predictions())
def test_the_pooled_auc_is_within_its_bound_of_the_exact_one(drawn):
    logits, labels, sites = drawn
    metrics, logs = score(sites).pooled, log_softmax(logits, axis=1)
    odds = [logs[:, i] - np.logaddexp.reduce(np.delete(logs, i, axis=1), axis=1) for i in range(logits.shape[1])]
    exact = [reference.roc_auc_score(labels == index, each) for index, each in enumerate(odds)]
    for figures, expected in zip(metrics.classes, exact, strict=True):
        assert abs(figures.auc - expected) <= figures.auc_bound + 1e-12
    assert abs(metrics.auc - np.mean(exact)) <= metrics.auc_bound + 1e-12


@pytest.mark.parametrize("skill", [0.5, 1.5, 3])
def test_the_bound_is_small_for_ordinary_scores(skill):
    assert score({"a": evaluation(patients=500, skill=skill)}).pooled.auc_bound < 0.01


@quick
@given(*[st.lists(st.integers(0, 12), min_size=2, max_size=30)] * 2)
def test_the_curve_and_delongs_variance_match_their_definitions(positives, negatives):
    histograms = [{value: side.count(value) for value in side} for side in (positives, negatives)]
    wins = (np.sign(np.subtract.outer(positives, negatives)) + 1) / 2
    variance = wins.mean(axis=1).var(ddof=1) / len(positives) + wins.mean(axis=0).var(ddof=1) / len(negatives)
    area = roc.area(*histograms)
    assert (area.value, area.variance) == approx((wins.mean(), variance))
    labels = [1] * len(positives) + [0] * len(negatives)
    expected = reference.roc_curve(labels, positives + negatives, drop_intermediate=False)[:2]
    assert approx(np.array(expected)) == np.array(roc.curve(*histograms)).T


@quick
@given(st.integers(0, 500), st.integers(1, 500))
def test_wilson_agrees_with_scipy(successes, trials):
    successes = min(successes, trials)
    expected = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert intervals.wilson(successes, trials) == approx(tuple(expected), abs=1e-4)


def test_resampled_intervals_agree_with_scipys_bootstrap():
    confusion = [[90, 20], [30, 60]]
    cells = np.repeat(np.arange(4), np.ravel(confusion))

    def f1(drawn, axis):
        hits = 2 * (drawn == 3).sum(axis)
        return hits / (hits + np.isin(drawn, (1, 2)).sum(axis))

    expected = stats.bootstrap([cells], f1, method="percentile", rng=0).confidence_interval
    found = score({"a": from_confusion(confusion)}).pooled.intervals
    assert found.classes[1].f1 == approx(tuple(expected), abs=0.01)
    assert found.kappa == approx((0.37, 0.61), abs=0.02)  # 0.49, and Cohen's standard error of 0.062


def test_resampling_keeps_each_sites_patients_at_that_site():
    right, wrong = from_confusion([[30, 0], [0, 0]]), from_confusion([[0, 0], [30, 0]])
    assert score({"a": right, "b": wrong}).pooled.intervals.macro_f1 is None
    assert score({"both": from_confusion([[30, 0], [30, 0]])}).pooled.intervals.macro_f1 is not None


def test_more_images_of_the_same_patients_narrow_no_interval():
    logits, labels = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 2
    once = score({"a": count(logits, labels, range(30), loss=0)}).pooled
    often = score({"a": count(np.tile(logits, (9, 1)), np.tile(labels, 9), [*range(30)] * 9, loss=0)}).pooled
    assert (often.count, often.patients.count) == (270, 30)
    assert often.intervals == once.intervals


def test_a_site_with_one_class_has_no_auc_but_counts_in_the_pool():
    scores = score({"a": evaluation(present=1), "b": evaluation(1)})
    alone = scores.sites["a"]
    assert (alone.auc, alone.auc_bound, alone.intervals.auc, alone.classes[1].sensitivity) == (None,) * 4
    assert alone.balanced_accuracy == alone.accuracy
    assert scores.pooled.count == 240
    assert scores.pooled.auc > 0.9


def test_eleven_patients_do_not_show_a_balanced_accuracy_above_chance():
    low, high = score({"a": from_confusion([[4, 2], [0, 5]])}).pooled.intervals.balanced_accuracy
    assert low < 0.5 < 5 / 6 < high


def test_a_class_that_a_site_lacks_is_in_no_mean():
    metrics = score({"a": from_confusion([[9, 0, 1], [1, 8, 1], [0, 0, 0]])}).pooled
    truth, predicted = [0] * 10 + [1] * 10, [*[0] * 9, 2, 0, *[1] * 8, 2]
    expected = reference.precision_recall_fscore_support(truth, predicted, labels=[0, 1], average="macro")[:3]
    assert (metrics.macro.precision, metrics.macro.sensitivity, metrics.macro.f1) == approx(expected)
    assert (metrics.classes[2].f1, metrics.intervals.classes[2].f1) == (None, None)
    assert metrics.intervals.macro_f1[0] < metrics.macro.f1 < metrics.intervals.macro_f1[1]


@quick
@given(predictions())
def test_the_brier_score_agrees_with_scikit_learn(drawn):
    logits, labels, sites = drawn
    expected = reference.brier_score_loss(labels, softmax(logits, axis=1))
    assert score(sites).pooled.brier == approx(expected, abs=0.01)


def test_reliability_agrees_with_scikit_learn():
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=5000)
    logits = 2 * (generator.normal(size=(5000, 2)) + np.eye(2)[labels])
    found = reliability.groups(count(logits, labels, range(5000), loss=0).patients, 5)
    observed, predicted = calibration_curve(labels, softmax(logits, axis=1)[:, 1], n_bins=5)
    assert [each.observed for each in found] == approx(observed, abs=0.01)
    assert [each.predicted for each in found] == approx(predicted, abs=0.01)
    assert sum(each.count for each in found) == 5000


@quick
@given(*[st.lists(st.integers(0, 40), min_size=1, max_size=40)] * 2, st.sampled_from([90, 95]))
def test_sensitivity_at_a_specificity_agrees_with_scikit_learn(positives, negatives, percent):
    histograms = [{value: side.count(value) for value in side} for side in (positives, negatives)]
    labels = [1] * len(positives) + [0] * len(negatives)
    across, up, _ = reference.roc_curve(labels, positives + negatives, drop_intermediate=False)
    allowed = 100 * np.rint(across * len(negatives)) <= (100 - percent) * len(negatives)
    assert roc.sensitivity_at(percent / 100, *histograms) == approx(up[allowed].max())


@quick
@given(predictions(), st.integers(0, 1))
def test_any_disease_against_normal_agrees_with_scikit_learn(drawn, normal):
    logits, labels, sites = drawn
    found, _, _ = any_disease(score(sites).pooled.counts, normal)
    ill, flagged = labels != normal, logits.argmax(axis=1) != normal
    assert found.sensitivity == approx(reference.recall_score(ill, flagged))
    assert found.specificity == approx(reference.recall_score(~ill, ~flagged))
    odds = np.logaddexp.reduce(np.delete(logits, normal, axis=1), axis=1) - logits[:, normal]
    assert abs(found.auc - reference.roc_auc_score(ill, odds)) <= found.auc_bound + 1e-12


def test_the_interval_of_several_classes_auc_covers_the_true_one():
    truth = roc.auc(evaluation(999, 30_000, 3, 1.0).patients)
    found = [roc.delong(*roc.areas(evaluation(seed, 60, 3, 1.0).patients)) for seed in range(200)]
    assert np.mean([low < truth < high for low, high in found]) >= 0.95
    assert np.mean([high - low for low, high in found]) < 0.25
    assert score({"a": evaluation(0, 60, 3, 1.0)}).pooled.intervals.auc == found[0]


def test_undefined_figures_are_null_and_an_unpredicted_class_has_precision_zero():
    metrics = score({"a": from_confusion([[4, 0], [0, 0]])}).pooled
    assert (metrics.kappa, metrics.classes[1].f1, metrics.classes[0].specificity) == (None,) * 3
    assert metrics.classes[1].precision == 0


def test_a_flawless_test_claims_no_interval_of_zero_width():
    found = score({"a": from_confusion([[5, 0], [0, 5]])}).pooled.intervals
    assert (found.auc, found.kappa, found.weighted_f1) == (None,) * 3
    assert found.accuracy == approx((0.722, 1), abs=1e-3)


def test_a_rounds_summary_matches_the_full_figures_in_any_order_of_sites():
    sites = {name: evaluation(seed, 20 + seed, 3, 1 + seed / 3, angle_error=seed) for seed, name in enumerate("abc")}
    backwards = dict(reversed(sites.items()))
    scores, summary = score(sites), summarize(sites)
    assert (score(backwards), summarize(backwards)) == (scores, summary)
    assert summary.sites == {name: each.auc for name, each in scores.sites.items()}
    for name in ("loss", "accuracy", "auc", "angle_error"):
        assert getattr(summary, name) == getattr(scores.pooled, name)


def test_a_plain_run_loads_no_heavy_library(tmp_path):
    code = (
        "import sys; from fedwright.results import publish; from fedwright.storage import open_storage;"
        "from tests.support.results import make_result;"
        "publish.publish(open_storage(sys.argv[1]), make_result(), b'');"
        "print(*{'scipy', 'boto3', 'torch', 'flwr'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip() == ""
