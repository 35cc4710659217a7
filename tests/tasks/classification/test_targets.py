import itertools
from collections import defaultdict

import numpy as np
import pytest

from fedwright.tasks.classification.targets import ClassTargets
from tests.support.images import OCT

classes_to_withhold = ClassTargets(OCT).to_withhold


@pytest.mark.parametrize(("classes", "least"), [(2, 2), (2, 5), (3, 3), (4, 2), (4, 3)])
def test_no_small_count_can_be_worked_out_from_what_is_sent(classes, least):
    """Of all sites that look alike to a hub that knows the rule and the splits' sizes, no two need agree on one."""
    alike, most = defaultdict(list), 2 * least + 1
    for row in itertools.product(range(most + least), repeat=classes):
        withheld = classes_to_withhold(np.array([[most] * classes, row]), least)
        sent = tuple(None if index in withheld else count for index, count in enumerate(row))
        assert all(count is None or count >= least for count in sent)
        alike[sent, sum(row)].append(row)
    for rows in alike.values():
        for row, index in itertools.product(rows, range(classes)):
            if 0 < row[index] < least and max(row) <= most:
                assert any(other[index] != row[index] for other in rows), row


@pytest.mark.parametrize(
    ("patients", "withheld"),
    [
        ([[20, 20], [5, 5]], []),
        ([[20, 20], [9, 4]], [0, 1]),
        ([[20, 20], [9, 0]], [0, 1]),
        ([[20, 0], [9, 0]], [0, 1]),
        ([[20, 20, 0], [9, 9, 0]], []),
        ([[20, 20, 20], [9, 9, 1]], [0, 1, 2]),
        ([[20, 20, 20, 20], [9, 1, 9, 9]], [1, 3]),
        ([[20, 20, 20, 20, 0], [9, 1, 9, 9, 0]], [1, 3, 4]),
    ],
)
def test_which_classes_are_withheld(patients, withheld):
    assert classes_to_withhold(np.array(patients), 5) == withheld
