"""Which round, trial and model are kept."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from fedwright.api.planning.plan import plan
from fedwright.server.checkpoints.state import Best, Blob, Track
from fedwright.server.rounds import selection
from fedwright.server.rounds.selection import beats
from fedwright.tasks.classification.metrics import ClassValidation
from tests.support.results import summarize
from tests.support.specs import tiny_spec
from tests.support.tallies import count


def judged(auc, loss, patients=40):
    """One site's validation of ten scans a patient."""
    scores = norm.ppf((np.arange(5 * patients) + 0.5) / (5 * patients))
    scores = np.concatenate([scores, scores + 2**0.5 * norm.ppf(auc)])
    rows = np.arange(len(scores))
    return {"north": count(np.stack([0 * scores, scores], 1), rows >= len(rows) / 2, rows // 10, loss=loss)}


def track_of(figures, patients=40, wanted="auc"):
    track = Track()
    for number, (auc, loss) in enumerate(figures, 1):
        evaluations = judged(auc, loss, patients)
        fixed = {"weights": Blob(name="", checksum=""), "stamps": {}, "metric": wanted}
        latest = Best(round=number, evaluations=evaluations, validation=summarize(evaluations), **fixed)
        selection.judge_round(track, latest, wanted)
        track.rounds.append(latest)
    return track


@pytest.mark.parametrize(
    ("figures", "patients", "kept"),
    [
        ([(0.9913, 5.1), (0.9910, 0.25)], 40, 2),
        ([(0.95, 0.3), (0.91, 0.35)], 40, 2),
        ([(0.95, 0.3), (0.91, 0.35)], 2000, 1),
        ([(0.95, 0.3), (0.6, 0.55)], 40, 1),
        ([(0.999, 5.1), (0.8, 0.5)], 2000, 2),
        ([(0.99, 0.25), (0.9913, 5.1)], 40, 1),
        ([(0.55, 0.69), (0.95, 2.0)], 40, 2),
        ([(0.95, 0.4), (0.89, 0.4), (0.83, 0.4), (0.77, 0.4), (0.71, 0.4)], 40, 1),
        ([(0.99, 5.1), (0.95, 0.4), (0.5, 0.69)], 40, 2),
    ],
)
def test_an_earlier_round_must_win_by_more_than_noise_and_never_with_a_far_worse_loss(figures, patients, kept):
    assert track_of(figures, patients).best.round == kept


def test_the_same_holds_where_the_loss_decides():
    figures = [(0.9, 0.40), (0.9, 0.46)]
    assert [track_of(figures, patients, "loss").best.round for patients in (40, 2000)] == [2, 1]


def test_a_lucky_auc_does_not_stop_a_model_that_is_still_learning():
    assert track_of([(0.99, 0.6), (0.95, 0.5), (0.96, 0.4), (0.96, 0.399), (0.95, 0.45)]).improved == 3


def test_a_trial_is_not_chosen_for_an_auc_that_leads_by_chance():
    lucky, sound, useless = judged(0.96, 0.45), judged(0.94, 0.3), judged(0.5, 0.25)
    assert selection.prefers_trial(sound, lucky, "auc") and not selection.prefers_trial(lucky, sound, "auc")
    assert selection.prefers_trial(lucky, useless, "auc") and not selection.prefers_trial(useless, lucky, "auc")


@pytest.mark.parametrize(
    ("second", "study", "stored"),
    [
        ((0.93, 0.3), {}, "fedavg"),
        ((0.99, 0.3), {}, "fedprox"),
        ((0.99, 3.0), {}, "fedavg"),
        ((0.93, 0.3), {"folds": 10}, "fedprox"),
        ((0.93, 0.3), {"repeats": 10}, "fedavg"),
    ],
)
def test_a_study_stores_its_first_model_unless_another_beats_it(second, study, stored):
    groups = plan(tiny_spec(study={"strategies": [{"name": "fedavg"}, {"name": "fedprox"}], **study}), "class")
    figures = {"fedavg": summarize(judged(0.87, 0.4)), "fedprox": summarize(judged(*second))}
    results = [[SimpleNamespace(best_validation=figures[group.strategy], personal=False)] for group in groups]
    chosen = selection.stored_group(groups, results, [True] * len(groups))
    assert (chosen.strategy, chosen.first.fold) == (stored, 0)


_FIGURES = st.tuples(st.floats(0, 1), st.floats(-5, 50))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(_FIGURES, _FIGURES, st.lists(st.integers(0, 500), min_size=2, max_size=4), st.booleans())
def test_two_models_never_beat_each_other(first, second, patients, by_auc):
    figures = [
        ClassValidation(auc=auc, loss=loss, accuracy=None, sites={}, patients=patients) for auc, loss in (first, second)
    ]
    one, other = (selection.standing([each], "auc" if by_auc else "loss") for each in figures)
    assert not (beats(one, other) and beats(other, one)) and not beats(one, one)
