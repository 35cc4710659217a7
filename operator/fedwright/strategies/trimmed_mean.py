"""The mean of each weight over the sites, without its highest and lowest values (Yin et al., 2018)."""

import numpy as np

from fedwright.strategies.fedavg import Aggregator, Array, Upload


class Server(Aggregator):
    def combine(self, name: str, uploads: list[Upload]) -> Array:
        sites = len(uploads)
        cut = min(max(1, int(self.settings["trim"] * sites + 1e-9)), (sites - 1) // 2)
        values = np.sort([upload.tensors[name] for upload in uploads], axis=0)
        return np.asarray(values[cut : sites - cut].mean(axis=0, dtype=np.float64), values.dtype)
