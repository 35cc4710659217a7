import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from fedwright.results import statistics
from fedwright.tasks.classification.comparison import accuracy_noise, auc_noise
from tests.support.tallies import count

quick = settings(derandomize=True, deadline=None, max_examples=60)
shares = st.integers(0, 1000).map(lambda each: each / 1000)


def test_known_differences():
    differences = [0.01, 0.02, 0.03, 0.04, 0.05]
    plain, corrected = statistics.paired_t(differences), statistics.paired_t(differences, 1 / 4)
    assert statistics.shapiro_wilk(differences).w == approx(0.9868, abs=5e-5)
    assert (plain.statistic, corrected.statistic) == approx((4.243, 2.828), abs=5e-4)
    assert (plain.p, corrected.p) == approx((0.0132, 0.0474), abs=5e-5)


@quick
@given(st.lists(st.tuples(shares, shares), min_size=3, max_size=20))
def test_the_tests_agree_with_scipy(pairs):
    differences, folds = [ours - theirs for ours, theirs in pairs], len(pairs)
    assume(np.ptp(differences) > 1e-6)
    expected, found = stats.ttest_rel(*zip(*pairs, strict=True)), statistics.paired_t(differences)
    assert (found.statistic, found.p) == approx((expected.statistic, expected.pvalue), abs=1e-9)
    assert found.interval == approx(np.clip(expected.confidence_interval(), -1, 1))
    t = expected.statistic / math.sqrt(1 + folds / (folds - 1))
    corrected = statistics.paired_t(differences, 1 / (folds - 1))
    assert (corrected.statistic, corrected.p) == approx((t, 2 * stats.t.sf(abs(t), folds - 1)), abs=1e-9)
    normality = statistics.shapiro_wilk(differences)
    assert (normality.w, normality.p) == approx(tuple(stats.shapiro(differences)))


@pytest.mark.parametrize("differences", [[0.2], [0.0, 0.0, 0.0], [0.9 - 0.8, 0.8 - 0.7, 0.3 - 0.2]])
def test_differences_without_spread_have_no_test(differences):
    assert statistics.paired_t(differences) is None
    assert statistics.shapiro_wilk(differences) is None


def test_holm_with_equal_weights_is_the_textbook_one():
    assert statistics.holm([0.01, 0.04, 0.03, 0.005], [1] * 4) == approx([0.03, 0.06, 0.06, 0.02])


@quick
@given(st.lists(st.tuples(shares, st.integers(1, 5)), min_size=1, max_size=6))
def test_holm_is_the_closure_of_bonferronis_test(tests):
    def bonferroni(subset):
        return min(1, sum(tests[i][1] for i in subset) * min(tests[i][0] / tests[i][1] for i in subset))

    indices = range(len(tests))
    subsets = [subset for size in indices for subset in itertools.combinations(indices, size + 1)]
    expected = [max(bonferroni(subset) for subset in subsets if index in subset) for index in indices]
    assert statistics.holm(*zip(*tests, strict=True)) == approx(expected)


def _patients(scores, labels):
    return count(np.outer(scores, [0, 1]), labels, range(len(labels)), loss=0).patients


@quick
@given(st.integers(1, 49), st.integers(1, 49))
def test_accuracies_on_one_split_are_compared_as_scipy_compares_proportions(first, second):
    pair = [_patients([1] * right + [-1] * (50 - right), [1] * 50) for right in (first, second)]
    found = statistics.patient_test([(first - second) / 50], [accuracy_noise(*pair)])
    assert found.p == approx(stats.chi2_contingency([[first, 50 - first], [second, 50 - second]]).pvalue)


@pytest.mark.parametrize(("each_class", "convincing"), [(1, False), (2, False), (4, True)])
def test_a_perfect_ranking_of_a_handful_of_patients_proves_nothing(each_class, convincing):
    labels = np.arange(2 * each_class) % 2
    pair = (_patients(labels, labels), _patients(-labels, labels))
    assert (statistics.patient_test([1.0], [auc_noise(*pair)]).p < 0.05) == convincing
