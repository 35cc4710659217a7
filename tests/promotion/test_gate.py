import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.api.resources.promotion import Promotion
from fedwright.promotion import gate
from fedwright.promotion.gate import verdict
from fedwright.tasks import KINDS
from tests.support.retraining import counted, draft

KIND = KINDS["classification"]
METRIC_NAMES = [metric.name for metric in KIND.spec.metrics]
CURRENT = draft("current")[0]
RIGHT, SWAPPED, HEALTHY = [[20, 0], [0, 20]], [[0, 20], [20, 0]], [[10, 0], [0, 0]]


def decide(current=None, leakage="none", rule=None, kind=KIND, **sites):
    """Each site has the new model's test, or a pair of it and the current one's. A list is a confusion matrix."""
    pairs = {site: each if isinstance(each, tuple) else (each, None) for site, each in sites.items()}
    pairs = {site: [counted(each) if isinstance(each, list) else each for each in pair] for site, pair in pairs.items()}
    classes = next((new.classes for new, _ in pairs.values() if new), 2)
    tested = {site: gate.Tested(*pair, leakage) for site, pair in pairs.items()}
    return gate.Gate(Promotion(**rule or {}), kind, ["normal", "amd", "dme", "cnv"][:classes]).decide(tested, current)


def promoted(**sites):
    return CURRENT.model_copy(update={"sites": decide(**sites).sites})


def small(loss, confusion=([4, 0], [0, 4])):
    return counted(confusion, loss=loss, withheld=[0, 1])


good = st.tuples(st.integers(0, 4), st.integers(0, 4)).map(lambda n: [[20 - n[0], n[0]], [n[1], 20 - n[1]]])


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.tuples(good, good),
    st.lists(st.sampled_from([*METRIC_NAMES]), min_size=1, max_size=5),
    st.sampled_from([0, 0.02, 0.1]),
    st.sampled_from([None, 0.85, 0.95]),
    st.sampled_from(["none", "leftOut", "all", "unknown"]),
)
def test_a_model_that_works_passes_exactly_if_it_is_shown_to_be_no_worse(pair, metrics, margin, floor, leakage):
    rule = {"metrics": metrics, "margin": margin, "floors": {"auc": floor}}
    decision = decide(CURRENT, leakage, rule, north=pair)
    test, unseen = decision.sites["north"], leakage in ("none", "leftOut")
    fall = max(round(test.current[metric] - test.candidate[metric], 6) for metric in metrics)
    passes = fall <= margin and round(test.candidate["auc"], 6) >= (floor or 0) and unseen
    assert (test.passed, not decision.reasons, decision.works) == (passes, passes, unseen)
    assert all("site north" in reason for reason in decision.reasons)


@pytest.mark.parametrize(
    ("sites", "says"),
    [
        ({"north": counted([[20, 0], [20, 0]], loss=1035)}, "it misses the class amd: it finds 0 of 20"),
        (dict.fromkeys("ab", counted([[20, 0], [15, 0]], ranked=True)), "it finds 0 of 30"),
        ({"north": [[11, 9], [9, 11]]}, "is not shown to beat chance"),
        ({"north": HEALTHY}, "is not shown to beat chance, since every test patient"),
        ({"a": [[90, 0], [0, 90]], "b": SWAPPED}, "AUC for amd is 0.000, where guessing gives 0.5; check this site's"),
        ({"a": RIGHT, "b": small(4)}, "at site b, it is worse than guessing"),
        ({"a": RIGHT, "b": None}, "site b did not test it"),
    ],
    ids=["wrecked", "finds nobody", "guesses", "one class", "swapped", "swapped and withheld", "away"],
)
def test_without_floors_a_model_that_does_not_work_is_held_back_even_if_the_current_one_is_no_better(sites, says):
    for decision in (decide(**sites), decide(CURRENT, **{site: (each, each) for site, each in sites.items()})):
        assert len(decision.reasons) == 1 and says in decision.reasons[0] and not decision.works


def test_a_new_site_whose_swapped_labels_the_new_model_has_learnt_is_named():
    (reason,) = decide(promoted(north=RIGHT), north=(RIGHT, RIGHT), east=(RIGHT, SWAPPED)).reasons
    assert reason.startswith("at site east, the current model is worse than guessing") and "check this site's" in reason
    assert not decide(promoted(north=RIGHT, east=SWAPPED), north=(RIGHT, RIGHT), east=(RIGHT, SWAPPED)).reasons


def test_a_model_that_ranks_well_and_decides_badly_is_worse():
    assert decide(CURRENT, north=(counted([[12, 8], [0, 20]], ranked=True), RIGHT)).reasons == [
        "at site north, balanced accuracy is 0.800 against the current model's 1.000 (margin 0.02)"
    ]


def test_a_site_with_one_class_is_compared_on_that_class():
    decision = decide(CURRENT, north=(RIGHT, RIGHT), south=(HEALTHY, HEALTHY))
    version = CURRENT.model_copy(update={"number": 2, "judged_against": 1, "notes": decision.notes})
    assert not decision.reasons and "At site south, AUC could not be compared" in verdict(version, "registry").message
    rule = {"metrics": ["auc"]}
    assert not decide(CURRENT, rule=rule, north=(RIGHT, RIGHT), south=(HEALTHY, HEALTHY)).reasons
    (reason,) = decide(CURRENT, rule=rule, north=(RIGHT, RIGHT), south=([[7, 3], [0, 0]], HEALTHY)).reasons
    assert reason.startswith("at site south, balanced accuracy is 0.700")


def test_floors_hold_on_the_classes_that_a_site_has():
    rule, whole = {"floors": dict.fromkeys(METRIC_NAMES, 0.8)}, (20 * np.eye(3, dtype=int)).tolist()
    assert not decide(rule=rule, north=RIGHT, south=HEALTHY).reasons
    assert not decide(rule=rule, north=whole, south=[[10, 0, 0], [0, 10, 0], [0, 0, 0]]).reasons
    weak = decide(rule=rule, north=whole, south=[[10, 0, 0], [0, 7, 3], [0, 0, 0]])
    assert weak.reasons == ["at site south, sensitivity is 0.700, below the floor of 0.8"]
    assert weak.sites["south"].candidate["auc"] == pytest.approx(0.925)


@pytest.mark.parametrize("withheld", [[2, 3], [0, 1, 2, 3]])
def test_a_site_that_withholds_counts_is_judged_by_its_loss_also_under_floors(withheld):
    def reasons(*losses):
        south = tuple(counted(10 * np.eye(4, dtype=int), loss=loss, withheld=withheld) for loss in losses)
        north = (counted(10 * np.eye(4, dtype=int)),) * 2
        return decide(CURRENT, rule={"floors": {"auc": 0.9}}, north=north, south=south).reasons

    assert reasons(0.9, 0.3) == ["at site south, the loss is 0.900 against the current model's 0.300 (margin 0.02)"]
    assert reasons(0.3, 0.9) == reasons(0.4, 0.3) == []


def test_a_tiny_sites_high_loss_holds_back_only_until_such_a_model_is_current():
    sites = {"north": (RIGHT, RIGHT), "east": (small(2), small(2))}
    assert decide(promoted(north=RIGHT, east=small(0.2)), **sites).reasons
    decision = decide(promoted(north=RIGHT, east=small(2)), **sites)
    assert not decision.reasons and "at site east, it is worse than guessing" in decision.notes[0]


def test_with_no_counts_at_all_the_loss_must_be_beyond_a_model_that_calls_everyone_healthy():
    share = 2 / 40
    everyone_healthy = small(-share * np.log(share) - (1 - share) * np.log(1 - share), [[38, 0], [2, 0]])
    assert "too many counts are withheld" in decide(north=everyone_healthy).reasons[0]
    for decision in (decide(north=small(0.2)), decide(CURRENT, north=(small(0.5), small(0.5)))):
        assert not decision.reasons and "judged by its loss alone" in decision.notes[0]


def test_the_verdict_names_a_site_that_was_taken_out_of_the_spec():
    decision = decide(promoted(north=RIGHT, south=RIGHT), north=(RIGHT, RIGHT))
    assert decision.notes == ["the spec no longer has site south, so nothing was compared there"]
    assert not decision.reasons
