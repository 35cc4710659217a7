"""The sums that a regression site sends, against statistics of the predictions themselves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from fedwright.tasks.regression.histogram import histogram
from fedwright.tasks.regression.tally import ValueCounter, ValueTally

MEANS, SCALES = np.array([60.0, 2e5]), np.array([12.0, 3e4])


def cohort(patients, seed=0):
    """Predictions, truths and patients. A patient's images share most of their error."""
    random = np.random.default_rng(seed)
    owners = random.permutation(np.repeat(np.arange(patients), random.integers(1, 5, patients)))
    truth, shared = (random.normal(size=(patients, 2))[owners] for _ in range(2))
    errors = 0.1 + 0.4 * shared + 0.1 * random.normal(size=shared.shape)
    return MEANS + SCALES * (truth + errors), MEANS + SCALES * truth, owners


def tally(predicted, truth, owners, batch=1000, **options):
    counter = ValueCounter(MEANS, SCALES)
    for start in range(0, len(owners), batch):
        counter.add(*(each[start : start + batch] for each in (predicted, truth, owners)))
    return counter.tally(0.5, **options)


def r2(mean):
    return 1 - mean.squared / (mean.baseline_squared - mean.baseline**2)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 1000), st.integers(1, 50))
def test_batches_and_sites_add_up_to_the_whole(seed, batch):
    predicted, truth, owners = data = cohort(40, seed)
    whole = tally(*data)
    pooled = ValueTally.pool([tally(*(each[own] for each in data), batch) for own in (owners < 20, owners >= 20)])
    assert pooled.histograms == whole.histograms and pooled.size == len(owners)
    np.testing.assert_allclose(pooled.images.products, whole.images.products, rtol=1e-9)
    errors = predicted - truth
    assert pooled.images.estimate(lambda mean: mean.absolute, 0)[0] == pytest.approx(abs(errors[:, 0]).mean())
    assert pooled.images.estimate(r2, 1)[0] == pytest.approx(1 - (errors**2).mean(0)[1] / truth[:, 1].var())
    own = [errors[owners == patient, 0].mean() for patient in range(40)]
    assert pooled.patients.estimate(lambda mean: mean.absolute, 0)[0] == pytest.approx(np.abs(own).mean())


@pytest.mark.parametrize("figure", [lambda mean: mean.error, lambda mean: mean.absolute, r2])
@pytest.mark.parametrize("row", [0, 1])
def test_a_standard_error_is_the_spread_over_new_patients(figure, row):
    values, errors = np.transpose([tally(*cohort(100, seed)).images.estimate(figure, row) for seed in range(150)])
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)


@pytest.mark.parametrize("least", [0, 5])
def test_the_histograms_are_of_the_scaled_values(least):
    predicted, truth, _ = cohort(30)
    targets = zip(((truth - MEANS) / SCALES).T, ((predicted - truth) / SCALES).T, strict=True)
    sent = tally(predicted, truth, np.arange(len(truth)), min_count=least)
    assert sent.histograms == [histogram(*each, least) for each in targets]


@pytest.mark.parametrize(("patients", "options"), [(3, {}), (9, {"min_count": 10}), (50, {"withheld": True})])
def test_a_withheld_tally_says_nothing_of_the_values(patients, options):
    predicted, truth, owners = cohort(patients)
    sent = tally(predicted, truth, owners, **options)
    assert sent == tally(predicted + 7, 2 * truth, owners, **options)
    assert not sent.has_counts and sent.size == len(owners)


def test_few_patients_send_no_more_than_their_totals():
    sums = tally(*cohort(8)).images
    np.testing.assert_allclose(sums.products[0], np.outer(sums.totals[0], sums.totals[0]))
    assert sums.estimate(lambda mean: mean.absolute, 0)[1] is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda fields: fields["scales"].pop(),
        lambda fields: fields["images"]["totals"][0].pop(),
        lambda fields: fields["images"]["totals"][0].__setitem__(3, -1.0),
        lambda fields: fields["images"]["totals"][0].__setitem__(1, float("nan")),
        lambda fields: fields["patients"].update(count=10**6),
        lambda fields: fields["histograms"][0].append((0, 1, 0, 1, 10**6)),
        lambda fields: fields["histograms"].__setitem__(0, [(0, 33, 0, 1, 20)]),
    ],
)
def test_an_impossible_tally_is_refused(damage):
    sent = tally(*cohort(20))
    assert ValueTally.model_validate_json(sent.model_dump_json()) == sent
    damage(fields := sent.model_dump())
    with pytest.raises(ValidationError):
        ValueTally.model_validate(fields)


@pytest.mark.parametrize("images", [[2] * 30 + [1], [2] * 20 + [1] * 10 + [3], [2] * 30 + [1, 3, 4]])
def test_a_patient_with_another_number_of_images_cannot_be_subtracted_out(images):
    owners = np.repeat(np.arange(len(images)), images)
    truth = MEANS + SCALES * np.random.default_rng(0).normal(size=(len(images), 2))
    other = truth.copy()  # the last patient differs, and the first makes up for it in the sum over images
    other[-1] += SCALES
    other[0] -= SCALES * images[-1] / images[0]

    def linear_sums(values, least):
        sent = tally(values[owners], values[owners], owners, min_count=least)
        assert sent.patients.count == len(images)
        return [(each.totals[0][4], each.products[0][0][4]) for each in (sent.images, sent.patients)]

    assert np.allclose(linear_sums(truth, 5), linear_sums(other, 5))
    assert not np.allclose(linear_sums(truth, 0), linear_sums(other, 0))


def test_many_patients_of_each_number_of_images_keep_their_own_intervals():
    assert tally(*cohort(200), min_count=5).images.clusters == 200
