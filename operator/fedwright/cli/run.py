"""`fedwright run`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from fedwright.api.load import load_experiment
from fedwright.common.devices import DeviceChoice
from fedwright.tasks import kind_with

if TYPE_CHECKING:
    from fedwright.results.schema import Result

_EXIT_INTERRUPTED = 130


def run_command(file: Path, out: Path, device: DeviceChoice) -> None:
    load_experiment(file)  # a wrong spec is refused before the slower imports

    from fedwright.cli.progress import LiveProgress
    from fedwright.cli.summary import print_files, print_summary
    from fedwright.local.launcher import run
    from fedwright.results.summary import summarize_model

    try:
        with LiveProgress() as live:
            finished = run(file, out, live.show, device)
    except KeyboardInterrupt:
        chosen = [] if device == "auto" else ["--device", device]
        again = shlex.join(["fedwright", "run", str(file), "--out", str(out), *chosen])
        print(f"Stopped. To go on from the last finished round, run: {again}", file=sys.stderr)
        raise typer.Exit(_EXIT_INTERRUPTED) from None

    if (result := finished.result) is None:
        assert finished.verdict is not None
        return print(f"Skipped: {finished.verdict.message}")
    _print_figures(result)
    print_summary(summarize_model(result))
    if finished.verdict:
        print(f"Gate: {finished.verdict.message}")
    for notes in finished.notes:
        print(f"Notes on the data: {notes}")
    for model in finished.own_models:
        print(f"Site's own model: {model}")
    print(f"Sites' state, which names patients and is not for sending on: {finished.states}")
    print_files(finished.folder)


def _print_figures(result: "Result") -> None:
    stored, scoring = result.stored, kind_with(result.stored.head).scoring
    scans = " on synthetic scans" if result.synthetic else ""
    tests = {
        " of the sites' own models" if stored.personal else "": stored.test,
        " of the global model": stored.global_test,
    }
    for subject, scores in tests.items():
        if scores and (pooled := scores.pooled):
            without = f", without the counts that {' and '.join(scores.withheld)} withheld" if scores.withheld else ""
            print(
                f"Test{subject}{scans}: {scoring.main_figures(pooled)} "
                f"(per image; {stored.model}, {stored.strategy}, round {stored.best_round}){without}"
            )
