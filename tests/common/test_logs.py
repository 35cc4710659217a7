import json
import logging

from fedwright.common import logs


def written(capsys, default):
    log = logging.Logger("fedwright.site")
    log.addHandler(logs.handler(default, site="north"))
    try:
        raise ValueError("two\nlines")
    except ValueError:
        log.exception('a "%s"', "round", extra={"reason": "Diverged", "path": "patient-4711.png"})
    return capsys.readouterr().err


def test_a_record_is_one_line_of_json_with_only_known_fields(capsys, monkeypatch):
    monkeypatch.setenv(logs.FORMAT_VARIABLE, "json")
    [line] = map(json.loads, written(capsys, "text").splitlines())
    assert line.pop("time").endswith("Z") and line.pop("exception").endswith("ValueError: two\nlines")
    about = {"logger": "fedwright.site", "site": "north", "reason": "Diverged"}
    assert line == {"level": "error", "message": 'a "round"'} | about


def test_outside_a_pod_it_is_text(capsys):
    assert written(capsys, "text").splitlines()[0].endswith(' ERROR a "round"')
