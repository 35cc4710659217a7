"""A model's tensors as safetensors files, for those who handle them without torch."""

import json
from collections.abc import Mapping

import safetensors.numpy

Shapes = Mapping[str, tuple[str, list[int]]]
"""Each tensor's safetensors type and shape."""


def shapes_of(data: bytes) -> dict[str, tuple[str, list[int]]]:
    """The type and the shape of each tensor in a safetensors file that is known to be sound."""
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return {name: (each["dtype"], each["shape"]) for name, each in sorted(header.items()) if name != "__metadata__"}


def joined(first: bytes, second: bytes) -> bytes:
    """The tensors of both files. Of a name that both have, the second's is kept."""
    return safetensors.numpy.save(safetensors.numpy.load(first) | safetensors.numpy.load(second))
