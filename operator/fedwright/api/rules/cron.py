"""The syntax of a cron expression and a time zone, as rules that the API server checks."""

from fedwright.api.resources.definition import Schema

MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
SHAPE = 'write five fields (minute, hour, day of month, month, day of week), such as "0 2 * * SUN", or @weekly'
UNKNOWN_ZONE = "there is no such time zone; write an IANA name, such as Europe/Berlin or UTC"


def _terms(value: str, *special: str) -> str:
    term = "|".join([f"([*]|({value})(-({value}))?)(/0?[1-9][0-9]?)?", *special])
    return f"({term})(,({term}))*"


_WEEKDAY = "0?[0-7]|SUN|MON|TUE|WED|THU|FRI|SAT"
_FIELDS = {
    "the minute must be 0 to 59": _terms("[0-5]?[0-9]"),
    "the hour must be 0 to 23": _terms("[01]?[0-9]|2[0-3]"),
    "the day of the month must be 1 to 31, L or LW": _terms("0?[1-9]|[12][0-9]|3[01]", "[?]", "LW?"),
    "the month must be 1 to 12 or JAN to DEC": _terms("0?[1-9]|1[0-2]|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC"),
    "the day of the week must be 0 to 7 or SUN to SAT": _terms(_WEEKDAY, "[?]", "[0-7]L", f"({_WEEKDAY})#[1-5]"),
}
_FIVE = "self.matches('^ *([^ ]+ +){4}[^ ]+ *$')"

CRON_RULES: list[Schema] = [
    {"rule": f"self in {[*MACROS]} || {_FIVE}", "message": f"{SHAPE}; the zone goes in timeZone"},
    *(
        {
            "rule": f"!{_FIVE} || self.matches('(?i)^ *([^ ]+ +){{{index}}}{pattern}( |$)')",
            "message": f"{message}; *, lists (1,3), ranges (1-5) and steps (*/2) also work",
        }
        for index, (message, pattern) in enumerate(_FIELDS.items())
    ),
]
# `getHours` fails for a zone that the API server does not know. It would take `Local` and offsets, which are no names.
ZONE_RULES: list[Schema] = [
    {
        "rule": "self.matches('^[A-Z]') && self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",
        "message": UNKNOWN_ZONE,
    }
]
