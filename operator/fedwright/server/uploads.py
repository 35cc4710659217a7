"""Reading a site's tensors one at a time, and refusing those that could harm the global model."""

import math
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from flwr.app import Message
from safetensors import SafetensorError, safe_open

from fedwright.server.refusals import Refusal
from fedwright.strategies.fedavg import Array
from fedwright.transport import records

Shapes = Mapping[str, tuple[str, list[int]]]

_HEADER_BYTES_PER_TENSOR = 1024
_WIDEST_TYPE = {"F32": 4}


def size_limit(expected: Shapes) -> int:
    """The most bytes that a file of these tensors can take."""
    data = sum(math.prod(shape) * _WIDEST_TYPE.get(kind, 8) for kind, shape in expected.values())
    return data + header_limit(expected)


def header_limit(expected: Shapes) -> int:
    return _HEADER_BYTES_PER_TENSOR * (len(expected) + 1)


class TensorFile(Mapping[str, Array]):
    """An upload on disk. Opening it checks names, types and shapes against `expected`, before any tensor is read."""

    def __init__(self, message: Message, expected: Shapes, scratch: Path) -> None:
        array = records.array_of(message.content, "weights")
        if array is None:
            raise Refusal.malformed("it holds no tensors")
        if not isinstance(array, records.Spooled):  # a stock SuperLink hands it over in memory
            data, array = array.data, records.Spooled(scratch / uuid.uuid4().hex)
            array.path.write_bytes(data)
        self._array, self._expected = array, expected
        with array.path.open("rb") as file:
            if int.from_bytes(file.read(8), "little") > header_limit(expected):
                raise Refusal.malformed("it lists more tensors than the model has")
        try:
            self._file = safe_open(array.path, "numpy", backend="pread")
        except SafetensorError:
            raise Refusal.malformed("it is no safetensors file") from None
        if set(self._file.keys()) != set(expected):
            raise Refusal.malformed("its tensors are not the model's")
        for name, (kind, shape) in expected.items():
            found = self._file.get_slice(name)
            if (found.get_dtype(), found.get_shape()) != (kind, shape):
                raise Refusal.malformed(f"{name} has the wrong type or shape")

    def require_finite(self) -> None:
        if not all_finite(self):
            raise Refusal.diverged()

    def __getitem__(self, name: str) -> Array:
        tensor: Array = self._file.get_tensor(name)
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._expected)

    def __len__(self) -> int:
        return len(self._expected)


def all_finite(tensors: Mapping[str, Array]) -> bool:
    return all(np.isfinite(tensor).all() for tensor in tensors.values())
