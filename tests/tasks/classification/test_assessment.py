import numpy as np
import pytest
import torch

from fedwright.tasks.classification.assessment import assess
from fedwright.tasks.classification.calibration import ClassCalibration, Curve
from fedwright.tasks.classification.objective import ClassObjective
from tests.support.results import score
from tests.support.retraining import counted

TWO, THREE = ["normal", "amd"], ["normal", "amd", "dme"]
GOOD = [[19, 1], [2, 18]]


def assessed(classes=TWO, **sites):
    return assess(score({site: counted(e) if isinstance(e, list) else e for site, e in sites.items()}), classes)


def test_a_model_that_works_is_said_to_with_each_sites_patients():
    found = assessed(north=GOOD, noor=[[2, 12], [0, 10]], healthy=[[9, 1], [0, 0]])
    assert found.message == (
        "The model works. On 74 patients in the test, its balanced accuracy is 0.81, clearly above the 0.50 of "
        "guessing. At site noor, it is right for only 2 of 14 patients of the class normal."
    )
    assert found.site_lines["noor"] == "found 10 of 10 patients with amd, missed 0, falsely flagged 12 of 14 without it"
    assert found.site_lines["healthy"] == "no patient with amd, falsely flagged 1 of 10 without it"


def test_the_patients_that_are_found_are_the_diseased_in_any_order_of_the_classes():
    line = assessed(["amd", "normal"], north=GOOD).site_lines["north"]
    assert line == "found 19 of 20 patients with amd, missed 1, falsely flagged 2 of 20 without it"


@pytest.mark.parametrize("found", [0, 1, 15])
def test_a_perfect_ranking_does_not_make_up_for_a_class_that_is_missed(found):
    evaluation = counted([[300, 0], [300 - found, found]], ranked=True)
    assert score({"north": evaluation}).pooled.auc == 1
    result = assessed(north=evaluation)
    assert (result.outcome, result.why) == (
        "fails",
        f"It misses the class amd: it finds {found} of 300 patients with it.",
    )


def test_one_missed_class_of_three_fails_and_one_that_nobody_has_is_named():
    assert "misses the class dme" in assessed(THREE, north=[[30, 0, 0], [0, 30, 0], [9, 0, 0]]).why
    absent = assessed(THREE, north=[[30, 0, 0], [0, 30, 0], [0, 0, 0]])
    assert absent.works and "untested on dme" in absent.message


@pytest.mark.parametrize(
    ("confusion", "outcome"),
    [
        ([[2, 0], [0, 2]], "unproven"),
        ([[3, 0], [0, 3]], "works"),
        ([[7, 5], [5, 7]], "unproven"),
        ([[700, 500], [500, 700]], "works"),
        ([[630, 270], [70, 30]], "unproven"),
        ([[40, 0], [0, 0]], "unknown"),
    ],
)
def test_chance_must_be_beaten_by_more_than_noise(confusion, outcome):
    assert assessed(north=confusion).outcome == outcome


@pytest.mark.parametrize("sizes", [(4, 4), (40, 3), (200, 200), (30, 10, 2), (8, 8, 8, 8)])
def test_guessing_is_seldom_praised_and_seldom_called_inverted(sizes):
    random, names = np.random.default_rng(0), [f"class {index}" for index in range(len(sizes))]
    guesses = [random.multinomial(sizes, random.dirichlet([3] * len(sizes))).tolist() for _ in range(100)]
    found = [assessed(names, north=each) for each in guesses]
    assert sum(each.works for each in found) <= 4 and sum(bool(each.site_faults) for each in found) <= 10


@pytest.mark.parametrize(
    "confusion",
    [
        [[0, 3], [3, 0]],
        [[3, 17], [16, 4]],
        [[0, 20], [0, 0]],
        [[9, 0, 0], [0, 0, 6], [0, 6, 0]],
        [[0, 8, 0], [0, 0, 8], [8, 0, 0]],
    ],
    ids=["six patients", "mostly", "one class", "two of three", "shifted"],
)
def test_swapped_labels_at_one_site_fail_however_good_the_others_are(confusion):
    classes = THREE[: len(confusion)]
    found = assessed(classes, north=(500 * np.eye(len(classes), dtype=int)).tolist(), east=confusion)
    assert (found.outcome, [*found.site_faults], found.pooled_faults) == ("fails", ["east"], [])
    assert found.why.startswith("At site east") and found.why.endswith("check this site's labels.")


@pytest.mark.parametrize("confusion", [[[0, 1], [1, 0]], [[1, 2], [2, 1]], [[9, 11], [11, 9]], [[0, 2], [0, 0]]])
def test_a_site_that_is_unlucky_is_not_inverted(confusion):
    found = assessed(north=[[190, 10], [20, 180]], east=confusion)
    assert found.works and "At site east, it is right for only" in found.message


def test_a_site_that_withholds_its_counts_is_judged_by_its_loss():
    def small(loss):
        return counted([[3, 1], [0, 4]], loss=loss, withheld=[0, 1])

    assert assessed(north=GOOD, east=small(0.9)).works
    assert "At site east, it is worse than guessing: its loss is 3.00" in assessed(north=GOOD, east=small(3)).why
    assert assessed(east=small(0.1)).message == (
        "Whether the model works cannot be told. Every site withheld its counts (data.minCount)."
    )


@pytest.mark.parametrize(("diseased", "swapped"), [(1, False), (0.5, False), (0.05, False), (0.05, True)])
def test_a_withholding_site_is_not_blamed_for_having_more_of_a_rare_disease(diseased, swapped):
    """The model has an AUC of 0.86, and exact probabilities where 5% are diseased."""
    random = np.random.default_rng(0)
    labels = (random.random(200) < diseased).astype(int)
    odds = 1.5 * (random.normal(size=200) + 1.5 * (labels - 0.5)) + np.log(0.05 / 0.95)
    logits = torch.from_numpy(np.stack([0 * odds, odds], 1))
    calibration = ClassCalibration(curves=[Curve()] * 2, shares=[0.95, 0.05], threshold=0.05)
    accumulator = ClassObjective().accumulator(calibration, withheld=[0, 1])
    accumulator.add(logits, {"label": torch.from_numpy(labels ^ swapped)}, np.arange(200))
    east = accumulator.tally()
    assert assessed(north=GOOD, east=east).works != swapped
