"""An ordinary `ClientApp`. A SuperNode imports it in a new process for every message."""

import os

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from benchmarks.peers import work
from benchmarks.peers.loop import Net, site_round

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    model, scans = Net(), work.read()["sites"][os.environ["BENCHMARK_SITE"]]
    received, number = message.content["arrays"].to_torch_state_dict(), message.content["config"]["server-round"]
    metrics = MetricRecord(site_round(model, received, scans, number - 1))
    return Message(RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics}), reply_to=message)
