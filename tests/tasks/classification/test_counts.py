import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.special import softmax

from fedwright.tasks.cephalometry.scoring import AngleTally
from fedwright.tasks.classification.counts import ClassTally
from tests.support.results import evaluation
from tests.support.tallies import count


@pytest.mark.parametrize("log_odds", [-30, -3.0, -0.01, 0.0, 0.01, 0.7, 12, 27, 1e6])
def test_a_score_falls_in_the_bin_of_its_log_odds(log_odds):
    counted = count([[5.0, 5.0 + log_odds]], [1], [0], loss=0)
    expected = min(255, max(0, math.floor(32 * (math.asinh(log_odds) + 4))))
    assert counted.images.positives == [{}, {expected: 1}]


def test_scores_stay_apart_where_probabilities_round_to_one():
    logits = np.array([[0, 0, 18], [0, 0, 20], [0, 0, 23]], np.float32)
    assert (softmax(logits, axis=1)[:, 2] == 1).all()
    counted = count(logits, [2, 2, 2], [0, 1, 2], loss=0)
    assert len(counted.images.positives[2]) == len(counted.patients.positives[2]) == 3


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 2**32), st.integers(2, 5), st.integers(1, 60))
def test_patients_average_their_probabilities_for_each_label(seed, classes, images):
    generator = np.random.default_rng(seed)
    logits, labels = generator.normal(scale=3, size=(images, classes)), generator.integers(classes, size=images)
    patients = generator.choice(["007", "7", "ann", "bo"], images)
    groups = sorted(set(zip(patients, labels, strict=True)))
    means = [softmax(logits[(patients == who) & (labels == label)], axis=1).mean(axis=0) for who, label in groups]
    expected = count(np.log(means), [label for _, label in groups], range(len(groups)), loss=0)
    assert count(logits, labels, patients, loss=0).patients == expected.images


def test_pooling_equals_counting_everything_at_once():
    generator = np.random.default_rng(0)
    logits, labels, patients = generator.normal(size=(40, 3)), generator.integers(3, size=40), np.arange(40) // 2
    first = count(logits[:10], labels[:10], patients[:10], loss=1, angle_error=1)
    second = count(logits[10:], labels[10:], patients[10:], loss=3, angle_error=3)
    assert AngleTally.pool([first, second]) == count(logits, labels, patients, loss=2.5, angle_error=7**0.5)


def test_pooling_refuses_other_classes():
    with pytest.raises(ValueError, match="same classes"):
        ClassTally.pool([evaluation(classes=2), evaluation(classes=3)])


def test_an_infinite_logit_is_a_certain_prediction():
    assert count([[-np.inf, 0.0], [np.inf, 0.0]], [1, 0], [0, 1], loss=0).patients.confusion == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("logits", "labels", "patients"),
    [([[np.nan, 0]], [0], [0]), ([[0, 1]], [2], [0]), ([[0, 1]], [-1], [0]), ([[0, 1]], [0], []), ([], [], [])],
)
def test_what_cannot_be_counted_is_refused(logits, labels, patients):
    with pytest.raises(ValueError, match=r"logit"):
        count(logits, labels, patients, loss=0)


def test_a_reply_survives_the_wire_and_does_not_grow_with_the_data():
    reply = evaluation(patients=20_000)
    assert ClassTally.model_validate_json(reply.model_dump_json()) == reply
    assert len(reply.model_dump_json()) < 20_000


def _reply():
    def counts():
        return {"confusion": [[1, 0], [0, 1]], "positives": [{"9": 1}, {"9": 1}], "negatives": [{"1": 1}, {"1": 1}]}

    return {"images": counts(), "patients": counts(), "loss": 0.5}


@pytest.mark.parametrize(
    ("level", "change"),
    [
        ("images", {"confusion": [[1, 0, 0], [0, 1, 0]]}),
        ("images", {"confusion": [[2, -1], [0, 1]]}),
        ("images", {"confusion": [[0.5, 0.5], [0, 1]]}),
        ("images", {"confusion": [[2, 0], [0, 1]]}),
        ("images", {"positives": [{"9": 1}]}),
        ("images", {"positives": [{"256": 1}, {"9": 1}]}),
        ("images", {"positives": [{"-1": 1}, {"9": 1}]}),
        ("images", {"positives": [{"9": 2, "8": -1}, {"9": 1}]}),
        (
            "images",
            {"confusion": [[10**30, 0], [0, 0]], "positives": [{"9": 10**30}, {}], "negatives": [{}, {"9": 10**30}]},
        ),
        ("patients", {"confusion": [[0, 0], [0, 0]], "positives": [{}, {}], "negatives": [{}, {}]}),
        ("patients", {"confusion": [[2, 0], [0, 0]], "positives": [{"9": 2}, {}], "negatives": [{}, {"9": 2}]}),
        ("patients", {"names": ["ann"]}),
        (None, {"patients": evaluation(classes=3).patients.model_dump()}),
        (None, {"loss": math.nan}),
        (None, {"loss": 1e308}),
        (None, {"angleError": -1}),
    ],
)
def test_a_reply_that_cannot_be_true_is_refused(level, change):
    reply = _reply()
    assert ClassTally.model_validate_json(json.dumps(reply)).classes == 2
    (reply[level] if level else reply).update(change)
    with pytest.raises(ValidationError):
        ClassTally.model_validate_json(json.dumps(reply))
