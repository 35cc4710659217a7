"""The median of each weight over the sites (Yin et al., 2018). Fewer than half of them cannot move it far."""

import numpy as np

from fedwright.strategies.fedavg import Aggregator, Array, Upload


class Server(Aggregator):
    def combine(self, name: str, uploads: list[Upload]) -> Array:
        values = np.stack([upload.tensors[name] for upload in uploads])
        return np.asarray(np.median(values, axis=0), values.dtype)
