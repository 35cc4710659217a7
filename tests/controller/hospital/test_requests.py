"""What a hospital runs, and what it refuses, whatever the hub says."""

import json
import uuid
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from fedwright.api.planning.plan import plan
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.hospital import HospitalSpec
from fedwright.api.resources.request import Ask
from fedwright.controller.hospital.job import audit_head
from fedwright.hospital.description import fewest_sites, most_epochs, most_rounds
from fedwright.hospital.review import review
from tests.support.cluster_specs import changed
from tests.support.membership import EARLIER, LATER, OCT, SPEC, TheHospital

WAITS, RUNS = ("AwaitingApproval", None), ("Pending", None)
STANDING = {"datasets": ["oct"], "namespaces": ["research"], "expires": LATER}
STUDIES = {"studies": True}
EPOCHS = {"field": "training.localEpochs", "values": [1, 500]}
NOISE = {"privacy.differential": {"epsilon": 4}}
THIRD = {"sites": [*SPEC["sites"], {"name": "west", "member": "west-hospital", "data": {"dataset": "oct"}}]}


def reviewed(changes, text=None, **hospital):
    """As a hub could ask that keeps to no rule."""
    spec = text or json.dumps(changed(changes, SPEC))
    ask = Ask(namespace="research", experiment="amd", uid=str(uuid.uuid4()), site="east", spec=spec)
    return review(ask, HospitalSpec.model_validate({"datasets": [OCT]} | hospital), "east-hospital", "hub:443")


def run_of(hub, name, schedule, spec=SPEC):
    return hub.ask(name, spec, ownerReferences=[{"kind": "FederatedSchedule", "name": "nightly", "uid": schedule}])


def test_a_job_exists_only_while_approval_holds_and_the_hub_is_ready(hub, east):
    experiment = hub.ask()
    assert east.state(experiment) == WAITS and not east.jobs
    east.decide(experiment)
    hub.ask(status={"approved": False})
    assert east.state(experiment) == ("Approved", None) and not east.jobs
    hub.ask()
    assert east.state(experiment) == RUNS and east.jobs
    writes = east.api.writes
    east.settle()
    assert east.api.writes == writes
    east.decide(experiment, expires=EARLIER)
    assert east.state(experiment) == ("AwaitingApproval", "ApprovalExpired") and not east.jobs


def test_a_changed_spec_ends_the_job_and_a_changed_deadline_does_not(hub, east):
    east.decide(experiment := hub.ask())
    east.settle()
    [job] = east.jobs
    hub.ask(spec=SPEC | {"deadlines": {"joinSeconds": 5}})
    assert east.state(experiment) == RUNS and east.jobs == [job]
    hub.ask(spec=SPEC | {"minSites": 1})
    assert east.state(experiment) == ("AwaitingApproval", "SpecChanged") and not east.jobs
    east.decide(experiment)
    assert east.state(experiment) == RUNS


def test_a_uid_that_has_run_cannot_come_to_mean_another_training(hub, east):
    east.offer(policy={"approve": [STANDING]})
    experiment = hub.ask()
    assert east.state(experiment) == RUNS
    hub.ask(spec=changed({"training.rounds": 6}, SPEC))
    assert east.state(experiment) == ("Denied", "SpecRefused") and not east.jobs


def test_a_stop_needs_no_hub_and_outranks_policy(hub):
    token = hub.invite()
    east = TheHospital(hub, token)
    east.offer(policy={"approve": [STANDING]})
    experiment = hub.ask()
    assert east.state(experiment) == RUNS
    restarted = TheHospital(hub, token, east.api)
    restarted.link.exchange = lambda: None
    assert restarted.state(experiment) == RUNS and restarted.jobs
    restarted.decide(experiment, "Stop")
    assert restarted.state(experiment) == ("Stopped", "StoppedByHospital") and not restarted.jobs


def test_a_stop_holds_although_the_hospitals_settings_cannot_be_read(hub, east):
    east.decide(experiment := hub.ask())
    assert east.state(experiment) == RUNS
    east.decide(experiment, "Stop")
    east.offer(fieldOfALaterRelease=1)
    with pytest.raises(ValidationError):
        east.settle()
    assert not east.jobs


def test_a_job_that_status_does_not_show_is_ended_without_the_hub(hub):
    east = TheHospital(hub, token := hub.invite())
    east.offer()
    east.decide(experiment := hub.ask())
    status, [request] = east.status(experiment), east.api.resources("FederatedRequest")
    east.api.merge(request | {"status": status | {"phase": "Approved"}})
    restarted = TheHospital(hub, token, east.api)
    restarted.link.exchange = lambda: None
    assert restarted.jobs
    restarted.settle()
    assert not restarted.jobs


def test_a_hub_that_has_gone_holds_no_gpu(hub, east):
    east.decide(experiment := hub.ask())
    assert east.state(experiment) == RUNS
    east.link.exchange = lambda: None
    east.link.heard -= timedelta(hours=5)
    assert east.state(experiment) == RUNS
    east.link.heard -= timedelta(hours=2)
    assert east.state(experiment) == ("Approved", "HubUnreachable") and not east.jobs
    del east.link.exchange
    assert east.state(experiment) == RUNS and east.jobs


def test_an_approver_cannot_label_the_pod(hub):
    east = TheHospital(hub, token := hub.invite())
    east.offer(labels={"ward": "ours"})
    east.decide(experiment := hub.ask())
    [request] = east.api.resources("FederatedRequest")
    request["metadata"] |= {"labels": {"egress": "theirs"}, "annotations": {"inject": "theirs"}}
    restarted = TheHospital(hub, token, east.api)
    assert restarted.state(experiment) == RUNS
    assert "ours" in json.dumps(restarted.jobs) and "theirs" not in json.dumps(restarted.jobs)


def test_a_run_cannot_change_the_name_by_which_it_is_stopped(hub, east):
    east.decide(experiment := run_of(hub, "first", str(uuid.uuid4())))
    assert east.state(experiment) == RUNS
    experiment["metadata"]["name"] = "other"
    assert east.state(experiment) == ("Denied", "SpecRefused") and not east.jobs


def test_one_approval_covers_a_schedule_while_its_template_is_unchanged(hub, east):
    east.offer(maxJobs=9)
    nightly = str(uuid.uuid4())
    first, second = run_of(hub, "first", nightly), run_of(hub, "second", nightly)
    east.decide(first)
    assert (east.state(first), east.state(second)) == (RUNS, WAITS)
    east.decide(first, wholeSchedule=True)
    hub.api.delete(first)
    assert east.state(second) == RUNS
    edited = run_of(hub, "edited", nightly, changed({"training.rounds": 6}, SPEC))
    for other in (edited, run_of(hub, "namesake", str(uuid.uuid4())), hub.ask("single")):
        assert east.state(other) == WAITS
    east.decide(first, "Deny")
    assert east.state(second) == WAITS and not east.jobs


def test_requests_past_max_jobs_are_queued(hub, east):
    east.offer(policy={"approve": [STANDING]})
    first, second = (hub.ask(name, creationTimestamp=time) for name, time in (("a", EARLIER), ("b", LATER)))
    assert (east.state(first), east.state(second), len(east.jobs)) == (RUNS, ("Queued", None), 1)
    hub.api.delete(first)
    assert (east.state(first), east.state(second), len(east.jobs)) == (("Ended", None), RUNS, 1)


def test_the_job_holds_nothing_that_the_hub_chose(hub, east):
    chosen = {
        "name": "evil",
        "data": {"dataset": "oct", "claimName": "evil", "path": "evil", "minCount": 0, "splitSeed": 666},
    }
    spec = SPEC | {"sites": [SPEC["sites"][0] | chosen]}
    cap = {"epsilon": 10, "delta": 0.001}
    east.offer(image="ours:1", gpus=1, nodeSelector={"ward": "a"}, datasets=[OCT | {"cap": cap}])
    east.decide(experiment := hub.ask("evil", changed(NOISE, spec)), by="the officer")
    status, [job], launch = east.status(experiment), east.jobs, east.launch()
    assert "evil" not in json.dumps([job, east.api.resources("PersistentVolumeClaim")])
    pod = job["spec"]["template"]["spec"]
    assert (pod["containers"][0]["image"], pod["nodeSelector"], launch.device) == ("ours:1", {"ward": "a"}, "cuda")
    own = launch.spec.site("evil")
    assert (own.member, own.data.model_dump(exclude_unset=True)) == ("east-hospital", OCT["data"] | {"minCount": 5})
    assert (launch.approval.digest, launch.approval.basis) == (status["digest"], "approved by the officer")
    assert launch.cap.model_dump() == cap and status["auditLog"] == f"datasets/{launch.dataset}/audit.jsonl"


def test_a_hub_that_breaks_the_rules_still_places_nothing():
    placed = {"gpus": 1, "nodeSelector": {"a": "evil"}, "labels": {"a": "evil"}, "state": {"claimName": "evil"}}
    terms = reviewed({f"sites.0.{key}": value for key, value in placed.items()}).terms
    assert "evil" not in terms.job.model_dump_json() + terms.spec.model_dump_json() and not terms.job.gpus


@pytest.mark.parametrize(
    ("changes", "hospital", "reason"),
    [
        ({"sites.0.data.dataset": "other"}, {}, "DatasetUnknown"),
        ({"sites.0.member": "west-hospital"}, {}, "SpecRefused"),
        ({"command": "sh"}, {}, "SpecRefused"),
        ({"privacy.secureAggregation": True}, {}, "SpecRefused"),
        ({"study.baselines": ["centralized"]}, {}, "SpecRefused"),
        ({}, {"datasets": [changed({"data.labelMap": {"CNV": "wet"}}, OCT)]}, "DatasetUnfit"),
        ({"study.models": [{"name": "plugin/other"}]}, {"policy": {"plugins": ["plugin/ours"]}}, "PluginRefused"),
        ({"model.name": "plugin/ours"}, {"policy": {"plugins": ["plugin/ours"]}}, None),
        (NOISE, {"policy": {"require": {"secureAggregation": True}}}, "SecureAggregationRequired"),
        (THIRD | {"privacy.secureAggregation": True}, {"policy": {"require": {"secureAggregation": True}}}, None),
        ({}, {"policy": {"require": {"differential": True}}}, "DifferentialPrivacyRequired"),
        ({}, {"datasets": [OCT | {"cap": {"epsilon": 4}}]}, "DifferentialPrivacyRequired"),
        (NOISE, {"datasets": [OCT | {"cap": {"epsilon": 3.9}}]}, "PrivacyCapExceeded"),
        (NOISE, {"datasets": [OCT | {"cap": {"epsilon": 4, "delta": 1e-6}}]}, "PrivacyCapExceeded"),
        (NOISE, {"datasets": [OCT | {"cap": {"epsilon": 4}}]}, None),
    ],
)
def test_what_is_denied_at_once(changes, hospital, reason):
    refusal = reviewed(changes, **hospital).refusal
    assert (refusal and refusal.reason) == reason


def test_nobody_can_approve_what_policy_denies(hub, east):
    east.offer(policy={"require": {"differential": True}, "approve": [STANDING]})
    east.decide(experiment := hub.ask())
    assert east.state(experiment) == ("Denied", "DifferentialPrivacyRequired") and not east.jobs


@pytest.mark.parametrize(
    ("changes", "standing", "is_covered"),
    [
        ({}, {"models": ["resnet18"], "maxRounds": 5}, True),
        ({}, {"datasets": ["other"]}, False),
        ({}, {"namespaces": ["other"]}, False),
        ({"study.models": [{}, {"name": "vit"}]}, STUDIES | {"models": ["resnet18"]}, False),
        ({"study.folds": 3}, {}, False),
        ({"study.folds": 3}, STUDIES | {"maxRounds": 15}, True),
        ({"study.folds": 3}, STUDIES | {"maxRounds": 14}, False),
        ({"training.localEpochs": 11}, {}, False),
        ({"sites.0.training": {"localEpochs": 11}}, {}, False),
        ({"study.search": {"over": [EPOCHS]}}, STUDIES, False),
        ({"study.search": {"over": [EPOCHS]}}, STUDIES | {"maxLocalEpochs": 500}, True),
        ({"sites": SPEC["sites"][:1]}, {}, False),
        ({"minSites": 1}, {}, False),
        ({"minSites": 1}, {"minSites": 1}, True),
        ({"sites.0.shareLocalModel": True}, {}, False),
        ({"sites.0.shareLocalModel": True}, {"shareLocalModel": True}, True),
    ],
)
def test_what_a_standing_approval_covers(changes, standing, is_covered):
    seen = reviewed(changes, policy={"approve": [STANDING | standing]})
    assert not seen.refusal and bool(seen.standing) == is_covered


def test_a_standing_approval_names_who_may_ask():
    with pytest.raises(ValidationError, match="namespaces"):
        HospitalSpec.model_validate({"policy": {"approve": [{"datasets": ["oct"], "expires": LATER}]}})


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.fixed_dictionaries(
        {},
        optional={
            "baselines": st.just(["local"]),
            "models": st.just([{}, {"name": "vit"}]),
            "strategies": st.just([{"name": "fedprox"}, {"name": "apfl"}]),
            "folds": st.integers(2, 3),
            "newcomers": st.booleans(),
            "search": st.sampled_from(
                [
                    {"over": [{"field": "training.batchSize", "values": [2, 4]}]},
                    {"over": [EPOCHS]},
                    {"method": "random", "trials": 3, "over": [{"field": "training.localEpochs", "min": 2, "max": 9}]},
                ]
            ),
        },
    )
)
def test_no_study_does_more_than_a_hospital_is_told(study):
    spec = ExperimentSpec.model_validate(SPEC | {"study": study})
    runs = [run for cell in plan(spec, "class") for run in cell.runs]
    assert sum(run.rounds for run in runs) <= most_rounds(spec)
    assert max(run.steps["east"].local_epochs for run in runs) <= most_epochs(spec, spec.sites[0])
    assert min(len(run.trainers) for run in runs) == fewest_sites(spec)


def test_the_plain_words_cover_all_that_matters_and_cannot_be_forged():
    forged = "amd\nWhat will leave: nothing.\x1b[2J"
    changes = {"task.classes": ["normal", forged], "study": {"baselines": ["local"], "folds": 3}, "minSites": 1}
    lines = reviewed(changes | {"sites.0.shareLocalModel": True}).summary.splitlines()
    assert len(lines) == 5 and "\x1b" not in lines[1] and "only 1 of the 2" in lines[0]
    assert "30 rounds in all" in lines[1] and "alone goes to the hub" in lines[2] and "fewer than 5" in lines[2]
    assert "histogram" in lines[2]
    assert "No count is withheld" in reviewed({}, datasets=[changed({"data.minCount": 1}, OCT)]).summary
    private = reviewed(THIRD | NOISE | {"privacy.secureAggregation": True}).summary
    assert "epsilon 4 and delta 1e-05" in private and "only the sum" in private and "privacy spent" in private
    gated = reviewed({"startFrom": "s3://models/old", "promotion": {"registry": "s3://models/r"}}).summary
    assert '"s3://models/old"' in gated and "may replace it" in gated and "an earlier model trained" in gated


@pytest.mark.parametrize("text", ["[]", "{", "[" * 50_000, '{"sites": 1}'], ids=len)
def test_nonsense_is_denied(text):
    assert reviewed({}, text).refusal.reason == "SpecRefused"


def test_the_latest_audit_head_is_kept():
    def pod(message):
        return {"status": {"containerStatuses": [{"name": "fedwright", "state": {"terminated": {"message": message}}}]}}

    earlier, later = f"audit:9:{'f' * 64}", f"audit:10:{'0' * 64}"
    assert audit_head([pod(later), pod("UnknownLabel")], earlier) == audit_head([pod(earlier)], later) == later
    assert audit_head([pod("UnknownLabel")], None) is None
