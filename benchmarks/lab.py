"""A place to start servers in: network and process namespaces of their own, with loopback as the only interface.

FLARE binds every interface and Flower calls home, so neither runs anywhere else. Whatever was started ends with the
namespace. The peers' environment imports this module, so it must not import fedwright.
"""

import functools
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).parents[1]
_POLL_SECONDS = 0.1
_QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
}


class Unavailable(Exception):
    """This machine lacks the data or a tool that a measurement needs."""


class Failed(Exception):
    """A measurement did not finish."""


def _unshare() -> list[str]:
    as_root = ["--map-root-user"] if os.getuid() else []
    return ["unshare", *as_root, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


@functools.cache
def can_isolate() -> bool:
    if not (shutil.which("unshare") and shutil.which("ip")):
        return False
    return subprocess.run([*_unshare(), "ip", "link", "set", "lo", "up"], capture_output=True).returncode == 0


def isolated(function: Callable[..., Any], *, python: Path | str = sys.executable, **arguments: Any) -> Any:
    """`function(lab, **arguments)` in new namespaces. What goes in and what comes out is JSON."""
    if not can_isolate():
        raise Unavailable("it needs Linux, `unshare`, `ip` and the right to make namespaces")
    folder = Path(tempfile.mkdtemp(prefix="fedwright-lab-"))
    (folder / "arguments.json").write_text(json.dumps(arguments, default=str))
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | _QUIET
    environment["PATH"] = os.pathsep.join([str(Path(python).parent), environment["PATH"]])
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), environment.get("PYTHONPATH")]))
    command = [*_unshare(), python, "-m", "benchmarks.lab", function.__module__, function.__name__]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"{done.stderr[-3000:]}\nThe logs are in {folder}")
    outcome = json.loads((folder / "outcome.json").read_text())
    shutil.rmtree(folder)
    return outcome


class Program:
    """A process, and when it printed each line."""

    def __init__(self, name: str, command: list[str], folder: Path, environment: dict[str, str]) -> None:
        self.name, self.log = name, folder / f"{name}.log"
        self.lines: list[tuple[float, str]] = []
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(
            command, cwd=folder, env=environment, text=True, errors="replace", start_new_session=True, **streams
        )
        threading.Thread(target=self._follow, daemon=True).start()

    def times(self, words: str) -> list[float]:
        return [when for when, line in self.lines if words in line]

    def _follow(self) -> None:
        with self.log.open("w", buffering=1) as log:
            for line in self.process.stdout:
                self.lines.append((time.monotonic(), line))
                log.write(f"{time.monotonic():.3f} {line}")


class Memory:
    """The resident memory of a program and its descendants, in megabytes."""

    def __init__(self, program: Program) -> None:
        self._root = psutil.Process(program.process.pid)
        self._peaks: dict[int, float] = {}
        self._together = 0.0

    def sample(self) -> None:
        now = 0.0
        for process in [self._root, *self._root.children(recursive=True)]:
            with suppress(OSError, KeyError):  # it has just ended
                fields = dict(
                    line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()
                )
                resident, peak = (int(fields[name].split()[0]) * 1024 / 1e6 for name in ("VmRSS", "VmHWM"))
                self._peaks[process.pid] = peak
                now += resident
        self._together = max(self._together, now)

    def summary(self) -> dict[str, float]:
        """The peak of all processes together, the program's own peak, and that of its largest descendant."""
        others = [peak for pid, peak in self._peaks.items() if pid != self._root.pid]
        together = max(self._together, *self._peaks.values())
        return {"together": together, "main": self._peaks[self._root.pid], "child": max(others, default=0.0)}


class Lab:
    def __init__(self, folder: Path) -> None:
        if [name for name, interface in psutil.net_if_stats().items() if interface.isup] != ["lo"]:
            raise Failed("a lab runs only where loopback is the one interface; start it with `isolated`")
        self.folder = folder
        self._programs: list[Program] = []
        self._watched: list[Memory] = []

    def start(self, name: str, *command: object, **environment: object) -> Program:
        own = {"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1"} | {k: str(value) for k, value in environment.items()}
        self._programs.append(Program(name, list(map(str, command)), self.folder, os.environ | own))
        return self._programs[-1]

    def watch(self, program: Program) -> Memory:
        """Sample the program's memory during every `wait`."""
        self._watched.append(Memory(program))
        return self._watched[-1]

    def wait(self, ready: Callable[[], object], seconds: float = 300) -> None:
        """Return once `ready()`. Raises if a program fails first."""
        deadline = time.monotonic() + seconds
        while True:
            for memory in self._watched:
                with suppress(psutil.NoSuchProcess):
                    memory.sample()
            if ready():
                return
            for program in self._programs:
                if status := program.process.poll():
                    last = "".join(line for _, line in program.lines[-15:])
                    raise Failed(f"{program.name} ended with status {status}:\n{last}")
            if time.monotonic() > deadline:
                raise Failed(f"gave up waiting after {seconds:.0f} s")
            time.sleep(_POLL_SECONDS)

    def finish(self, program: Program, seconds: float = 300) -> None:
        self.wait(lambda: program.process.poll() == 0, seconds)

    def wait_for_port(self, port: int) -> None:
        self.wait(lambda: any(c.status == "LISTEN" and c.laddr.port == port for c in psutil.net_connections("tcp")))


def _main(module: str, name: str) -> None:
    if os.getpid() != 1:
        sys.exit("this is the first process of a lab's namespaces; start it with `isolated`")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    folder, function = Path.cwd(), getattr(importlib.import_module(module), name)
    outcome = function(Lab(folder), **json.loads((folder / "arguments.json").read_text()))
    (folder / "outcome.json").write_text(json.dumps(outcome))


if __name__ == "__main__":
    try:
        _main(*sys.argv[1:])
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # without waiting for a library's threads
