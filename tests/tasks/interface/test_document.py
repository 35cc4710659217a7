import json

import pytest
from pydantic import ValidationError

from fedwright.api.messages.protocol import Evaluated
from fedwright.tasks import kind_with
from fedwright.tasks.cephalometry.scoring import AngleTally
from tests.support.tallies import count

CLASSES = count([[0, 1], [1, 0]], [1, 0], [0, 1], loss=0.5)
ANGLES = AngleTally.of(CLASSES, 2.5)


def sent(tally, **change):
    answer = Evaluated(fingerprint="", evaluation=tally, seconds=1).model_dump(mode="json")
    return Evaluated.model_validate_json(json.dumps(answer | {"evaluation": answer["evaluation"] | change})).evaluation


@pytest.mark.parametrize("tally", [CLASSES, ANGLES])
def test_a_document_arrives_as_its_kinds_class(tally):
    assert sent(tally) == tally
    assert type(sent(tally)) is type(tally)


@pytest.mark.parametrize(
    ("tally", "change"),
    [
        (CLASSES, {"kind": "astrology"}),
        (CLASSES, {"kind": ["classification"]}),
        (CLASSES, {"kind": "cephalometry"}),
        (ANGLES, {"kind": "classification"}),
        (ANGLES, {"angleError": -1}),
        (ANGLES, {"patientNames": ["ann"]}),
    ],
)
def test_a_document_that_does_not_fit_its_kind_is_refused(tally, change):
    with pytest.raises(ValidationError):
        sent(tally, **change)


def test_a_tally_of_another_kind_or_other_classes_is_not_pooled():
    classes, landmarks = kind_with("class").scoring, kind_with("landmarks").scoring
    assert classes.accepts(CLASSES, 2) and landmarks.accepts(ANGLES, 2)
    assert not (classes.accepts(ANGLES, 2) or landmarks.accepts(CLASSES, 2) or classes.accepts(CLASSES, 3))
