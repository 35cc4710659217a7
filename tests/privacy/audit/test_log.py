import hashlib
import io
import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fedwright.privacy.audit import AuditLog, Head
from fedwright.privacy.audit.log import MAX_LINE
from fedwright.privacy.audit.verify import verify
from tests.support.commands import command
from tests.support.specs import FEDWRIGHT


@pytest.fixture
def log(tmp_path):
    return AuditLog(tmp_path / "datasets/oct/audit.jsonl")


def fill(log, size=100):
    heads = [log.append("amd", "approved", digest="d1", requester="research", basis="policy", note=None)]
    heads += [log.append("amd", "sent", message="train", bytes=size + n, sha256="0" * 64) for n in range(4)]
    return [*heads, log.append("amd", "received", message="report.html", bytes=7, sha256="1" * 64)]


def checked(content, noted=None):
    return verify(io.BytesIO(content), "log", noted)


def fault(content, noted=None):
    problem = checked(content, noted).problem
    return problem and (problem.fault, problem.entry)


def test_the_chain_can_be_checked_without_fedwright(log):
    heads, previous = fill(log), "0" * 64
    for number, line in enumerate(log.path.read_text().splitlines(), 1):
        entry = json.loads(line)
        assert (entry["format"], entry["entry"], entry["previous"]) == (1, number, previous)
        previous = hashlib.sha256(f"{line.rpartition(',')[0]}}}".encode()).hexdigest()
        assert heads[number - 1] == (number, entry["digest"]) == (number, previous)
    assert Head.find(f"sent {heads[0]}\nsent {heads[1]}.") == heads[1]


def test_any_changed_byte_is_found_in_its_entry(log):
    last, content, draw = fill(log)[-1], log.path.read_bytes(), random.Random(0)
    for place in draw.sample(range(len(content) - 3), 400):
        changed = content[:place] + bytes([content[place] ^ 1 << draw.randrange(8)]) + content[place + 1 :]
        assert fault(changed, last) == ("changed", content[:place].count(b"\n") + 1)


def test_removed_reordered_and_replaced_entries_are_named(log, tmp_path):
    fill(log), fill(other := AuditLog(tmp_path / "other.jsonl"), 500)
    a, b, c, d, *_ = log.path.read_bytes().splitlines(keepends=True)
    assert fault(b + c) == ("removed", 1)
    assert fault(a + b + d) == ("removed", 3)
    assert fault(a + c + b + d) == ("reordered", 2)
    assert fault(a + b + b + c) == ("reordered", 3)
    assert fault(a + b + other.path.read_bytes().splitlines(keepends=True)[2]) == ("changed", 2)
    assert fault(a + b.replace(b"train", b"share").rstrip()) == ("changed", 2)
    assert fault(b"[" * 60_000 + b"\n") == fault(b"not a log") == ("changed", 1)
    assert fault((a + b).replace(b"\n", b"\r\n")) is None


def test_only_a_noted_head_shows_truncation_and_rewriting(log, tmp_path):
    heads, _ = fill(log), fill(other := AuditLog(tmp_path / "other.jsonl"), 500)
    content = log.path.read_bytes()
    short = b"".join(content.splitlines(keepends=True)[:3])
    assert fault(short) is fault(other.path.read_bytes()) is None
    assert fault(short, heads[4]) == ("truncated", 4)
    assert fault(b"", heads[0]) == ("truncated", 1)
    assert fault(short, heads[4].digest) == fault(other.path.read_bytes(), heads[4]) == ("rewritten", None)
    assert [checked(content, noted).vouched_for for noted in (heads[2], heads[5].digest)] == [3, 6]


def test_a_kill_at_any_byte_loses_only_the_entry_being_written(log):
    first, start = log.append("amd", "approved"), log.path.stat().st_size
    log.append("amd", "sent", message="trâin\n", bytes=1)
    content = log.path.read_bytes()
    for end in [*range(1, len(content), 23), start, len(content) - 2, len(content) - 1]:
        log.path.write_bytes(content[:end])
        assert checked(content[:end]).ok
        head = log.append("amd", "approved")
        found = checked(log.path.read_bytes(), first if end >= start else head)
        assert (found.ok, found.unfinished, found.head) == (True, False, str(head))
        assert ("repaired" in found.experiments["amd"].other) == (end not in (start - 1, start, len(content) - 1))


def test_experiments_append_at_once(log):
    def append(name):
        return [AuditLog(log.path).append(name, "sent", message="train", bytes=1).entries for _ in range(15)]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(number for numbers in pool.map(append, "abcd") for number in numbers) == [*range(1, 61)]
    found = checked(log.path.read_bytes())
    assert (found.ok, [each.sent["train"].bytes for each in found.experiments.values()]) == (True, [15] * 4)


def test_appending_reads_only_the_end(log):
    def bytes_read():
        return int(Path("/proc/thread-self/io").read_text().split()[1])

    if not Path("/proc/thread-self/io").exists():
        pytest.skip("this kernel does not count what a thread reads")
    log.append("amd", "approved")
    log.path.write_bytes(b"\n" * 2**23 + log.path.read_bytes())
    before = bytes_read()
    assert log.append("amd", "sent").entries == 2
    assert bytes_read() - before < 4 * MAX_LINE


def test_what_cannot_be_recorded_raises(log):
    fill(log)
    with pytest.raises(OSError, match="at most"):
        log.append("amd", "approved", requester="x" * MAX_LINE)
    with pytest.raises(OSError, match=r"exists|directory"):
        AuditLog(log.path / "audit.jsonl").append("amd", "sent")
    log.path.write_bytes(damaged := log.path.read_bytes().replace(b"report", b"deport"))
    with pytest.raises(OSError, match="last entry is damaged"):
        log.append("amd", "sent")
    assert log.path.read_bytes() == damaged


def test_the_command_says_what_was_approved_and_what_left(log, tmp_path):
    heads = fill(log)
    last = log.append("x\n\x1b[2J", "sent", message="describe", bytes=1)
    text = command("audit", tmp_path, "--head", heads[2]).stdout
    assert f"Head: {last}\nThe noted head matches, so nothing up to entry 3 has changed." in text
    assert "  Approved: digest d1, requester research, basis policy\n  Sent: train × 4, 406 bytes\n" in text
    assert "Received: report.html × 1, 7 bytes" in text
    assert "\x1b" not in text
    piped = subprocess.run([FEDWRIGHT, "audit", "-", "--json"], input=log.path.read_bytes(), capture_output=True)
    assert json.loads(piped.stdout)["logs"][0]["experiments"]["amd"]["sent"] == {"train": {"messages": 4, "bytes": 406}}


def test_the_command_fails_on_a_broken_log_and_on_bad_input(log, tmp_path):
    head = fill(log)[-1]
    log.path.write_bytes(log.path.read_bytes().replace(b'"bytes":101', b'"bytes":1'))
    assert "was changed" in command("audit", log.path, status=1).stderr
    assert "--head" in command("audit", log.path, "--head", "abc", status=2).stderr
    assert "No such file" in command("audit", tmp_path / "none", status=2).stderr
    fill(AuditLog(tmp_path / "datasets/ceph/audit.jsonl"))
    assert [each["ok"] for each in json.loads(command("audit", tmp_path, "--json", status=1).stdout)["logs"]] == [1, 0]
    assert "one data set's log" in command("audit", tmp_path, "--head", head, status=2).stderr
