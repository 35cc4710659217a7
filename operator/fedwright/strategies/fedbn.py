"""FedBN (Li et al., 2021): FedAvg with every BatchNorm tensor private."""

from torch.nn.modules.batchnorm import _BatchNorm

from fedwright.common.errors import InputError
from fedwright.models.network import Network
from fedwright.strategies.fedavg import Learner


class Site(Learner):
    personal = True

    @classmethod
    def adapt(cls, network: Network) -> None:
        if not cls.private_names(network):
            raise InputError("spec.strategy: fedbn needs a model with BatchNorm; choose another model or strategy")

    @classmethod
    def private_names(cls, network: Network) -> set[str]:
        layers = network.named_modules(remove_duplicate=False)
        norms = {name for name, layer in layers if isinstance(layer, _BatchNorm)}
        return {name for name in network.state_dict() if name.rpartition(".")[0] in norms}
