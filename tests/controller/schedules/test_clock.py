"""The clock against an oracle that looks at a wall clock every minute, and knows nothing of cronsim or of folds."""

import random
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from fedwright.api.rules.cron import CRON_RULES, MACROS
from fedwright.common.errors import InputError
from fedwright.controller.schedules.clock import Clock
from tests.support.clocks import CHANGES, DAY, MINUTE, draw_cron, oracle


def at(text):
    return datetime.fromisoformat(text).astimezone(UTC)


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_it_agrees_with_the_oracle_around_a_change_of_the_clocks(zone, change):
    draw, start, end = random.Random(f"{zone}{change}"), change - DAY, change + DAY
    assert start.astimezone(ZoneInfo(zone)).utcoffset() != end.astimezone(ZoneInfo(zone)).utcoffset()
    for _ in range(12):
        cron = draw_cron(draw, zone, change)
        clock, expected = Clock(cron.text, zone), oracle(cron, zone, start, end)
        assert [*clock.between(start, end)] == expected, cron.text
        for _ in range(8):  # outages that begin and end anywhere, also inside the repeated hour
            a, b = sorted(change + timedelta(seconds=draw.uniform(-1, 1) * draw.choice([4000, 86400])) for _ in "ab")
            assert clock.latest(a, b) == max((t for t in expected if a < t <= b), default=None), (cron.text, a, b)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "UTC"])
@pytest.mark.parametrize("time", ["0 0", "45 1", "15 2", "30 23"])
def test_a_daily_run_comes_once_on_every_day_of_a_year(zone, time):
    start = datetime(2027, 1, 1, tzinfo=ZoneInfo(zone)) - MINUTE
    times = Clock(f"{time} * * *", zone).between(start, start + 365 * DAY)
    assert [each.astimezone(ZoneInfo(zone)).timetuple().tm_yday for each in times] == [*range(1, 366)]


@pytest.mark.parametrize(
    ("expression", "after", "times"),
    [
        ("30 2 * * *", "2027-03-28T00:00+01:00", ["2027-03-28T03:00+02:00", "2027-03-29T02:30+02:00"]),
        ("30 2 * * *", "2027-10-31T00:00+02:00", ["2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"]),
        ("0 */2 * * *", "2027-03-28T01:00+01:00", ["2027-03-28T03:00+02:00", "2027-03-28T04:00+02:00"]),
        ("0 */2 * * *", "2027-10-31T01:00+02:00", ["2027-10-31T02:00+02:00", "2027-10-31T04:00+01:00"]),
        ("@hourly", "2027-10-31T01:00+02:00", ["2027-10-31T02:00+02:00", "2027-10-31T02:00+01:00"]),
        ("0 4 L * ?", "2028-01-31T12:00+01:00", ["2028-02-29T04:00+01:00", "2028-03-31T04:00+02:00"]),
        ("0 4 * * sun#1", "2027-01-04T00:00+01:00", ["2027-02-07T04:00+01:00", "2027-03-07T04:00+01:00"]),
        ("0 4 13 * FRI", "2027-01-09T00:00+01:00", ["2027-01-13T04:00+01:00", "2027-01-15T04:00+01:00"]),
    ],
)
def test_worked_examples_in_berlin(expression, after, times):
    assert [*Clock(expression, "Europe/Berlin").between(at(after), at(times[-1]))] == [*map(at, times)]


def test_the_latest_of_five_million_times_is_found():
    latest = Clock("* * * * *", "Europe/Berlin").latest(at("2020-01-01T00:00:07Z"), at("2030-01-01T00:00:59Z"))
    assert latest == at("2030-01-01T00:00Z")


@pytest.mark.parametrize(
    ("expression", "zone", "says"),
    [
        ("* * * * * *", "UTC", "five fields"),
        ("0 5-3 * * *", "UTC", "bad hour; a range must count upwards"),
        ("0 0 31 4 *", "UTC", "bad day-of-month"),
        ("0 0 */31 2 MON#5", "UTC", "no date matches"),
        *(("@daily", zone, "no such time zone") for zone in ("Mars/Olympus", "Europe", "../etc/passwd", "", "a\0")),
    ],
)
def test_a_bad_clock_names_its_field(expression, zone, says):
    with pytest.raises(InputError, match=rf"^spec\.\w+: .*{says}"):
        Clock(expression, zone)


def test_the_api_servers_patterns_accept_what_the_clock_accepts():
    patterns = [re.findall(r"matches\('(.*?)'\)", each["rule"])[-1] for each in CRON_RULES]
    words = ["*", "?", "0", "07", "8", "13", "24", "32", "60", "1-5", "*/5", "2/3", "*/0", "1,2", "1,", "-1", "x"]
    for field in range(5):
        for word in [*words, "L", "LW", "5L", "mon#2", "5#6", "jan", "MON-FRI", "1-5/2,7"]:
            expression = " ".join(word if each == field else "*" for each in range(5))
            try:
                works = bool(Clock(expression, "UTC")) and (word != "?" or field in (2, 4))
            except InputError:
                works = False
            assert all(re.search(pattern, expression) for pattern in patterns) == works, expression
    assert all(Clock(macro, "UTC") for macro in MACROS)
