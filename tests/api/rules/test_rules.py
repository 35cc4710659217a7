import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.api.planning.plan import plan
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.rules.experiment import RULES, violations
from tests.support.cluster_specs import changed, drawn
from tests.support.rule_tables import BAD, GOOD


def spec(changes):
    return ExperimentSpec.model_validate(changed(changes))


@pytest.mark.parametrize("case", BAD, ids=str)
def test_a_bad_spec_names_its_field_and_the_fix(case):
    [violation] = violations(spec(case.changes), cluster=True)
    assert violation.startswith(f"spec.{case.path}: ") and case.says in violation
    local = violations(spec(case.changes), cluster=False)
    assert violation not in local if case.cluster_only else local == [violation]


@pytest.mark.parametrize("cluster", [True, False])
@pytest.mark.parametrize("changes", GOOD)
def test_a_good_spec_passes(changes, cluster):
    assert violations(spec(changes), cluster=cluster) == []


def test_a_local_run_needs_a_path_and_a_cluster_does_not():
    claim_only = spec({"sites.0.data.path": None})
    assert violations(claim_only, cluster=True) == []
    [violation] = violations(claim_only, cluster=False)
    assert violation.startswith("spec.sites[0].data: ") and "set path" in violation


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from(
        ["localEpochs", "batchSize", *(f"optimizer.{f}" for f in ("learningRate", "weightDecay", "beta1"))]
    ),
    st.lists(
        st.sampled_from([-1, 0, 1e-9, 0.9998, 0.9999, 0.99999, 1, 1.5, 2, 10, 1000, 4097]), min_size=2, max_size=2
    ),
    st.booleans(),
)
def test_a_search_that_passes_can_be_planned(field, numbers, listed):
    ends = {"values": numbers} if listed else {"min": min(numbers), "max": max(numbers)}
    searching = spec(drawn({"field": f"training.{field}"} | ends))
    assert violations(searching, cluster=True) or plan(searching, "class")


def test_the_table_breaks_every_rule():
    """Rules that one function makes for each catalog entry count as one."""
    specs = [spec(case.changes) for case in BAD]
    broken = {rule.holds.__code__ for rule in RULES if any([*rule.broken(each)] for each in specs)}
    assert [rule.message for rule in RULES if rule.holds.__code__ not in broken and rule.where != "local"] == []
