"""What `kubectl apply` refuses of a schedule, and what the operator does with one whose runs never get a node."""

from datetime import UTC, datetime, timedelta

import pytest

from fedwright.controller.runtime.objects import timestamp
from tests.support.cluster import ROOT, CommandError, eventually
from tests.support.cluster_lab import light, parked
from tests.support.cluster_schedule import Schedule, manifest

pytestmark = pytest.mark.e2e

PARKED = parked("north")


def refusal(cluster, *schedules):
    try:
        cluster.apply(*schedules, flags=["--dry-run=server"])
    except CommandError as error:
        return str(error)
    return ""


@pytest.fixture
def make(lab, release):
    yield lambda name, **spec: Schedule(lab, name, PARKED, **spec)
    print(release.log())  # pytest shows it if the test failed
    lab.cluster.kubectl("delete", "fsch", "--all")


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"schedule": "0 0 2 * * *"}, "five fields"),
        ({"schedule": "TZ=UTC 0 2 * * *"}, "the zone goes in timeZone"),
        ({"schedule": "0 24 * * *"}, "the hour must be 0 to 23"),
        ({"schedule": "0 2 * * SUNDAY"}, "the day of the week must be"),
        ({"timeZone": "Europe/Berlinn"}, "no such time zone"),
        ({"timeZone": "+02:00"}, "no such time zone"),
        ({"template": PARKED | {"minSites": 2}}, "larger than the number of sites"),
        ({"template": PARKED | {"study": {"folds": 3}}}, "remove study or promotion"),
        ({"template": PARKED | {"strategy": {"name": "fedbn"}}}, "no one model to promote"),
        ({"template": PARKED | {"suspend": True}}, "the schedule's own spec.suspend"),
        ({"template": PARKED | {"ttlSecondsAfterFinished": 60}}, "successfulJobsHistoryLimit"),
        ({"metadata": {"labels": {"two words": "a"}}}, "a key is not valid"),
        ({"metadata": {"annotations": {"fedwright.io/trigger": "a"}}}, "use other keys"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_schedule_is_refused(lab, changes, says):
    assert says in refusal(lab.cluster, manifest("tried", **{"template": PARKED} | changes))


def test_good_schedules_are_accepted(lab):
    clocks = ["@weekly", "*/15 8-18 ? jan-jun,DEC mon-fri", "0 2 L * *", "30 3 * * SUN#1"]
    schedules = (manifest(f"s{n}", PARKED, schedule=each, timeZone="Etc/GMT+5") for n, each in enumerate(clocks))
    assert refusal(lab.cluster, *schedules) == ""
    lab.cluster.kubectl("apply", "--dry-run=server", "-f", ROOT / "examples/schedule.yaml")


def test_what_cel_cannot_see_shows_in_status_until_it_is_fixed(make):
    schedule = make("february", schedule="0 0 30 2 *")
    assert schedule.status()["reason"] == "InvalidSchedule" and "day-of-month" in schedule.events("InvalidSchedule")[0]
    status, _, said = schedule.command("trigger")
    assert status == 1 and "can start no run: spec.schedule" in said
    schedule.change(schedule="0 0 28 2 *")
    schedule.cluster.kubectl("wait", "--for=condition=Ready", "fsch/february")


def test_after_an_outage_one_run_starts_and_never_again(lab, release, make):
    now = datetime.now(UTC)
    schedule = make("n" * 63, schedule=f"0 {(now.hour + 12) % 24} * * *", metadata={"labels": {"team": "eyes"}})
    three_days_ago = {"status": {"dueAfter": timestamp(now - timedelta(days=3))}}
    lab.cluster.patch("fsch", schedule.name, three_days_ago, "--subresource=status")
    run = schedule.active()
    assert run.get()["metadata"]["labels"] == {"team": "eyes", "fedwright.io/schedule": schedule.name}
    assert schedule.events("Missed")[0].startswith("Missed 2 runs")
    with release.stopped():
        run.delete()
    assert run.name in schedule.events("Deleted")[0]
    settled = schedule.get()
    assert not schedule.runs() and len(schedule.events("Started")) == 1
    lab.cluster.kubectl("label", "fsch", schedule.name, "looked=again")
    touched = schedule.get()
    make("another")  # by the time that this is answered, the label has been seen
    assert schedule.get() == touched and touched["status"] == settled["status"]


def test_a_request_honours_the_concurrency_policy(lab, make):
    schedule = make("asked")
    schedule.annotate("1")
    first = schedule.active()
    status, name, said = schedule.command("trigger")
    assert (status, name) == (0, "") and first.name in said and first.name in schedule.events("Delayed")[0]
    assert [*schedule.runs()] == [first.name]

    schedule.change(concurrencyPolicy="Replace", template={"spec": {"training": {"rounds": 7}}})
    second = schedule.active(besides=first.name)
    assert [*schedule.runs()] == [second.name] and second.get()["spec"]["training"]["rounds"] == 7
    assert first.name in schedule.events("Replaced")[0]

    schedule.change(concurrencyPolicy="Allow")
    schedule.annotate("1")
    schedule.until(lambda: len(schedule.runs()) == 2)
    lab.cluster.kubectl("delete", "fsch", "asked")
    eventually(lambda: not schedule.runs())


def test_a_run_that_status_does_not_know_is_found_and_not_made_again(lab, make):
    """As when the operator is killed between making it and saying so."""
    schedule = make("killed", concurrencyPolicy="Allow")
    schedule.annotate("now")
    run = schedule.active()
    lab.cluster.patch("fsch", "killed", {"status": {"lastTrigger": None, "active": None}}, "--subresource=status")
    assert schedule.active().uid == run.uid and [*schedule.runs()] == [run.name]

    lab.start(run.name.replace("manual-1", "manual-2"), PARKED)
    schedule.annotate("again")
    assert "another experiment has the name" in schedule.events("CreationRefused")[0]


def test_a_run_has_the_access_of_the_schedules_author(lab, make):
    rules = [
        {"apiGroups": ["fedwright.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["use"], "resourceNames": ["s3"]},
    ]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "author"}}
    lab.cluster.apply(role | {"rules": rules})
    lab.cluster.kubectl("create", "rolebinding", "author", "--role=author", "--user=author")
    author = lab.cluster.acting_as("author")
    eventually(lambda: "fedwright.io" in author.kubectl("auth", "can-i", "--list"))

    schedule = make("authored", author=author)
    schedule.annotate("now")
    assert schedule.active().get()["spec"]["storage"] == {"url": "s3://models/default", "secretName": "s3"}
    other = PARKED | {"storage": {"url": "s3://models/amd", "secretName": "payroll"}}
    assert "the Secret payroll" in refusal(author, manifest("authored", other))
    assert "the volume claim" in refusal(author, manifest("new", light({"name": "a", "data": {"claimName": "mail"}})))
    with pytest.raises(CommandError, match="only the operator writes"):
        author.patch("fsch", "authored", {"status": {"storageSecret": "payroll"}}, "--subresource=status")


def test_no_other_experiment_can_pass_for_a_run(lab, make, start):
    schedule = make("genuine")
    schedule.annotate("now")
    run = schedule.active().get()
    owners = {"ownerReferences": run["metadata"]["ownerReferences"]}
    copy = {key: run[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": "copy"} | owners}
    assert "only the operator makes a schedule's runs" in refusal(lab.cluster, copy)
    with pytest.raises(CommandError, match="only the operator makes a schedule's runs"):
        lab.cluster.patch("fexp", start("adopted", PARKED).name, {"metadata": owners})
    lab.cluster.patch("fexp", run["metadata"]["name"], {"spec": {"suspend": True}})
