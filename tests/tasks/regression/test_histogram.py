"""The cells of a Bland-Altman plot, and what they keep back under `data.minCount`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.tasks.regression.histogram import BINS, ERROR_EDGES, VALUE_EDGES, density, histogram, pooled


def cohort(patients, seed=0, slope=0.0):
    """Truths and errors, in units of the target's scale."""
    truths, noise = np.random.default_rng(seed).normal(size=(2, patients))
    return truths, 0.1 + slope * truths + 0.4 * noise


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(0, 20), st.integers(0, 300), st.integers(0, 1000), st.sampled_from([0, 0.01, 1, 10]))
def test_each_patient_is_in_one_cell_that_has_enough(least, more, seed, spread):
    truths, errors = (spread * each for each in cohort(max(least, 1) + more, seed))
    cells = histogram(truths, errors, least)
    edges = np.array(cells)
    across = np.digitize(truths + errors / 2, VALUE_EDGES[1:-1]).clip(edges[:, 0].min(), edges[:, 1].max() - 1)
    up = np.digitize(errors, ERROR_EDGES[1:-1]).clip(edges[:, 2].min(), edges[:, 3].max() - 1)
    for left, right, low, high, patients in cells:
        assert 0 <= left < right <= BINS and 0 <= low < high <= BINS
        assert ((left <= across) & (across < right) & (low <= up) & (up < high)).sum() == patients >= max(least, 1)
    assert sum(cell.patients for cell in cells) == len(truths)


def test_no_cell_shows_where_a_lone_patient_lies():
    truths, errors = cohort(400)
    truths[0], errors[0] = 3.5, 3.0
    cells = histogram(truths, errors, 5)
    assert max(VALUE_EDGES[cell.right] for cell in cells) < 3.5 and max(ERROR_EDGES[cell.high] for cell in cells) < 2


@pytest.mark.parametrize("patients", [60, 200, 2000])
def test_merged_cells_still_show_that_the_error_depends_on_the_value(patients):
    cells = histogram(*cohort(patients, slope=-0.6), 5)
    shares = density(cells) * np.diff(ERROR_EDGES)
    middles = (ERROR_EDGES[1:] + ERROR_EDGES[:-1]) / 2
    below, above = (np.average(middles, weights=half.sum(0)) for half in np.split(shares, 2))
    assert below - above > 0.3 and len(cells) >= min(patients / 10, 100)


def test_the_pooled_density_is_the_sum_of_the_sites():
    north, south = histogram(*cohort(200), 5), histogram(*cohort(40, 1), 0)
    np.testing.assert_allclose(density(pooled([*north, *south, *north])), 2 * density(north) + density(south))
