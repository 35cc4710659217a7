"""A site that was left out of training: it freezes the shared part, and fits only its private one."""

from torch import Tensor

from fedwright.strategies.fedavg import Learner
from fedwright.tasks.interface.objective import Batch


def newcomer_to(strategy: type[Learner]) -> type[Learner]:
    class Newcomer(Learner):
        private_names = strategy.private_names

        def parameters(self) -> list[Tensor]:
            for parameter in self.shared.values():
                parameter.requires_grad_(False)
            return [parameter for parameter in self.network.parameters() if parameter.requires_grad]

        def loss(self, batch: Batch) -> Tensor:
            private = self.private_names(self.network)
            for name, layer in self.network.named_modules():  # shared running statistics are frozen too
                if any(f"{name}.{key}" not in private for key, _ in layer.named_buffers(recurse=False)):
                    layer.training = False
            return super().loss(batch)

    return Newcomer
