"""Flower's own FedAvg, with a checkpoint every round."""

import os
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from flwr.app import ArrayRecord, Context, Message
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from safetensors.torch import save_file

from benchmarks.peers import work
from benchmarks.peers.loop import Net

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    asked = work.read()
    sites = len(asked["sites"])
    grid.send_and_receive = partial(_exchange, grid)
    strategy = FedAvg(fraction_evaluate=0.0, min_train_nodes=sites, min_available_nodes=sites)
    strategy.start(grid, ArrayRecord(Net(asked["start"]).state_dict()), asked["rounds"], evaluate_fn=_checkpoint)


def _exchange(grid: Grid, messages: Iterable[Message], timeout: float | None = None) -> list[Message]:
    """Look for replies every 0.1 s where Flower would every 3 s, and stop if a site fails."""
    waiting, replies = set(grid.push_messages(messages)), []
    while waiting:
        time.sleep(0.1)
        replies += grid.pull_messages(waiting)
        waiting -= {reply.metadata.reply_to_message_id for reply in replies}
    if errors := [reply.error.reason for reply in replies if reply.has_error()]:
        raise RuntimeError(errors)
    return replies


def _checkpoint(number: int, arrays: ArrayRecord) -> None:
    if number:
        save_file(arrays.to_torch_state_dict(), os.environ["BENCHMARK_CHECKPOINT"])
        with Path(os.environ["BENCHMARK_ROUND_ENDS"]).open("a") as ends:
            print(time.monotonic(), file=ends)
