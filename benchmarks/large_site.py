"""A site of 100,000 images is checked and trains within a memory limit: `python -m benchmarks.large_site`.

It needs root and cgroup v1. The limit covers the whole command, its server and the files that they read and write.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.decode import CLASSES, write_scans

LIMIT = 4 << 30


def limited(*arguments: object) -> str:
    own = next(line for line in Path("/proc/self/cgroup").read_text().splitlines() if ":memory:" in line)
    group = Path("/sys/fs/cgroup/memory" + own.split(":")[2], f"fedwright-{os.getpid()}")
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(LIMIT))
        command = [Path(sys.executable).with_name("fedwright"), *arguments]
        started, resident = time.perf_counter(), 0
        enter = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]
        with subprocess.Popen(list(map(str, enter + command)), stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                figures = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                resident = max(resident, int(figures["total_rss"]))
                time.sleep(0.1)
        kills = (group / "memory.oom_control").read_text().split()[-1]
        seconds = time.perf_counter() - started
        return f"exit {process.returncode}, {seconds:.1f} s, at most {resident >> 20} MiB of its own, {kills} kills"
    finally:
        group.rmdir()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--model", default="resnet18")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_scans(folder / "scans", options.images, (256, 248))
        time.sleep(2)  # files that are newer than this are read again at every start
        spec = {
            "task": {"preset": "oct", "classes": CLASSES},
            "model": {"name": options.model, "pretrained": False},
            "training": {"rounds": 1},
            "sites": [{"name": "large", "data": {"path": "scans", "patientPattern": r"-(\d+)-"}}],
        }
        resource = {"apiVersion": "fedwright.io/v1alpha1", "kind": "FederatedExperiment", "metadata": {"name": "large"}}
        (folder / "spec.yaml").write_text(yaml.safe_dump(resource | {"spec": spec}))
        for name, command in (("first check", "check"), ("second check", "check"), ("one round", "run")):
            print(f"{name}: {limited(command, folder / 'spec.yaml', '--out', folder / 'out')}", flush=True)


if __name__ == "__main__":
    main()
