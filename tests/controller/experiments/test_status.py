from datetime import UTC, datetime, timedelta

import pytest

from fedwright.api.messages.progress import Failure, Figure, Progress
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.model_summary import ModelSummary, SiteSummary
from fedwright.api.resources.request import Ground
from fedwright.api.resources.status import ExperimentStatus, Reason
from fedwright.common.errors import Problem, SiteCode
from fedwright.controller.experiments.quorum import dropped
from fedwright.controller.experiments.status import Observation, announce, at_rest, next_status, pin, with_progress
from fedwright.controller.runtime.config import Config
from fedwright.controller.runtime.objects import Owner
from fedwright.controller.workloads.observe import SiteView, server_problem, site_view
from tests.support.cluster import ROOT
from tests.support.cluster_specs import BASE, changed

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SPEC = ExperimentSpec.model_validate(BASE)
STARTING = [SiteView("north", "Starting"), SiteView("south", "Starting")]
TRAINING = Progress(
    phase="Training", round=2, rounds=5, connected=["north", "south"], best=Figure(metric="auc", value=0.9, round=1)
)


def pod(state, age=60, **status):
    metadata = {"name": "pod", "creationTimestamp": (NOW - timedelta(seconds=age)).isoformat()}
    containers = [{"name": "sidecar", "state": {"running": {}}}, {"name": "fedwright", "state": state}]
    return {
        "metadata": metadata | {"ownerReferences": [{"uid": "job"}]},
        "status": {"phase": "Running", "containerStatuses": containers} | status,
    }


def ended(code, **details):
    return {"terminated": {"exitCode": code, **details}}


def view(*pods, job_condition=None, events=()):
    conditions = [{"type": job_condition, "status": "True"}] if job_condition else []
    metadata = {"uid": "job", "creationTimestamp": "2029-01-01T00:00:00Z"}
    job = {"metadata": metadata, "status": {"conditions": conditions}}
    return site_view(SPEC.sites[0], "uid", job, [*pods], lambda _: [*events], NOW)


def after(old, progress, sites=STARTING, now=NOW, spec=SPEC):
    return next_status(old, with_progress(Observation(sites=sites), progress, spec, "uid"), 1, now)


def holding(status):
    return [condition.type for condition in status.conditions if condition.status == "True"]


@pytest.mark.parametrize("outcome", ["Works", "Fails"])
def test_status_says_whether_the_stored_model_works(outcome):
    model = ModelSummary(outcome=outcome, message="Why.", sites=[SiteSummary(name="north", message="found 3 of 4")])
    old = after(ExperimentStatus(results="s3://models/a"), TRAINING)
    new = after(old, TRAINING.model_copy(update={"phase": "Succeeded", "model": model}))
    assert new.model == model
    assert next(each.message for each in new.conditions if each.type == "Succeeded").startswith("Why. The results")
    warnings = [(event.reason, event.message) for event in announce(old, new) if event.is_warning]
    assert warnings == ([] if outcome == "Works" else [("ModelFails", "Why.")])


def test_bad_input_is_final_before_the_job_notices():
    seen = view(pod(ended(2, message="EmptyClass")))
    assert (seen.state, seen.problem.reason, seen.problem.final) == ("Failed", "EmptyClass", True)
    assert "experiments/uid/error.txt on the claim fedwright-state-north" in seen.problem.message


def test_only_a_known_code_leaves_the_container():
    seen = view(pod(ended(2, message="cannot read patient-4711.png")))
    assert seen.problem.reason == "SiteCrashed" and "4711" not in seen.problem.message


def test_a_crash_is_final_only_without_retries():
    killed = pod(ended(137, reason="OOMKilled"), age=90, phase="Failed")
    for seen, expected in [
        (view(killed), ("Restarting", False)),
        (view(pod({"running": {}}), killed), ("Starting", False)),
        (view(killed, job_condition="Failed"), ("Failed", True)),
    ]:
        assert (seen.state, seen.problem.final, seen.problem.reason) == (*expected, "OOMKilled")


def test_an_eviction_is_no_problem():
    evicted = pod(ended(143), phase="Failed", conditions=[{"type": "DisruptionTarget", "status": "True"}])
    assert view(evicted) == SiteView("north", "Restarting")


def test_a_volume_gets_time_and_a_later_event_clears_its_failure():
    failed = {"type": "Warning", "reason": "FailedAttachVolume", "message": "Multi-Attach error"}
    creating = {"waiting": {"reason": "ContainerCreating"}}
    assert view(pod(creating, age=1), events=[failed]).problem is None
    assert view(pod(creating), events=[failed]).problem.reason == "MountFailed"
    assert view(pod(creating), events=[failed, {"type": "Normal", "reason": "Pulling"}]).problem is None


def test_a_repeated_refusal_reads_the_same():
    def refused(name):
        return view(events=[{"reason": "FailedCreate", "message": f'pods "{name}" is forbidden: exceeded quota'}])

    assert refused("a-x1") == refused("a-y2") and "exceeded quota" in refused("a-x1").problem.message


@pytest.mark.parametrize(
    ("last", "reason"), [(ended(1), "ServerCrashed"), (ended(137, reason="OOMKilled"), "OOMKilled")]
)
def test_a_crashing_server_is_reported_and_not_given_up(last, reason):
    crashing = pod({"waiting": {"reason": "CrashLoopBackOff"}})
    crashing["status"]["containerStatuses"][1]["lastState"] = last
    problem = server_problem(None, [crashing], lambda _: [], NOW)
    assert (problem.reason, problem.final) == (reason, False)


def test_the_same_facts_later_change_nothing():
    status = after(ExperimentStatus(), TRAINING)
    assert status.columns.model_dump(exclude_none=True) == {"round": "2/5", "sites": "2/2", "best": "auc 0.900"}
    assert holding(status) == ["Running"]
    stored = ExperimentStatus.model_validate(status.model_dump(mode="json", exclude_none=True))
    assert after(stored, TRAINING, now=NOW + timedelta(hours=1)) == stored
    assert [*announce(stored, status)] == []


@pytest.mark.parametrize("progress", [None, Progress()])
def test_a_restarting_server_loses_no_progress(progress):
    status = after(after(ExperimentStatus(), TRAINING), progress)
    assert (status.round, status.best.value, holding(status)) == (2, 0.9, [])


def test_a_stored_result_outranks_a_failed_pod():
    sites = [SiteView("north", "Failed", problem=Problem("SiteCrashed", "late", final=True)), STARTING[1]]
    status = after(ExperimentStatus(), Progress(phase="Succeeded"), sites)
    assert (holding(status), status.reason, status.columns.sites) == (["Succeeded"], None, "2/2")


def test_a_failure_names_its_site_and_stops_the_others():
    old = after(ExperimentStatus(), TRAINING)
    status = after(old, Progress(phase="Failed", failure=Failure(reason="OutOfMemory", message="", site="south")))
    assert [site.state for site in status.sites] == ["Stopped", "Failed"] and holding(status) == ["Failed"]
    assert status.message.startswith("Site south: ") and status.completion_time
    assert [(event.reason, event.is_warning) for event in announce(old, status)] == [("OutOfMemory", True)]


@pytest.mark.parametrize(
    "reason", ["SiteAbsent", "DataChanged", "StateLost", "StateUnwritable", "StorageFull", "ScratchFull", "Diverged"]
)
def test_a_servers_failure_keeps_its_reason_and_says_how_to_retry(reason):
    failed = Progress(phase="Failed", failure=Failure(reason=reason, message="why", site="south"))
    status = after(after(ExperimentStatus(), TRAINING), failed)
    assert (status.phase, status.reason, status.sites[1].reason, status.round) == ("Failed", reason, reason, 2)
    assert ("spec.suspend" in status.message) == (reason != "Diverged")
    retried = next_status(status, at_rest(["north", "south"], suspend=False), 2, NOW)
    assert (retried.phase, retried.reason, retried.completion_time, holding(retried)) == ("Pending", None, None, [])


def test_suspended_holds_once_no_pod_is_left():
    training = after(ExperimentStatus(), TRAINING.model_copy(update={"seconds_left": 60}))
    for is_stopping, holds in [(True, []), (False, ["Suspended"])]:
        status = next_status(training, at_rest(["north"], suspend=True, is_stopping=is_stopping), 2, NOW)
        assert (status.phase, status.round, status.columns.left, holding(status)) == ("Suspended", 2, None, holds)


def test_a_failed_site_is_dropped_only_while_the_quorum_holds():
    quorum = ExperimentSpec.model_validate(changed({"minSites": 1}))
    north, south = (SiteView(n, "Failed", problem=Problem("OOMKilled", n, final=True)) for n in ("north", "south"))
    assert after(ExperimentStatus(), TRAINING, [STARTING[0], south]).phase == "Failed"
    status = after(ExperimentStatus(), TRAINING, [STARTING[0], south], spec=quorum)
    assert (status.phase, status.sites[1].state, status.sites[1].reason) == ("Training", "Dropped", "OOMKilled")
    remembered = dropped(status)["south"]
    assert after(status, TRAINING, [STARTING[0], remembered], spec=quorum) == status
    assert (
        after(status, Progress(phase="Succeeded"), [STARTING[0], remembered], spec=quorum).sites[1] == status.sites[1]
    )
    last = after(status, TRAINING, [north, remembered], spec=quorum)
    assert (last.phase, [site.state for site in last.sites]) == ("Failed", ["Failed", "Dropped"])


@pytest.mark.parametrize(("seconds", "shown"), [(45, "45s"), (600, "10m"), (3590, "1h00m"), (90_300, "25h05m")])
def test_a_study_shows_its_run_and_the_time_left(seconds, shown):
    study = {"run": 3, "runs": 6, "title": "vit, fedavg", "seconds_left": seconds, "warnings": ["late"]}
    status = after(ExperimentStatus(), TRAINING.model_copy(update=study))
    columns = status.columns
    assert (columns.run, columns.left, columns.warnings, status.title) == ("3/6", shown, "1", "vit, fedavg")
    restarted = after(status, Progress())
    assert (restarted.columns.run, restarted.warnings) == ("3/6", ["late"])


def test_a_starting_servers_warning_comes_and_goes():
    warned = after(ExperimentStatus(), Progress(warnings=["no store"]))
    assert (warned.warnings, after(warned, Progress()).warnings) == (["no store"], [])


def test_an_upgrade_changes_neither_the_storage_nor_a_started_image():
    def config(version):
        storage = {"url": f"s3://bucket{version}/", "secretName": f"keys{version}"}
        return Config(namespace="fw", authority_secret="ca", runtime={"image": f"image:{version}"}, storage=storage)

    owner, spec = Owner("v1", "Kind", "lab", "amd", "uid"), ExperimentSpec.model_validate(changed({"storage": None}))
    first = pin(ExperimentStatus(), owner, spec, config(1))
    assert (first.results, first.storage_secret, first.image) == ("s3://bucket1/amd-uid", "keys1", "image:1")
    assert pin(first, owner, spec, config(2)) == first.model_copy(update={"image": "image:2"})
    started = after(first, TRAINING)
    assert pin(started, owner, spec, config(2)) == started


def test_the_manual_explains_the_operators_reasons():
    page = "".join((ROOT / "docs" / name).read_text() for name in ("cluster.md", "hub.md"))
    assert [reason for reason in (*Reason, SiteCode.GPU_MISSING) if f"`{reason}`" not in page] == []


def test_the_hubs_guide_explains_why_a_hospital_refuses():
    page = (ROOT / "docs/hub.md").read_text()
    assert [ground for ground in Ground if f"`{ground}`" not in page] == []


def test_under_a_quorum_a_site_with_bad_data_is_dropped_though_it_stays_connected():
    progress = TRAINING.model_copy(update={"failed": {"south": "UnknownLabel"}})
    status = after(ExperimentStatus(), progress, spec=SPEC.model_copy(update={"min_sites": 1}))
    assert status.phase == "Training" and [site.state for site in status.sites] == ["Connected", "Dropped"]
    assert dropped(status)["south"].problem.reason == "UnknownLabel"


def test_approval_is_asked_for_again_after_a_rest():
    def step(old, seen):
        return next_status(old, seen, 1, NOW)

    waiting = step(ExperimentStatus(), Observation(sites=STARTING, phase="AwaitingApproval", approved=False))
    started = step(waiting, Observation(sites=STARTING, approved=True))
    suspended = step(started, at_rest(["north", "south"], suspend=True))
    assert [(each.phase, each.approved) for each in (waiting, started, suspended)] == [
        ("AwaitingApproval", False),
        ("Pending", True),
        ("Suspended", False),
    ]
