"""Flower's SecAgg+ workflow with its defaults, on warm sites and a lean transport, with a checkpoint every round."""

import sys
from pathlib import Path

import safetensors.numpy
from flwr.app import Context, RecordDict
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow

from benchmarks.lab import Lab
from benchmarks.peers import lean_grid
from fedwright.common.files import write_atomically
from fedwright.common.machine import reuse_freed_memory
from fedwright.transport.certificates import Credentials, Identity, create_authority, issue

_ADDRESS, _UID, _SITES = "127.0.0.1:19000", "benchmark", 3


def run(lab: Lab, rounds: int) -> dict:
    authority, command = create_authority(), [sys.executable, "-m", __name__]
    server = lab.start("server", *command, issue(authority, Identity(_UID, "server")).write(lab.folder / "tls"), rounds)
    for site in map(str, range(_SITES)):
        lab.start(site, *command, issue(authority, Identity(_UID, "site", site)).write(lab.folder / site))
    lab.wait(lambda: len(server.times("checkpointed")) == rounds)
    return {"round_ends": server.times("checkpointed")}


def _server(credentials: Credentials, rounds: int) -> None:
    def checkpoint(number: int, arrays: list, config: dict) -> None:
        if number:
            write_atomically(
                Path("model.safetensors"), safetensors.numpy.save({str(n): a for n, a in enumerate(arrays)})
            )
            print("checkpointed")

    strategy = FedAvg(fraction_evaluate=0, min_fit_clients=_SITES, min_available_clients=_SITES, evaluate_fn=checkpoint)
    context = LegacyContext(Context(1, 1, {}, RecordDict(), {}), ServerConfig(num_rounds=rounds), strategy)
    workflow = DefaultWorkflow(SecAggPlusWorkflow(num_shares=_SITES, reconstruction_threshold=_SITES - 1))
    workflow(lean_grid.LeanGrid(_ADDRESS, credentials), context)


def _site(credentials: Credentials) -> None:
    import torch

    from benchmarks.peers.loop import Net, nudge

    model = Net()
    # SecAgg+ decodes tensors without dimensions wrongly, so BatchNorm's counters stay out.
    tensors = [tensor for tensor in model.state_dict().values() if tensor.ndim]

    class Site(NumPyClient):
        def get_parameters(self, config: dict) -> list:
            return [tensor.numpy() for tensor in tensors]

        def fit(self, parameters: list, config: dict) -> tuple:
            for tensor, received in zip(tensors, parameters, strict=True):
                tensor.copy_(torch.from_numpy(received))
            nudge(model)
            return self.get_parameters({}), 1000, {}

    def client_fn(context: Context) -> object:
        return Site().to_client()

    lean_grid.serve(ClientApp(client_fn, mods=[secaggplus_mod]), _ADDRESS, _UID, credentials)


if __name__ == "__main__":
    reuse_freed_memory()
    own = Credentials.read(Path(sys.argv[1]))
    _server(own, int(sys.argv[2])) if sys.argv[2:] else _site(own)
