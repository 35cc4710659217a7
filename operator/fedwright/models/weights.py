"""Between torch's tensors and safetensors bytes."""

from collections.abc import Mapping

import safetensors.numpy
import torch
from safetensors import SafetensorError
from torch import Tensor


def to_bytes(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    # Through NumPy, since safetensors' torch writer refuses tied weights.
    return safetensors.numpy.save(
        {name: t.detach().contiguous().cpu().numpy() for name, t in tensors.items()}, metadata
    )


def from_bytes(data: bytes) -> dict[str, Tensor]:
    """Raises ValueError for bytes that are no safetensors file."""
    try:
        return {name: torch.from_numpy(array) for name, array in safetensors.numpy.load(data).items()}
    except (SafetensorError, KeyError, TypeError) as error:  # the last two: a type that NumPy or torch lacks
        raise ValueError(f"not a usable safetensors file: {error}") from error


@torch.no_grad()
def fill(targets: Mapping[str, Tensor], sources: Mapping[str, Tensor]) -> None:
    """Copy in place. Raises ValueError, before anything changes, unless the names and shapes are the same."""
    wrong = set(targets) ^ set(sources) or {name for name in targets if targets[name].shape != sources[name].shape}
    if wrong:
        raise ValueError(f"{len(wrong)} tensors do not fit the model, such as {min(wrong)!r:.100}")
    for name, target in targets.items():
        target.copy_(sources[name])
