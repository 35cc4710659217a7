"""What the server sends a site."""

from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors.numpy import load

from fedwright.api.planning.plan import plan
from fedwright.server.builder import build_all
from fedwright.server.initial import Order
from fedwright.transport import records


def first_model(spec):
    run = plan(spec, "class")[0].first
    with TemporaryDirectory() as folder:
        return build_all(Order(runs=[run], folder=folder, credentials=None, base=folder)).model(run, Path.read_bytes)


def model_in(message):
    """The global model, with the frozen tensors and the statistics that came beside its weights."""
    parts = (records.bytes_of(message.content, name) for name in ("frozen", "weights", "statistics"))
    return {name: tensor for part in parts if part for name, tensor in load(part).items()}
