"""FedAdam (Reddi et al., 2021): Adam at the server, without bias correction."""

import numpy as np

from fedwright.strategies import fedavgm
from fedwright.strategies.fedavg import Array


class Server(fedavgm.Server):
    def step(self, name: str, change: Array) -> Array:
        beta1, beta2 = self.settings["beta1"], self.settings["beta2"]
        mean = self.decay(f"mean/{name}", beta1, (1 - beta1) * change)
        variance = self.decay(f"variance/{name}", beta2, (1 - beta2) * np.square(change))
        return np.asarray(mean / (np.sqrt(variance) + max(self.settings["tau"], 1e-12)))
