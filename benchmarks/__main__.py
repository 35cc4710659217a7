"""Measure fedwright beside its peers, print the figures, and write them into docs/benchmarks.md."""

import argparse
import importlib.util
import pkgutil
import subprocess
import sys
import time
import traceback

import psutil

from benchmarks import page
from benchmarks.lab import ROOT, Failed, Unavailable

BENCHMARKS = {
    "round": "benchmarks.rounds:round_cost",
    "memory": "benchmarks.rounds:memory",
    "secure": "benchmarks.rounds:secure",
    "experiment": "benchmarks.experiment:experiment",
    "privacy": "benchmarks.privacy:privacy",
    "sites": "benchmarks.sites:sites",
    "scale": "benchmarks.scale:scale",
    "link": "benchmarks.link:link",
    "commands": "benchmarks.commands:commands",
    "training": "benchmarks.training",
    "decode": "benchmarks.decode",
    "predict": "benchmarks.predict",
}
"""`module:function` takes `quick` and returns Markdown. A module alone is a program whose output is quoted."""

_BUSY_PERCENT = 15


def measure(name: str, quick: bool) -> str:
    entry = BENCHMARKS[name]
    if ":" in entry:
        return pkgutil.resolve_name(entry)(quick)
    if importlib.util.find_spec(entry) is None:
        raise Unavailable(f"there is no {entry}")
    done = subprocess.run([sys.executable, "-m", entry], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise Failed(done.stderr[-3000:])
    return f"```text\n{done.stdout.rstrip()}\n```"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--no-write", action="store_true", help="leave the page as it is")
    parser.add_argument("--quick", action="store_true", help="small sizes, to try the harness; writes nothing")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    if (load := psutil.cpu_percent(0.5)) > _BUSY_PERCENT:
        print(f"Other work takes {load:.0f}% of the processor, which will distort the figures.", file=sys.stderr)
    print(page.machine())
    failed = False
    for name in options.names or BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        started = time.monotonic()
        try:
            figures = measure(name, options.quick)
            print(f"{figures}\n\n({time.monotonic() - started:.0f} s)", flush=True)
            if not (options.no_write or options.quick):
                page.PAGE.write_text(page.with_block(page.PAGE.read_text(), name, f"{figures}\n\n{page.machine()}"))
        except Unavailable as reason:
            print(f"Skipped: {reason}.")
        except Exception:  # the other benchmarks are still worth their minutes
            traceback.print_exc()
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
