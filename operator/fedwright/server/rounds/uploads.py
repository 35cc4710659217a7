"""Reading a site's tensors one at a time, and refusing those that could harm the global model."""

import math
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from pathlib import Path

import numpy as np
from flwr.app import Message
from safetensors import SafetensorError, deserialize, safe_open

from fedwright.common.tensors import Shapes
from fedwright.server.refusals import Refusal
from fedwright.strategies.fedavg import Array
from fedwright.transport import records

_HEADER_BYTES_PER_TENSOR = 1024
_TYPES = {f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "fiu" for size in (1, 2, 4, 8)} | {
    "BOOL": "?",
    "C64": "<c8",
}


def size_limit(expected: Shapes) -> int:
    """The most bytes that a file of these tensors can take."""
    data = sum(math.prod(shape) * np.dtype(_TYPES[kind]).itemsize for kind, shape in expected.values())
    return data + header_limit(expected)


def header_limit(expected: Shapes) -> int:
    return _HEADER_BYTES_PER_TENSOR * (len(expected) + 1)


class Lazy(Mapping[str, Array]):
    """Tensors that are made when they are asked for, and not kept."""

    def __init__(self, names: Collection[str], make: Callable[[str], Array]) -> None:
        self._names, self._make = names, make

    def __getitem__(self, name: str) -> Array:
        return self._make(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class TensorFile(Lazy):
    """An upload, in memory or on disk. Opening it checks names, types and shapes against `expected`."""

    def __init__(self, message: Message, expected: Shapes) -> None:
        array = records.array_of(message.content, "weights")
        if array is None:
            raise Refusal.malformed("it holds no tensors")
        self._array = array  # a spooled file lasts as long as its array
        self._names = self._expected = expected
        try:
            found = self._open(array.path) if isinstance(array, records.Spooled) else self._load(array.data)
        except SafetensorError:
            raise Refusal.malformed("it is no safetensors file") from None
        if found.keys() != expected.keys():
            raise Refusal.malformed("its tensors are not the model's")
        for name, (kind, shape) in expected.items():
            if found[name] != (kind, shape):
                raise Refusal.malformed(f"{name} has the wrong type or shape")

    def _open(self, path: Path) -> Shapes:
        with path.open("rb") as start:
            self._limit_header(start.read(8))
        file = safe_open(path, "numpy", backend="pread")
        self._make = file.get_tensor
        slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118 (it is no mapping)
        return {name: (each.get_dtype(), each.get_shape()) for name, each in slices.items()}

    def _load(self, data: bytes) -> Shapes:
        self._limit_header(data[:8])
        raw = dict(deserialize(data))
        self._make = lambda name: np.frombuffer(raw[name]["data"], _TYPES[raw[name]["dtype"]]).reshape(
            raw[name]["shape"]
        )
        return {name: (each["dtype"], each["shape"]) for name, each in raw.items()}

    def _limit_header(self, length: bytes) -> None:
        if int.from_bytes(length, "little") > header_limit(self._expected):
            raise Refusal.malformed("it lists more tensors than the model has")

    def require_finite(self, but: Container[str] = ()) -> None:
        floating = (name for name, (kind, _) in self._expected.items() if kind.startswith(("F", "C")))
        if not all(np.isfinite(self[name]).all() for name in floating if name not in but):
            raise Refusal.diverged()
