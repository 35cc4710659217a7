"""How a member's site shows in its experiment, and when the experiment may run."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.status import ExperimentStatus, SiteStatus
from fedwright.controller.hub.directory import MemberDirectory
from fedwright.controller.hub.remote import has_enough, member_view
from tests.support.membership import SPEC

PARSED = ExperimentSpec.model_validate(SPEC)


def view(hub, experiment, seconds=0, directory=None, **status):
    now = datetime.now(UTC) + timedelta(seconds=seconds)
    return member_view(PARSED.sites[0], experiment, ExperimentStatus(**status), directory or hub.directory, now)


def enough(seen, *, is_running=False, **changes):
    return has_enough(PARSED.model_copy(update=changes), {"east": seen}, is_running=is_running)


@pytest.fixture
def approved(hub, east):
    experiment = hub.ask(status={"approved": False})
    east.decide(experiment)
    east.settle()
    return experiment


def test_only_an_approval_of_this_spec_and_attempt_counts(hub, approved):
    assert view(hub, approved).state == "Approved" and enough(view(hub, approved))
    for seen in (view(hub, approved, attempt=1), view(hub, approved | {"spec": SPEC | {"minSites": 2}})):
        assert seen.state == "AwaitingApproval" and not enough(seen) and enough(seen, min_sites=1)


def test_a_silent_member_starts_nothing_and_ends_nothing(hub, approved):
    seen = view(hub, approved, 70)
    assert seen.problem.reason == "MemberSilent" and not enough(seen) and enough(seen, is_running=True)


def test_a_new_operator_goes_by_status_until_it_hears(hub, approved):
    seen = view(
        hub,
        approved,
        directory=MemberDirectory(hub.api),
        approved=True,
        sites=[SiteStatus(name="east", state="Connected")],
    )
    assert (seen.state, seen.problem) == ("Starting", None) and enough(seen, is_running=True)
    retried = view(hub, approved, directory=MemberDirectory(hub.api), sites=[SiteStatus(name="east", state="Pending")])
    assert not enough(retried)


def test_a_member_that_goes_blocks_a_waiting_experiment_and_fails_in_a_running_one(hub, approved):
    member = hub.directory.member("east-hospital")
    hub.api.merge(member | {"spec": {"namespaces": []}})
    ungranted = view(hub, approved)
    hub.api.delete(member)
    assert view(hub, approved) == ungranted and ungranted.state == "Blocked" and not enough(ungranted)
    removed = view(hub, approved, approved=True).problem
    assert (removed.reason, removed.final) == ("MemberRemoved", True)


@pytest.mark.parametrize(
    ("phase", "reason", "state", "shown"),
    [
        ("Blocked", "Unschedulable", "Blocked", "Unschedulable"),
        ("Failed", "PrivacyBudgetSpent", "Failed", "PrivacyBudgetSpent"),
        ("Denied", "SecureAggregationRequired", "Denied", "SecureAggregationRequired"),
        ("Failed", "WordsOfItsOwn", "Failed", "SiteCrashed"),
    ],
)
def test_only_known_words_of_a_member_reach_status(hub, approved, phase, reason, state, shown):
    member, uid = hub.directory.member("east-hospital"), approved["metadata"]["uid"]
    contact = hub.directory.contact(member)
    report = contact.reports[uid].model_copy(update={"phase": phase, "reason": reason})
    hub.directory.record(member, replace(contact, reports={uid: report}))
    seen = view(hub, approved)
    assert (seen.state, seen.problem.reason, seen.problem.final) == (state, shown, state != "Blocked")
    assert "WordsOfItsOwn" not in seen.problem.message
