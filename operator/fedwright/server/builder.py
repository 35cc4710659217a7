"""The process that makes first weights: an `Order` on standard input, a `Built` on standard output."""

import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path

from fedwright.common import machine
from fedwright.transport import program

if __name__ == "__main__":
    machine.end_with(int(sys.argv[1]))
    with machine.importing():
        import torch

import torch

from fedwright.api.catalog import TIMM_PREFIX
from fedwright.api.messages.progress import Failure
from fedwright.api.planning.plan import Run, require_buildable
from fedwright.common.errors import FedwrightError, InputError
from fedwright.common.tensors import shapes_of
from fedwright.models import pretrained, weights
from fedwright.models.adaptation import frozen_names
from fedwright.models.build import Weights
from fedwright.models.network import Network
from fedwright.server.checkpoints.state import Layout
from fedwright.server.initial import Built, Order, Start, key
from fedwright.storage import open_storage
from fedwright.strategies import site_half
from fedwright.strategies.assemble import adapt_to, assemble


def _network(run: Run, start: Weights | Start | None, first_tensors: Mapping[str, object]) -> Network:
    torch.manual_seed(run.seed)
    network = _stored(run, start) if isinstance(start, Start) else assemble(run, start)
    own = {name: network.state_dict()[name] for name in first_tensors}
    weights.fill(own, {name: tensor.new_tensor(first_tensors[name]) for name, tensor in own.items()})
    return network


def _add(built: Built, run: Run, network: Network, folder: Path) -> None:
    def write(tensors: Mapping[str, torch.Tensor]) -> tuple[Path, bytes]:
        data = weights.to_bytes(tensors)
        name = hashlib.sha256(data).hexdigest()
        open_storage(str(folder)).put(name, data)
        return folder / name, data

    strategy, tensors = site_half(run.strategy), network.state_dict()
    private = strategy.private_names(network)
    if frozen := {name: tensors.pop(name) for name in frozen_names(network)}:
        built.frozen[key(run)] = write(frozen)[0]
    built.files[key(run)], data = write(tensors)
    built.layouts[key(run)] = Layout(
        shared={name: shape for name, shape in shapes_of(data).items() if name not in private},
        trainable=[name for name, p in network.named_parameters() if p.requires_grad and name not in private],
        complete=not private,
        personal=strategy.personal,
    )


def _stored(run: Run, start: Start) -> Network:
    """A model that was trained without differential privacy is loaded as it was, and then converted."""
    converting = run.group_norm and not start.group_norm
    network = assemble(run.model_copy(update={"group_norm": False, "differential": None}) if converting else run)
    try:
        weights.fill(network.state_dict(), weights.from_bytes(start.file.read_bytes()))
    except ValueError as error:
        raise InputError(
            f"the model to start from is not a {run.model.name} as this release builds it ({error}); give startFrom "
            "an experiment's global model, or set promotion.warmStart: false",
            reason="StartUnusable",
        ) from error
    if converting:
        adapt_to(network, run)
    return network


def build_all(order: Order) -> Built:
    built = Built()
    for run in order.runs:
        require_buildable(run, warm=order.start is not None or order.resuming)
    for model in {run.model: None for run in order.runs}:
        start = order.start or pretrained.fetch(model, order.credentials, order.base)
        runs = [run for run in order.runs if run.model == model]
        if start and not (order.start or order.resuming or model.weights) and model.name.startswith(TIMM_PREFIX):
            from fedwright.models.timm import require_scaling

            require_scaling(model.name.removeprefix(TIMM_PREFIX), runs[0].preprocessing)
        for run in runs:
            network = _network(run, start, order.first_tensors)
            if run is runs[-1]:  # writing takes two more copies, and this process sets the server's peak memory
                start = None
            _add(built, run, network, order.folder)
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
