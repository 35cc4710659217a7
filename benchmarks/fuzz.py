"""Fuzzes the parsers written here with atheris. Each may refuse its input, but only with its own kind of error.

    python benchmarks/fuzz.py [--seconds 120] [--only wire,spec]

An input that fails is saved as `crash-*` in the working directory.
"""

import argparse
import hashlib
import logging
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np
import yaml
from flwr.app import Message
from safetensors.numpy import save

with atheris.instrument_imports(include=["fedwright"]):
    from fedwright.api.load import load_experiment
    from fedwright.api.messages.protocol import Evaluated
    from fedwright.api.planning.plan import plan
    from fedwright.common.errors import FedwrightError, InputError
    from fedwright.common.tensors import shapes_of
    from fedwright.server.checkpoints import state
    from fedwright.server.checkpoints.store import Checkpoints
    from fedwright.server.refusals import Refusal
    from fedwright.server.rounds.uploads import TensorFile
    from fedwright.storage import open_storage
    from fedwright.tasks.interface.scoring import scoring_of
    from fedwright.transport import flower, records
    from fedwright.transport.wire import Head, Receiver, Sender, WireError
    from tests.support.tallies import count

ROOT = Path(__file__).parents[1]
BETWEEN_FRAMES = b"\xff\xfe"
TENSORS = save({"weight": np.ones((2, 3), np.float32), "steps": np.zeros((), np.int64)})
WORDS = [*(f"{tag} ".replace("tag:yaml.org,2002:", "!!") for tag in yaml.SafeLoader.yaml_constructors if tag), "<<: "]
WORDS += ["&a ", "*a", "null", "true", "-1", "1e999", "NaN", "{}", "[]", "../", "BF16", "F64", "9" * 30]


def wire(folder):
    """Heads and frames, as a site and as the server read them."""
    sender, content = Sender(remember=True), records.content("{}", weights=b"12345", broadcast=b"6")

    def parse(data):
        for spool in (None, folder):
            receiver = Receiver(iter(data.split(BETWEEN_FRAMES)), spool)
            with suppress(WireError, EOFError):
                while True:
                    records.sign(receiver.read(limit=1000)[1], "north")

    return parse, [BETWEEN_FRAMES.join(f for _ in range(2) for f in sender.frames(Head(type="train"), content))]


def upload(folder):
    flower.become_runtime()
    expected = shapes_of(TENSORS)

    def parse(data):
        with suppress(Refusal):
            file = TensorFile(Message(records.content(None, weights=data), 2, "train"), expected)
            file.require_finite()
            assert file["weight"].shape == (2, 3)

    return parse, [TENSORS]


def evaluation(folder):
    counted = count([[0.0, 1.0], [2.0, 0.0], [0.5, 0.0]], [1, 0, 1], [0, 1, 2], loss=0.5, angle_error=1.0)

    def parse(data):
        try:
            answer = Evaluated.model_validate_json(data)
        except ValueError:
            return
        scoring_of(answer.evaluation).validate({"north": answer.evaluation, "south": answer.evaluation})

    return parse, [Evaluated(fingerprint="f", evaluation=counted, seconds=1).model_dump_json().encode()]


def checkpoint(folder):
    """With a name that matches its hash, or no input would get past the first check."""
    storage, states = open_storage(str(folder)), folder / "checkpoints/states"
    blob = Checkpoints(storage).put(TENSORS, "model.safetensors")
    layout = state.Layout(shared=shapes_of(TENSORS), trainable=["weight"], complete=True, personal=False)
    run = state.RunState(run=0, layout=layout, enrolled=1, weights=blob, tracks={"": state.Track()})
    states.mkdir()

    def parse(data):
        file = states / f"0-0-{hashlib.sha256(data).hexdigest()}.json"
        file.write_bytes(data)
        with suppress(FedwrightError):
            Checkpoints(storage)._read(file.relative_to(folder).as_posix())
        file.unlink()

    return parse, [state.State(descriptions=blob, cell=state.CellState(run=run)).model_dump_json().encode()]


def spec(folder):
    def parse(data):
        (folder / "spec.yaml").write_bytes(data)
        with suppress(InputError):
            plan(load_experiment(folder / "spec.yaml").spec, "class")

    files = [ROOT / "operator/fedwright/cli/quickstart.yaml", *ROOT.glob("examples/**/*.yaml")]
    return parse, [yaml.safe_dump_all(yaml.safe_load_all(file.read_bytes())).encode() for file in files]


TARGETS = {target.__name__: target for target in (wire, upload, evaluation, checkpoint, spec)}


def fuzz(name, seconds, folder):
    """libFuzzer ends the process, so each target gets one of its own."""
    logging.disable()
    for part in ("corpus", "work"):
        (folder / part).mkdir()
    parse, seeds = TARGETS[name](folder / "work")
    for index, seed in enumerate(seeds):
        (folder / "corpus" / str(index)).write_bytes(seed)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in WORDS))
    flags = [f"-max_total_time={seconds}", "-seed=1", "-timeout=20", f"-dict={folder / 'words'}"]
    atheris.Setup([name, *flags, str(folder / "corpus")], parse)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=120, help="in all")
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(TARGETS))
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        fuzz(options.only[0], options.seconds, options.inside)
    failed = False
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            seconds = str(max(1, options.seconds // len(options.only)))
            command = [sys.executable, __file__, "--only", name, "--seconds", seconds, "--inside", folder]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
        print(f"{name}: {done.stdout[-4000:] if done.returncode else done.stdout.splitlines()[-1]}", flush=True)
        failed |= bool(done.returncode)
    sys.exit(failed)


if __name__ == "__main__":
    main()
