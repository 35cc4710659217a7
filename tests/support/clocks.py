"""Changes of the clocks, cron expressions that meet them, and the plainest account of when those are due."""

import functools
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
_CHANGES = {
    "Europe/Berlin": ("2025-03-30T01:00Z", "2025-10-26T01:00Z"),
    "America/New_York": ("2025-03-09T07:00Z", "2025-11-02T06:00Z"),
    "America/Santiago": ("2025-09-07T04:00Z", "2025-04-06T03:00Z"),  # at midnight
    "Australia/Lord_Howe": ("2025-10-04T15:30Z", "2025-04-05T15:00Z"),  # by half an hour
    "Pacific/Chatham": ("2025-09-27T14:00Z", "2025-04-05T14:00Z"),  # at a quarter to the hour
    "Antarctica/Troll": ("2025-03-30T01:00Z", "2025-10-26T01:00Z"),  # by two hours
    "Pacific/Apia": ("2011-12-30T10:00Z",),  # by a whole day
}
CHANGES = [(zone, datetime.fromisoformat(each)) for zone, changes in _CHANGES.items() for each in changes]


@dataclass(frozen=True)
class Cron:
    text: str
    minutes: set
    hours: set
    weekdays: set

    def matches(self, wall):
        return wall.minute in self.minutes and wall.hour in self.hours and wall.isoweekday() in self.weekdays


def draw_cron(draw, zone, change):
    """Mostly one that names the hours and the day of the change."""
    wall = (change - MINUTE).astimezone(ZoneInfo(zone))

    def field(size, likely, steps):
        if draw.random() < 0.4:
            step = draw.choice(steps)
            return "*" if step == 1 else f"*/{step}", {*range(0, size, step)}
        values = {draw.choice([*likely, draw.randrange(size)]) % size for _ in range(draw.randint(1, 3))}
        return ",".join(map(str, values)), values

    minute, minutes = field(60, [0, 15, 30, 45, 59], [10, 15, 25])
    hour, hours = field(24, range(wall.hour - 1, wall.hour + 3), [1, 1, 2, 3])
    day = draw.choice([None, None, wall.isoweekday(), wall.isoweekday() % 7 + 1])
    return Cron(f"{minute} {hour} * * {day or '*'}", minutes, hours, {day} if day else {*range(1, 8)})


@functools.cache
def _walls(zone, start, end):
    moments = (start + n * MINUTE for n in range((end - start) // MINUTE + 1))
    return [(moment, moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)) for moment in moments]


def oracle(cron, zone, start, end):
    """Due whenever the wall clock has newly reached a matching time. An hourly one, whenever it shows one."""
    (_, reached), *walls = _walls(zone, start, end)
    times = []
    for moment, wall in walls:
        is_due = False
        while reached < wall:
            reached += MINUTE
            is_due |= cron.matches(reached)
        if cron.matches(wall) if len(cron.hours) == 24 else is_due:
            times.append(moment)
    return times
