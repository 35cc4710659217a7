"""An update as masked fixed-point words, and the sites' weighted mean from the sum of those.

A mask is the key stream of AES-256 in counter mode, read as little-endian integers.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from fedwright.common.tensors import Shapes

KEY_BYTES = 32
BLOCK_BYTES = 1 << 17
"""The most that is masked at once. It stays in the processor's cache."""

_ZEROS = memoryview(bytes(BLOCK_BYTES))
_SLACK = 15  # what the cipher asks for beyond the data's length


class Mask:
    """A key masks one update only, so its counter may start at zero."""

    def __init__(self, key: bytes, adds: bool, counter: bytes = bytes(16)) -> None:
        self._cipher = Cipher(algorithms.AES256(key), modes.CTR(counter)).encryptor()
        self._combine = np.add if adds else np.subtract

    def apply(self, words: NDArray[Any]) -> None:
        """Add or subtract the stream's next words in place, modulo their width."""
        stream = np.empty(words.nbytes + _SLACK, np.uint8)
        self._cipher.update_into(_ZEROS[: words.nbytes], stream.data)
        self._combine(words, stream[: words.nbytes].view(words.dtype.newbyteorder("<")), out=words)


Array = NDArray[Any]

CHECK = "masking/check"
"""Zeros before masking. If their sum is not zero, the masks have not cancelled."""
_CHECK_WORDS = 2


class Format(NamedTuple):
    name: str
    signed: type[np.signedinteger[Any]]
    unsigned: type[np.unsignedinteger[Any]]
    real: type[np.floating[Any]]
    scale: float
    limit: float
    """What a value must stay below. The rest of the range is room for rounding."""


NARROW = Format("U32", np.int32, np.uint32, np.float32, 2.0**25, 63.0)
"""For the round's change to the model's kernels and matrices, which are nearly all of its bytes."""
WIDE = Format("U64", np.int64, np.uint64, np.float64, 2.0**32, 2e9)
"""For the values themselves of all other tensors, such as BatchNorm's variances."""


class OutOfRange(Exception):
    """A value is not finite, or is more than its format holds."""


def is_counter(name: str) -> bool:
    """BatchNorm's count of steps follows from the number of images, which the server knows. It is sent as it is."""
    return name.endswith("num_batches_tracked")


def _format(dimensions: int, in_model: bool) -> Format:
    return NARROW if dimensions > 1 and in_model else WIDE


def masked_shapes(model: Shapes, extras: Shapes) -> dict[str, tuple[str, list[int]]]:
    shapes = {
        name: (kind if is_counter(name) else _format(len(shape), name in model).name, shape)
        for name, (kind, shape) in {**model, **extras}.items()
    }
    return shapes | {CHECK: (WIDE.name, [_CHECK_WORDS])}


def _ceiling(images: int) -> int:
    return 1 << (images - 1).bit_length()


def mask(
    update: Mapping[str, Array], model: Mapping[str, Array], images: int, all_images: int, masks: list[Mask]
) -> dict[str, Array]:
    """`update` is a site's tensors after a round that began from `model`."""
    tensors, factor = {**update, CHECK: np.zeros(_CHECK_WORDS)}, images / _ceiling(all_images)
    return {
        name: tensors[name] if is_counter(name) else _mask(name, tensors[name], model.get(name), factor, masks)
        for name in sorted(tensors)
    }


def _mask(name: str, tensor: Array, before: Array | None, factor: float, masks: list[Mask]) -> Array:
    form = _format(tensor.ndim, before is not None)
    origin = before.reshape(-1) if before is not None and form is NARROW else None
    words = np.empty(tensor.size, form.signed)
    for block in _blocks(words):
        with np.errstate(all="ignore"):
            values = np.subtract(tensor.reshape(-1)[block], 0 if origin is None else origin[block], dtype=form.real)
        if not (-form.limit < values.min() and values.max() < form.limit):  # NaN fails both
            raise OutOfRange(f"{name} is not finite, or is past the range of ±{form.limit:g} that can be masked")
        values *= factor * form.scale
        np.rint(values, out=words[block], casting="unsafe")
        for each in masks:
            each.apply(words[block].view(form.unsigned))
    return words.view(form.unsigned).reshape(tensor.shape)


def _blocks(words: Array) -> Iterable[slice]:
    length = BLOCK_BYTES // words.itemsize
    return (slice(start, start + length) for start in range(0, words.size, length))


def total(name: str, uploads: Sequence[Mapping[str, Array]]) -> Array:
    summed = np.array(uploads[0][name])
    for upload in uploads[1:]:
        (np.maximum if is_counter(name) else np.add)(summed, upload[name], out=summed)
    return summed


def mean(name: str, uploads: Sequence[Mapping[str, Array]], before: Array | None, all_images: int) -> Array:
    """One tensor's weighted mean over all sites. It has the type of `before`, or else is float32."""
    summed = total(name, uploads)
    if is_counter(name):
        return summed
    form = _format(summed.ndim, before is not None)
    values = np.divide(summed.view(form.signed), form.scale * all_images / _ceiling(all_images), dtype=form.real)
    if before is None:
        return np.asarray(values, np.float32)
    if form is NARROW:
        values += before
    return np.asarray(values if before.dtype.kind == "f" else np.rint(values), before.dtype)
