"""Kills the server and the sites at seeded random moments, and checks that no model changes by a bit.

    python benchmarks/chaos.py [--kills 200] [--seed 0] [--only fedavg,study]

The processes are the real programs. They are forked from this one, which has imported only what they import before
they are ready, so that the time goes into work rather than into loading torch. Each reports the phase that it enters.
"""

import argparse
import functools
import inspect
import json
import multiprocessing
import os
import random
import select
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PLUGIN = str(ROOT / "tests/support/plugin")
sys.path[:0] = [str(ROOT / "operator"), str(ROOT), PLUGIN]
os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT / "operator"), PLUGIN])
os.environ.update(OMP_NUM_THREADS="1", FLWR_TELEMETRY_ENABLED="0", GRPC_VERBOSITY="NONE")

# ruff: noqa: E402 (the threads are set before torch is imported)
import torch._dynamo  # noqa: F401 (a site's first optimiser imports it)

import fedwright.site.worker  # noqa: F401 (before the fork)
from fedwright.api.planning.plan import participants
from fedwright.server import __main__ as server_program
from fedwright.server import app
from fedwright.server import progress as tracker
from fedwright.server.checkpoints import store as checkpoints
from fedwright.site import __main__ as site_program
from fedwright.storage import state_volume as volume
from fedwright.training import trainer
from fedwright.transport import listener, node, program, wire
from tests.support.federation import Lab, outcome
from tests.support.specs import tiny_spec

EXPERIMENTS = {
    **{name: {"strategy": {"name": name}} for name in ("fedavg", "fedadam", "scaffold", "apfl")},
    "study": {
        "study": {
            "baselines": ["local", "centralized"],
            "strategies": [{"name": "fedbn"}, {"name": "ditto"}],
            "newcomers": True,
            "search": {"over": [{"field": "training.optimizer.learningRate", "values": [0.001, 0.01]}]},
        }
    },
}
# Each phase, as often as its share of the kills.
PHASES = ["training", "checkpoint", "upload", "test", "publish", "training", "checkpoint", "upload", "validation"]
PHASES += ["start-up"]
RARE = ("test", "publish")
WORK = ("training", "upload", "validation", "test", "publish")
SILENCE_SECONDS = 300


def child(name, launch_file, events):
    """Run one of the programs, with its phases written to `events`."""

    def say(*words):
        os.write(events, f"{json.dumps([time.monotonic(), name, *words])}\n".encode())

    def watch(owner, attribute, phase):
        function = getattr(owner, attribute)

        @functools.wraps(function)
        def watched(*arguments, **options):
            if not (word := phase(*arguments) if callable(phase) else phase):
                return function(*arguments, **options)
            say("enter", word)
            result = function(*arguments, **options)
            if inspect.isgenerator(result):
                return until_spent(result, word)
            say("leave", word)
            return result

        setattr(owner, attribute, watched)

    def until_spent(frames, word):
        yield from frames
        say("leave", word)

    def update(self, **fields):
        if fields.get("phase") in ("Succeeded", "Failed"):
            say(fields["phase"], str(fields.get("failure")))
        plain_update(self, **fields)

    plain_update, tracker.Tracker.update = tracker.Tracker.update, update
    watch(trainer.Trainer, "train", "training")
    watch(trainer.Trainer, "evaluate", lambda _, split, *rest: split)
    watch(volume.Volume, "save_private", "checkpoint")
    watch(checkpoints.Checkpoints, "put", "checkpoint")
    watch(checkpoints.Checkpoints, "commit", "checkpoint")
    watch(app, "publish", "publish")
    watch(listener.Listener, "listen", "ready")
    watch(node, "serve", "ready")
    if name != "server":
        watch(wire.Sender, "frames", lambda _, head, parts=None: parts and parts.array_records and "upload")
    with launch_file.with_suffix(".log").open("ab") as log:
        os.dup2(log.fileno(), 2)
    sys.argv[1:] = [str(launch_file)]
    say("enter", "start-up")
    program.stop((server_program if name == "server" else site_program).main())


class Chaos:
    """One experiment from start to end. It takes kills out of `wanted`, by phase."""

    def __init__(self, spec, folder, draws, wanted, lasted):
        self.lab, self.draws, self.wanted = Lab(spec, folder), draws, wanted
        self.names = ["server", *participants(spec)]
        self.landed, self.victims, self.recoveries = Counter(), Counter(), []
        self._files = {name: self.lab.launch_file(name) for name in self.names}
        self._read, self._write = os.pipe()
        self._processes, self._active, self._lasted = {}, {}, lasted
        self._restarted, self._ready, self._partial = None, None, b""

    def run(self):
        try:
            for name in self.names:
                self._start(name)
            due = None
            while True:
                wait = SILENCE_SECONDS if due is None else max(0, due[0] - time.monotonic())
                events = self._events(wait)
                if due is None and not events:
                    raise SystemExit(f"nothing has happened for {wait} s; the logs are in {self.lab.folder}")
                for event in events:
                    if event[2] == "Succeeded":
                        return outcome(self.lab.folder)
                    self._note(*event)
                    due = due or self._aim(*event)
                if due and time.monotonic() >= due[0]:
                    self._kill(*due[1:])
                    due = None
        finally:
            for process in self._processes.values():
                process.kill()
                process.join()
            os.close(self._read)
            os.close(self._write)

    def _events(self, wait):
        if not select.select([self._read], [], [], wait)[0]:
            return []
        *lines, self._partial = (self._partial + os.read(self._read, 1 << 16)).split(b"\n")
        return [json.loads(line) for line in lines]

    def _note(self, when, name, what, phase):
        if what == "Failed":
            raise SystemExit(f"the experiment failed: {phase}; the logs are in {self.lab.folder}")
        if phase == "ready":
            self._ready = when if name == self._restarted else self._ready
            what, phase = "leave", "start-up"
        if what == "enter":
            self._active[name, phase] = when
            if self._ready and phase in WORK and self._restarted in ("server", name):
                self.recoveries.append((self._restarted == "server", when - self._ready))
                self._restarted = self._ready = None
            elif self._ready and self._restarted != "server" and (name, phase) == ("server", "checkpoint"):
                self._restarted = self._ready = None  # the run under way does not need this site
        elif (name, phase) in self._active:
            seconds = when - self._active.pop((name, phase))
            self._lasted[phase] = min(seconds, 1.5 * self._lasted.get(phase, seconds))  # one stall spoils no aim

    def _aim(self, when, name, what, phase):
        if what == "enter" and self.wanted[phase] > 0 and self.draws.random() < (1 if phase in RARE else 0.25):
            own = phase == "publish" or self.draws.random() < 0.5
            delay = self.draws.random() * self._lasted.get(phase, 0.01)
            return when + delay, name if own else self.draws.choice(self.names), phase
        return None

    def _kill(self, victim, aimed):
        self._processes[victim].kill()
        active = [phase for _, phase in self._active]
        self._processes[victim].join()
        for event in self._events(0):
            self._note(*event) if event[2] != "Succeeded" else os.write(self._write, f"{json.dumps(event)}\n".encode())
        self._active = {key: when for key, when in self._active.items() if key[0] != victim and key[1] != "upload"}
        self.wanted[aimed] -= 1
        self.landed[aimed if aimed in active else next(iter(active), "between phases")] += 1
        self.victims["server" if victim == "server" else "site"] += 1
        self._restarted, self._ready = victim, None
        self._start(victim)

    def _start(self, name):
        arguments = (name, self._files[name], self._write)
        self._processes[name] = multiprocessing.get_context("fork").Process(target=child, args=arguments)
        self._processes[name].start()


def disturb(name, kills, draws, folder):
    """Run an experiment undisturbed, then again until it has taken `kills`. Yields each disturbed run."""
    rounds = 4 if name == "study" else max(4, kills // 2)
    training = {"rounds": rounds, "batchSize": 16, "patience": 0, "selection": "loss"}
    spec = tiny_spec(training=training, **EXPERIMENTS[name])
    lasted = {}
    calm = Chaos(spec, folder / name, draws, Counter(), lasted).run()
    wanted = Counter(PHASES[index % len(PHASES)] for index in range(kills))
    attempt = 0
    while wanted.total():
        chaos = Chaos(spec, folder / f"{name}-{(attempt := attempt + 1)}", draws, wanted, lasted)
        if (disturbed := chaos.run()) != calm:
            changed = [key for key in calm | disturbed if calm.get(key) != disturbed.get(key)]
            raise SystemExit(f"{name}: {', '.join(changed)} changed; compare {folder / name} and {chaos.lab.folder}")
        print(f"{name}: {chaos.landed.total()} kills; identical: {len(calm) - 1} models, all figures", flush=True)
        yield chaos


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(EXPERIMENTS))
    options = parser.parse_args()
    draws, folder, count = random.Random(options.seed), Path(tempfile.mkdtemp(prefix="chaos-")), len(options.only)
    shares = [len(range(index, options.kills, count)) for index in range(count)]
    runs = [run for pair in zip(options.only, shares, strict=True) for run in disturb(*pair, draws, folder)]
    shutil.rmtree(folder)
    for title in ("victims", "landed"):
        counts = sum((getattr(run, title) for run in runs), Counter())
        print(f"{counts.total()} kills, {title}: {', '.join(f'{key} {n}' for key, n in counts.most_common())}")
    for title, server in (("server", True), ("site", False)):
        if times := [seconds for run in runs for kind, seconds in run.recoveries if kind == server]:
            figures = f"median {statistics.median(times):.2f} s, longest {max(times):.2f} s"
            print(f"from a restarted {title} being ready to work under way: {figures}, of {len(times)}")


if __name__ == "__main__":
    main()
