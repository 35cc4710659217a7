"""FedAvgM (Hsu et al., 2019): the server moves g with momentum. Buffers are averaged, lest variances turn negative."""

import numpy as np

from fedwright.strategies.fedavg import Aggregator, Array, Arrays, Upload


class Server(Aggregator):
    def aggregate(self, names: list[str], current: Arrays, uploads: list[Upload]) -> dict[str, Array]:
        merged = super().aggregate(names, current, uploads)
        for name in self.trainable:
            before = current[name]
            merged[name] = np.asarray(before + self.settings["serverRate"] * self.step(name, merged[name] - before))
        return merged

    def step(self, name: str, change: Array) -> Array:
        return self.decay(f"momentum/{name}", self.settings["momentum"], change)

    def decay(self, key: str, keep: float, term: Array) -> Array:
        """state ← keep × state + term, from zero."""
        self.state[key] = np.asarray(keep * self.state[key] + term if key in self.state else term)
        return self.state[key]
