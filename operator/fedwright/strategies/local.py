"""A study's local baseline: every tensor is private, so each site trains alone."""

from fedwright.models.network import Network
from fedwright.strategies.fedavg import Learner


class Site(Learner):
    personal = True

    @classmethod
    def private_names(cls, network: Network) -> set[str]:
        return set(network.state_dict())
