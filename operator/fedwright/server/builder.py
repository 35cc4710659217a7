"""The process that makes first weights: an `Order` on standard input, a `Built` on standard output."""

import hashlib
import sys

from fedwright import machine, program

if __name__ == "__main__":
    machine.end_with(int(sys.argv[1]))

import torch

from fedwright.api.plan import Run
from fedwright.api.progress import Failure
from fedwright.errors import FedwrightError
from fedwright.models import pretrained, weights
from fedwright.models.build import Weights
from fedwright.server.initial import Built, Order, key
from fedwright.server.state import Layout, shapes_of
from fedwright.storage import open_storage
from fedwright.strategies import site_half
from fedwright.strategies.assemble import assemble


def first_model(run: Run, start: Weights | None) -> tuple[Layout, bytes]:
    torch.manual_seed(run.seed)
    network, strategy = assemble(run, start), site_half(run.strategy)
    private = strategy.private_names(network)
    data = weights.to_bytes(network.state_dict())
    layout = Layout(
        shared={name: shape for name, shape in shapes_of(data).items() if name not in private},
        trainable=[name for name, p in network.named_parameters() if p.requires_grad and name not in private],
        complete=not private,
        personal=strategy.personal,
    )
    return layout, data


def build_all(order: Order) -> Built:
    built = Built()
    for model in {run.model: None for run in order.runs}:
        start = pretrained.fetch(model, order.credentials, order.base)
        for run in (run for run in order.runs if run.model == model):
            built.layouts[key(run)], data = first_model(run, start)
            built.files[key(run)] = order.folder / hashlib.sha256(data).hexdigest()
            open_storage(str(order.folder)).put(built.files[key(run)].name, data)
    return built


def main() -> None:
    torch.set_num_threads(1)  # the weights must not depend on the machine's cores
    if not (order := sys.stdin.buffer.read()):  # the server is gone
        return
    try:
        built = build_all(Order.model_validate_json(order))
    except FedwrightError as error:
        built = Built(failure=Failure.of(error))
    print(f"\n{built.model_dump_json()}")  # a line of its own, whatever a model's code has printed


if __name__ == "__main__":
    main()
    program.stop(0)
