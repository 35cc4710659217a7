import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.api.promotion import METRIC_NAMES, Promotion
from fedwright.registry.gate import decide, site_test, verdict
from fedwright.results.counts import count
from fedwright.results.lineage import SiteTest
from tests.support.retraining import draft

CURRENT = draft("current")[0]
LABELS = np.arange(40) % 2


def evaluation(logits, labels=LABELS, loss=0.3, **options):
    return count(logits, labels, np.arange(len(labels)), loss=loss, **options)


def right(labels=LABELS, classes=2, **options):
    return evaluation(np.eye(classes)[labels], labels, **options)


def reasons(new, old, current=CURRENT, **rule):
    return decide(Promotion(**rule), {"north": site_test(new, old)}, current).reasons


figure = st.none() | st.integers(0, 100).map(lambda hundredths: hundredths / 100)
figures = st.none() | st.fixed_dictionaries(dict.fromkeys(METRIC_NAMES, figure))
exposure = st.sampled_from(["none", "leftOut", "all", "unknown"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.builds(SiteTest, candidate=figures, current=figures, exposure=exposure),
    st.lists(st.sampled_from([*METRIC_NAMES]), min_size=1, max_size=5),
    st.sampled_from([0, 0.02, 0.5]),
    figure,
)
def test_a_site_passes_exactly_if_it_is_shown_to_be_no_worse(test, metrics, margin, floor):
    good = SiteTest(candidate=dict.fromkeys(METRIC_NAMES, 1.0), current=dict.fromkeys(METRIC_NAMES, 0.5))
    decision = decide(Promotion(metrics=metrics, margin=margin, floors={"auc": floor}), {"a": good, "b": test}, CURRENT)
    new, old = test.candidate or {}, test.current or {}
    falls = [round(old[m] - new[m], 2) for m in metrics if None not in (new.get(m), old.get(m))]
    high = floor is None or (new.get("auc") is not None and new["auc"] >= floor)
    passes = bool(falls) and max(falls) <= margin and high and test.exposure in ("none", "leftOut")
    assert (decision.sites["a"].passed, decision.sites["b"].passed, not decision.reasons) == (True, passes, passes)
    assert all("site b" in reason for reason in decision.reasons)


def test_a_model_that_ranks_well_and_decides_badly_is_worse():
    always_ill = evaluation(np.eye(2)[LABELS] + [0, 2])
    assert reasons(always_ill, right()) == [
        "at site north, balanced accuracy is 0.500 against the current model's 1.000 (margin 0.02)"
    ]


def test_an_undefined_auc_is_noted_and_holds_back_if_nothing_else_is_compared():
    healthy = right(np.zeros(10, int))
    decision = decide(Promotion(), {"north": site_test(healthy, healthy)}, CURRENT)
    version = CURRENT.model_copy(update={"number": 2, "judged_against": 1, "notes": decision.notes})
    assert not decision.reasons and "At site north, AUC could not be compared" in verdict(version, "registry").message
    assert "AUC cannot be compared" in reasons(healthy, healthy, metrics=["auc"])[0]


@pytest.mark.parametrize("withheld", [[2, 3], [0, 1, 2, 3]])
def test_a_site_that_withholds_counts_is_judged_by_its_loss_and_meets_no_floor(withheld):
    old, new = (right(np.arange(40) % 4, 4, loss=loss, withheld=withheld) for loss in (0.3, 0.9))
    assert reasons(new, old) == ["at site north, the loss is 0.900 against the current model's 0.300 (margin 0.02)"]
    assert reasons(old, new) == []
    assert "its floor cannot be checked" in reasons(old, new, floors={"accuracy": 0.5})[0]


def test_the_verdict_names_a_site_that_was_taken_out_of_the_spec():
    test = site_test(right(), right())
    current = CURRENT.model_copy(update={"sites": {"north": test, "south": test}})
    decision = decide(Promotion(), {"north": test}, current)
    assert decision.notes == ["the spec no longer has site south, so nothing was compared there"]
    assert not decision.reasons


def test_floors_hold_for_the_first_model_and_look_at_the_weakest_class():
    labels = np.arange(30) % 3
    blind = evaluation(np.eye(3)[np.where(labels == 2, 0, labels)], labels)
    assert reasons(blind, None, None) == reasons(None, None, None) == []
    assert reasons(blind, None, None, floors={"sensitivity": 0.8}) == [
        "at site north, sensitivity is 0.000, below the floor of 0.8"
    ]
    assert reasons(None, None, None, floors={"auc": 0.5}) == ["site north did not test it"]
