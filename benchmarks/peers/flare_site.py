"""A site's script for FLARE's Client API."""

import nvflare.client as flare
import torch

from benchmarks.peers import work
from benchmarks.peers.loop import Net, site_round

if __name__ == "__main__":
    model, asked = Net(), work.read()
    torch.set_num_threads(asked["threads"])
    flare.init()
    scans = asked["sites"][flare.get_site_name()]
    while flare.is_running():
        received = flare.receive()
        metrics = site_round(model, received.params, scans, received.current_round)
        weight = {"NUM_STEPS_CURRENT_ROUND": metrics.pop("num-examples")}
        flare.send(flare.FLModel(params=model.state_dict(), metrics=metrics or None, meta=weight))
