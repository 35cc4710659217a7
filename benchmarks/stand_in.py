"""Sites without torch, one process for each launch file named: the real transport, sending back what it receives."""

import functools
import multiprocessing
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ConfigRecord, Context, Message
from flwr.clientapp import ClientApp
from safetensors.numpy import load, save

from fedwright.api.images import SPLITS, DataSummary
from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.messages.protocol import Answer, Description, Evaluated, Trained
from fedwright.common.machine import reuse_freed_memory
from fedwright.strategies import batch_norm
from fedwright.tasks.classification.counts import ClassTally
from fedwright.transport import node, records
from fedwright.transport.certificates import Credentials
from tests.support.tallies import count

_FINGERPRINT = "0" * 64


@functools.cache
def evaluation() -> ClassTally:
    return count([[1, 0], [0, 1], [1, 0], [0, 1]], [0, 1, 0, 1], [0, 1, 2, 3], loss=0.5)


def no_moments(model: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Moments for a model's BatchNorm layers, without the pass over images that they take."""
    return {name: np.ones(tuple(model[name].shape), np.float32) for name in batch_norm.names(model)}


def _measure(message: Message, context: Context) -> Message:
    if "moments" not in context.state:
        moments = save(no_moments(load(records.bytes_of(message.content, "weights"))))
        context.state["moments"] = ConfigRecord({"file": moments})
    content = records.content(Answer(fingerprint=_FINGERPRINT), weights=context.state["moments"]["file"])
    return Message(content, reply_to=message)


def _app() -> ClientApp:
    def answering(answer: Answer, *, echo: bool = False) -> Callable[[Message, Context], Message]:
        def handle(message: Message, context: Context) -> Message:
            weights = records.bytes_of(message.content, "weights") if echo else None
            return Message(records.content(answer, weights=weights), reply_to=message)

        return handle

    counts = {"images": 12, "unreadable": 0, "duplicates": 0, "patients": 12, "splits": {s: [2, 2] for s in SPLITS}}
    data = DataSummary(**counts, histogram=[1 / 256] * 256, fingerprint=_FINGERPRINT, synthetic=True)
    device = {"device": "stand-in", "precision": "float32", "versions": {}}
    app = ClientApp()
    app.query("describe")(answering(Description(fingerprint=_FINGERPRINT, head="class", data=data, **device)))
    app.train()(answering(Trained(fingerprint=_FINGERPRINT, images=4, loss=0.5, seconds=0), echo=True))
    app.train("measure")(_measure)
    app.evaluate()(answering(Evaluated(fingerprint=_FINGERPRINT, evaluation=evaluation(), seconds=0)))
    return app


def _serve(file: str) -> None:
    launch = SiteLaunch.model_validate_json(Path(file).read_bytes())
    node.serve(_app(), launch.address, launch.uid, Credentials.read(launch.certificates))


if __name__ == "__main__":
    reuse_freed_memory()
    # Forked before gRPC starts a thread, so that fifty sites share one import of Flower.
    sites = [multiprocessing.get_context("fork").Process(target=_serve, args=[file]) for file in sys.argv[1:]]
    for site in sites:
        site.start()
    for site in sites:
        site.join()
    sys.exit(any(site.exitcode for site in sites))
