from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from fedwright.common.errors import InputError
from fedwright.server.rounds import selection
from fedwright.tasks.interface.scoring import Scores
from fedwright.tasks.regression.metrics import measure
from fedwright.tasks.regression.scoring import SCORING
from fedwright.tasks.regression.tally import ValueCounter
from fedwright.tasks.regression.targets import Moments


def tally(predicted, truth, patients=None, *, mean=60.0, withheld=False):
    predicted, truth = (np.reshape(each, (len(truth), -1)).astype(float) for each in (predicted, truth))
    counter = ValueCounter(np.full(truth.shape[1], mean), np.full(truth.shape[1], 10.0))
    counter.add(predicted, truth, np.arange(len(truth)) if patients is None else patients)
    return counter.tally(0.3, withheld)


def ages(seed, patients=200, noise=4.0):
    """Predictions and truths."""
    draws = np.random.default_rng(seed)
    truth = draws.normal(60, 10, patients)
    return truth + draws.normal(0, noise, patients), truth


def assessed(**sites):
    return SCORING.assess(SCORING.score(sites), ["age"])


def test_the_pooled_figures_are_those_of_all_images_together():
    draws = np.random.default_rng(0)
    truth = draws.normal([60, 25], [10, 3], (90, 2))
    errors = draws.normal([1, -0.5], [4, 2], (90, 2))
    predicted = truth + errors
    scores = SCORING.score({"north": tally(predicted[:30], truth[:30]), "south": tally(predicted[30:], truth[30:])})
    reach = 1.96 * errors.std(0, ddof=1)
    expected = {
        "mae": abs(errors).mean(0),
        "rmse": np.sqrt((errors**2).mean(0)),
        "r2": 1 - (errors**2).mean(0) / truth.var(0),
        "bias": errors.mean(0),
        "lowerLimit": errors.mean(0) - reach,
        "upperLimit": errors.mean(0) + reach,
    }
    stored = scores.model_dump(mode="json")["pooled"]
    for name, values in expected.items():
        assert [each[name] for each in stored["targets"]] == approx(values)
        assert stored[name] == scores.pooled.figure(name) == approx(values.mean())
        assert stored["intervals"][name][0] < stored[name] < stored["intervals"][name][1]
    assert Scores.model_validate_json(scores.model_dump_json()) == scores


def test_intervals_cover_the_truth_although_a_patients_images_agree():
    true = {"mae": 4 * (2 / np.pi) ** 0.5, "rmse": 4, "r2": 0.84, "bias": 0, "upper_limit": 1.96 * 4}
    covered = dict.fromkeys(true, 0)
    for seed in range(200):
        predicted, truth = (np.repeat(each, 4) for each in ages(seed, 60))
        intervals = measure(tally(predicted, truth, np.repeat(np.arange(60), 4))).intervals
        for name, value in true.items():
            low, high = getattr(intervals, name)
            covered[name] += low < value < high
    # With 60 patients they cover 91% to 95%. Intervals that took the images as independent would cover two thirds.
    assert all(174 <= each <= 198 for each in covered.values()), covered


def test_a_model_works_only_if_it_is_shown_to_beat_the_mean():
    assert assessed(north=tally(*ages(0))).outcome == "works"
    assert assessed(north=tally(*ages(0, noise=10))).outcome == "unproven"
    assert assessed(north=tally(*ages(0, noise=20))).outcome == "fails"
    assert "so few patients" in assessed(north=tally(*ages(1, 4))).message
    assert assessed(north=tally([69] * 20, [70] * 20)).outcome == "unknown"


def test_always_answering_the_median_of_a_skewed_target_does_not_work():
    truth = np.random.default_rng(0).lognormal(0, 1, 2000)
    assessment = assessed(north=tally(np.full(2000, np.median(truth)), truth, mean=truth.mean()))
    assert assessment.outcome == "unproven"
    assert "one fixed answer" in assessment.message


def test_a_site_where_it_is_worse_than_the_mean_is_named():
    predicted, truth = ages(1, 40)
    assessment = assessed(north=tally(*ages(0, 2000)), south=tally(120 - predicted, truth))
    assert (assessment.outcome, list(assessment.site_faults)) == ("fails", ["south"])


def test_a_site_that_withholds_is_in_the_loss_alone():
    north, south = tally(*ages(0)), tally(*ages(1), withheld=True)
    scores, validation = SCORING.score({"north": north, "south": south}), SCORING.validate({"north": north, "s": south})
    assert (scores.pooled.mae, scores.withheld) == (scores.sites["north"].mae, ["south"])
    assert selection.usable_metric("mae", validation) == "loss"
    assert (assessed(south=south).outcome, SCORING.validate({"south": south}).mae) == ("unknown", None)


@pytest.mark.parametrize("metric", ["mae", "rmse", "r2"])
def test_selection_prefers_the_smaller_error_beyond_noise(metric):
    good, close, bad = (
        selection.standing([SCORING.validate({"north": tally(*ages(0, noise=noise))})], metric) for noise in (4, 4.1, 8)
    )
    assert selection.beats(good, bad)
    assert not (selection.beats(bad, good) or selection.beats(good, close))


def test_the_first_model_is_scaled_to_all_sites_training_images():
    values = np.column_stack([np.arange(50.0) ** 1.5, np.full(50, 7.0)])
    summaries = {
        site: SimpleNamespace(details=Moments(images=len(part), mean=part.mean(0), variance=part.var(0)))
        for site, part in (("north", values[:10]), ("south", values[10:]))
    }
    withholding = {"west": SimpleNamespace(details=None)}
    tensors = SCORING.first_tensors(summaries | withholding)
    assert tensors["head.mean"] == approx(values.mean(0))
    assert tensors["head.scale"] == approx([values[:, 0].std(), 1])
    with pytest.raises(InputError, match="cannot be scaled"):
        SCORING.first_tensors(withholding)


def test_sites_too_small_to_send_products_still_give_intervals():
    covered, works, lucky = 0, 0, 0
    for seed in range(0, 200, 2):
        sites = {"north": ages(seed, 15), "south": ages(seed + 1, 15)}
        scores = SCORING.score({site: tally(*each) for site, each in sites.items()})
        low, high = scores.pooled.intervals.mae
        covered += low < 4 * (2 / np.pi) ** 0.5 < high
        works += SCORING.assess(scores, ["age"]).works
        guesses = np.random.default_rng([seed, 1]).normal(60, 3, 15)
        lucky += assessed(**{site: tally(guesses, truth) for site, (_, truth) in sites.items()}).works
    assert covered >= 90 and works >= 90 and lucky <= 2, (covered, works, lucky)
