"""How the operator, the server and the site log: one JSON object a line in a pod, and plain text elsewhere."""

import json
import logging
import os
from datetime import UTC, datetime

FORMAT_VARIABLE = "FEDWRIGHT_LOG_FORMAT"

_CONTEXT = ("kind", "namespace", "experiment", "resource", "uid", "site", "reason")
"""What a call may add through `extra`. Nothing else of a record is written, since a library may attach anything."""


class JsonFormatter(logging.Formatter):
    def __init__(self, context: dict[str, str]) -> None:
        super().__init__()
        self._context = context

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time.replace("+00:00", "Z"), "level": record.levelname.lower(), "logger": record.name}
        line |= {"message": record.getMessage()} | self._context
        line |= {key: str(value) for key in _CONTEXT if (value := getattr(record, key, None))}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def handler(default: str, **context: str) -> logging.Handler:
    """Writes to standard error. `default` is `json` or `text`, and `context` is added to every line of JSON."""
    made = logging.StreamHandler()
    as_json = os.environ.get(FORMAT_VARIABLE, default) == "json"
    made.setFormatter(JsonFormatter(context) if as_json else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    return made
