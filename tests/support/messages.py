"""Reading what the server sends a site."""

from safetensors.numpy import load

from fedwright.transport import records


def model_in(message):
    """The global model, with the statistics that came beside its weights."""
    parts = (records.bytes_of(message.content, name) for name in ("weights", "statistics"))
    return {name: tensor for part in parts if part for name, tensor in load(part).items()}
