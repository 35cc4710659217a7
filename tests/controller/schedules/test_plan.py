import random
from datetime import datetime, timedelta

import pytest

from fedwright.controller.runtime.objects import timestamp
from fedwright.controller.schedules.template import DUE
from tests.support.clocks import CHANGES, DAY, draw_cron, oracle
from tests.support.schedules import MONDAY, World


def due(world):
    return [datetime.fromisoformat(run["metadata"]["annotations"][DUE]) for run in world.made]


def names(runs):
    return [run["metadata"]["name"] for run in runs]


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_through_outages_kills_and_deletions_the_latest_due_run_starts_once(zone, change):
    draw = random.Random(f"{zone}{change}")
    for deadline in (None, 900):
        cron = draw_cron(draw, zone, change)
        times = oracle(cron, zone, change - DAY, change + DAY)
        late = {"startingDeadlineSeconds": deadline} if deadline else {}
        world = World(change - timedelta(hours=5), schedule=cron.text, timeZone=zone, concurrencyPolicy="Allow", **late)
        expected, last = [], world.now
        while world.now < change + timedelta(hours=5):
            is_recorded = world.step(seconds=draw.uniform(0, draw.choice([600, 600, 9000])), killed=draw.random() < 0.3)
            passed = [time for time in times if last < time <= world.now]
            expected += [time for time in passed[-1:] if not deadline or (world.now - time).total_seconds() <= deadline]
            last = world.now
            assert due(world) == expected, cron.text
            if is_recorded:
                world.runs.clear()
        world.step()
        assert len({*names(world.made)}) == len(world.made) == len(world.said("Started"))


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_an_operator_that_wakes_when_it_asks_to_starts_every_run_on_time(zone, change):
    cron = draw_cron(random.Random(f"{change}{zone}"), zone, change)
    start, end = change - timedelta(hours=4), change + timedelta(hours=4)
    world = World(start, schedule=cron.text, timeZone=zone)
    while (wake := min(world.step().wake)) <= end:
        world.finish()
        world.now = wake
    assert due(world) == [time for time in oracle(cron, zone, change - DAY, change + DAY) if start < time <= end]
    assert [run["metadata"]["creationTimestamp"] for run in world.made] == [*map(timestamp, due(world))]
    assert not world.said("Missed")


@pytest.mark.parametrize("policy", ["Forbid", "Replace"])
@pytest.mark.parametrize("seed", range(4))
def test_runs_never_overlap_and_no_request_is_lost(policy, seed):
    draw, world = random.Random(seed), World(concurrencyPolicy=policy)
    for number in range(60):
        if draw.random() < 0.3:
            world.trigger(str(number))
        if draw.random() < 0.4:
            world.finish(draw.choice(["Promoted", "HeldBack", "Skipped", "Failed"]))
        world.step(minutes=draw.choice([0, 5, 45, 200]), killed=draw.random() < 0.3)
        assert sum("status" not in run for run in world.runs) <= 1
    for _ in range(2):
        world.finish()
        world.step()
    assert world.status.last_trigger.request == world.schedule["metadata"]["annotations"]["fedwright.io/trigger"]
    assert len({*names(world.made)}) == len(world.made) == len(world.said("Started"))


def test_an_outage_is_reported_in_the_schedules_zone():
    world = World(timeZone="Europe/Berlin")
    world.step(hours=3)
    assert world.said("Missed") == [
        "Missed 2 runs due from 2027-01-04 02:00 CET to 2027-01-04 03:00 CET: only the latest of several that are due "
        "starts."
    ]
    times = world.status.last_missed_time, world.status.last_schedule_time, world.status.next_schedule_time
    assert times == tuple(f"2027-01-04T0{hour}:00:00Z" for hour in (2, 3, 4))
    world.finish()
    world.step(days=4000)
    assert len(world.made) == 2 and "more than 100 runs" in world.said("Missed")[1]


def test_a_delayed_run_starts_when_the_last_one_ends_unless_its_deadline_has_passed():
    world = World(startingDeadlineSeconds=600)
    world.step(minutes=30)
    assert min(world.step(hours=1).wake) == world.now + timedelta(seconds=601)
    assert world.status.reason == "Delayed" and names(world.made)[0] in world.said("Delayed")[0]
    world.finish()
    world.step(minutes=10)
    assert len(world.made) == 2
    world.step(minutes=61)
    world.finish()
    world.step()
    assert len(world.made) == 2 and "startingDeadlineSeconds (600)" in world.said("Missed")[0]


def test_a_suspended_schedule_is_silent_serves_requests_and_catches_up_once():
    world = World(suspend=True)
    world.step()
    before = world.status
    assert world.step(days=3).wake == [] and world.status == before and before.next_schedule_time is None
    world.trigger("now")
    world.step()
    world.finish()
    world.change(suspend=False)
    assert [name.split("-")[1] for name in names(world.made)] == ["manual", "20270107"]


def test_an_edit_or_a_clock_that_is_set_back_starts_nothing():
    world = World(schedule="0 23 * * *", concurrencyPolicy="Allow")
    world.step(hours=12)
    world.change(schedule="0 9 * * *")
    world.change(timeZone="Europe/London")
    assert not world.made
    world.step(hours=21)
    world.runs.clear()
    world.step(hours=-2)
    world.step(hours=2)
    assert due(world) == [MONDAY.replace(day=5, hour=9, minute=0)]


def test_a_waiting_run_that_an_edit_drops_is_announced_as_missed():
    world = World()
    world.step(hours=1)
    world.step(hours=1)
    assert world.status.reason == "Delayed"
    world.change(schedule="0 9 * * *")
    assert world.said("Missed") == ["Missed the run due 2027-01-04 02:00 UTC: schedule or timeZone was edited."]
    assert (world.status.reason, len(world.made)) == ("Running", 1)


def test_each_new_value_is_one_request_and_one_run_serves_a_request_and_the_clock():
    world = World(concurrencyPolicy="Allow")
    for request in ("a", "a", "b", "a", "x" * 5000):
        world.trigger(request)
        world.step()
        world.runs.clear()
    assert len({*names(world.made)}) == len(world.made) == 4
    world.trigger("with the clock")
    world.step(hours=1)
    assert len(world.made) == 5 and world.status.last_trigger.run == names(world.made)[-1]


def test_a_refused_run_is_reported_once_and_tried_again():
    world = World()
    for _ in range(2):
        assert min(world.step(minutes=31, refusal="exceeded quota").wake) == world.now + timedelta(seconds=30)
    assert world.status.conditions[0].status == "False" and len(world.said("CreationRefused")) == 1
    world.step()
    assert len(world.made) == 1 and world.status.conditions[0].status == "True"


@pytest.mark.parametrize(
    ("spec", "reason", "says"),
    [
        ({"schedule": "0 0 30 2 *"}, "InvalidSchedule", "spec.schedule: "),
        ({"timeZone": "Mars/Olympus"}, "InvalidSchedule", "spec.timeZone: "),
        ({"template": {"task": {"classes": ["ödem", "Ödem"]}}}, "InvalidTemplate", "spec.template.spec.task.classes: "),
        ({"template": {"strategy": {"name": "fedbn"}}}, "InvalidTemplate", "no one model to promote"),
        ({"template": {"fromALaterRelease": 1}}, "InvalidTemplate", "spec.template.spec.fromALaterRelease"),
    ],
)
def test_a_bad_spec_starts_nothing_and_says_why_once(spec, reason, says):
    world = World(**spec)
    world.trigger("now")
    world.step(hours=1), world.step(hours=1)
    [message] = world.said(reason)
    assert not world.made and says in message and (world.status.reason, world.status.message) == (reason, message)


def test_each_ending_is_announced_once_and_skipped_runs_displace_no_others():
    world = World(successfulJobsHistoryLimit=2)
    outcomes = ["Promoted", "Failed", "Promoted", "HeldBack", "Failed", "Skipped", "Skipped", "Skipped"]
    for outcome in outcomes:
        world.step(hours=1)
        world.finish(outcome)
        world.step()
        assert (world.status.last_run.name, world.status.last_run.outcome) == (names(world.made)[-1], outcome)
    assert [(e.reason, e.is_warning) for e in world.events if e.reason != "Started"] == [
        (outcome, outcome in ("HeldBack", "Failed")) for outcome in outcomes
    ]
    assert world.runs == [world.made[number] for number in (2, 3, 4, 7)]
    assert world.status.last_promotion_time == "2027-01-04T03:30:00Z"
    assert world.status.last_successful_time == "2027-01-04T08:30:00Z"


def test_without_history_a_run_stays_until_its_sites_have_left():
    world = World(successfulJobsHistoryLimit=0)
    world.step(hours=1)
    world.finish(version=4, current=4)
    wake = min(world.step().wake)
    assert world.runs
    world.step(seconds=(wake - world.now).total_seconds())
    assert not world.runs and world.status.last_run.version == 4 and not world.said("Deleted")


def test_a_retried_run_is_under_way_again():
    world = World(failedJobsHistoryLimit=0)
    world.step(hours=1)
    world.finish("Failed")
    world.step()
    world.runs[0]["metadata"]["generation"] = 3
    world.step(hours=1)
    assert (world.status.reason, world.status.active) == ("Delayed", names(world.made))
