"""What the trainer and the strategies know of a model: a body that makes features, and a head."""

from typing import TypeVar

import torch
from torch import Tensor, nn

_Module = TypeVar("_Module", bound=nn.Module)


class Network(nn.Module):
    def __init__(self, body: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.body = body
        self.head = head

    def features(self, images: Tensor) -> Tensor:
        features: Tensor = self.body(images)
        return features.float()

    def forward(self, images: Tensor) -> Tensor:
        features = self.features(images)
        with full_precision(images):
            output: Tensor = self.head(features)
        return output


def channels_last(module: _Module) -> _Module:
    """Lay convolution weights out as the fastest CPU and GPU kernels want them."""
    for tensor in (*module.parameters(), *module.buffers()):
        if tensor.dim() == 4:
            tensor.data = tensor.data.to(memory_format=torch.channels_last)
    return module


def full_precision(tensor: Tensor) -> torch.autocast:
    """Heads run in float32: bfloat16's eight bits would tie scores and blur coordinates."""
    return torch.autocast(tensor.device.type, enabled=False)


def last_linear(module: nn.Module) -> str | None:
    return next((name for name, m in reversed(list(module.named_modules())) if name and isinstance(m, nn.Linear)), None)


def cut_head(classifier: nn.Module) -> Network:
    """Split an ordinary classifier before its last linear layer."""
    name = last_linear(classifier)
    assert name is not None
    head = classifier.get_submodule(name)
    classifier.set_submodule(name, nn.Identity())
    return Network(classifier, head)
