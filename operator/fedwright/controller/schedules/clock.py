"""When a cron expression is due in a time zone.

cronsim only lists the readings of a wall clock. Given a zone, it would skip or double a run such as `0 */2 * * *` when
the clocks change, so the readings are turned into moments here.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from fedwright.api.rules.cron import MACROS, SHAPE, UNKNOWN_ZONE
from fedwright.common.errors import InputError

_MINUTE = timedelta(minutes=1)
_DAY = timedelta(days=1)


class Clock:
    """A reading that the clocks show twice is due the first time, and one that they jump over is due after the jump.

    An expression for every hour of the day is a rhythm rather than a list of times, and is due whenever they show it.
    """

    def __init__(self, expression: str, zone: str) -> None:
        self._expression = MACROS.get(expression, expression).replace("?", "*")
        try:
            self._zone = ZoneInfo(zone)
        except (LookupError, ValueError, OSError):
            raise InputError(f"spec.timeZone: {UNKNOWN_ZONE}") from None
        if len(self._expression.split()) != 5:
            raise InputError(f"spec.schedule: {SHAPE}")
        try:
            readings = CronSim(self._expression, datetime(2000, 1, 1))
            next(readings)
        except CronSimError as error:
            advice = "a range must count upwards, and the day must exist in one of the months"
            raise InputError(f"spec.schedule: {str(error).lower()}; {advice}") from None
        except StopIteration:
            raise InputError("spec.schedule: no date matches it; check its days and months") from None
        self._is_hourly = len(readings.hours) == 24

    def after(self, moment: datetime) -> datetime:
        """The first time that is later than this moment."""
        # Clocks that are about to go back will show earlier readings again.
        offset = min(self._offset(moment), self._offset(moment + _DAY))
        found: list[datetime] = []
        for reading in CronSim(self._expression, (moment.astimezone(UTC) + offset).replace(tzinfo=None)):
            moments = self._moments(reading)
            found += [each for each in moments if each > moment]
            if moments and moments[0] > moment:  # no later reading can come before this one's first showing
                break
        return min(found)

    def between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        """Every time that is later than `start`, and not later than `end`."""
        while (start := self.after(start)) <= end:
            yield start

    def latest(self, start: datetime, end: datetime) -> datetime | None:
        """The last of those, found by halving, so that an outage of years costs no more than one of hours."""
        if self.after(start) > end:
            return None
        minutes = range((end - start) // _MINUTE + 1)
        past = bisect_left(minutes, True, key=lambda minute: self.after(start + minute * _MINUTE) > end)
        return self.after(start + (past - 1) * _MINUTE)

    def local(self, moment: datetime) -> str:
        return moment.astimezone(self._zone).strftime("%Y-%m-%d %H:%M %Z")

    def _offset(self, moment: datetime) -> timedelta:
        return moment.astimezone(self._zone).utcoffset() or timedelta()

    def _showings(self, reading: datetime) -> list[datetime]:
        guesses = {reading.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
        return sorted(each for each in guesses if each.astimezone(self._zone).replace(tzinfo=None) == reading)

    def _moments(self, reading: datetime) -> list[datetime]:
        if self._is_hourly:
            return self._showings(reading)
        while not (showings := self._showings(reading)):
            reading += _MINUTE
        return showings[:1]
