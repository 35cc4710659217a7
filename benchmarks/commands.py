"""How long a person waits for the quick commands, and for the report of a large study."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.lab import ROOT, Failed
from benchmarks.page import table, target
from fedwright.api.catalog import MODELS, STRATEGIES
from fedwright.common.errors import EXIT_BAD_INPUT
from fedwright.results.publish import publish
from fedwright.storage import open_storage

FEDWRIGHT = str(Path(sys.executable).with_name("fedwright"))


def _command_seconds(*arguments: object, status: int, says: str, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        done = subprocess.run([FEDWRIGHT, *map(str, arguments)], capture_output=True, text=True)
        times.append(time.perf_counter() - started)
        if done.returncode != status or says not in done.stdout + done.stderr:
            raise Failed(f"fedwright {arguments[0]} ended with status {done.returncode}: {done.stderr}")
    return statistics.median(times)


def _report_seconds(folder: Path, folds: int) -> tuple[int, float]:
    from tests.support.results import make_result

    # In each fold, five models: two local baselines, the centralised one and seven strategies.
    study = {"baselines": ("local", "centralized"), "models": list(MODELS)[:5], "strategies": list(STRATEGIES)[:7]}
    result = make_result(**study, folds=folds, rounds=20)
    started = time.perf_counter()
    publish(open_storage(str(folder)), result, b"")
    return len(result.runs), time.perf_counter() - started


def commands(quick: bool) -> str:
    repeats = 1 if quick else 7
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wrong = folder / "wrong.yaml"
        wrong.write_text((ROOT / "examples/amd.yaml").read_text().replace("rounds:", "ronds:"))
        helped = _command_seconds("--help", status=0, says="Usage", repeats=repeats)
        refused = _command_seconds(
            "run", wrong, "--out", folder / "out", status=EXIT_BAD_INPUT, says="ronds", repeats=repeats
        )
        runs, reported = _report_seconds(folder / "report", 2 if quick else 10)
    rows = [("`--help`", helped, 0.5), ("A spec error", refused, 0.5), (f"A report of {runs} runs", reported, 10)]
    return table(
        ["", "Seconds", "Target"],
        [[name, f"{seconds:.2f}", target(f"{limit} s", seconds <= limit)] for name, seconds, limit in rows],
    )
