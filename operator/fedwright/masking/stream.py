"""A mask: the key stream of AES-256 in counter mode, read as little-endian integers."""

from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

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
