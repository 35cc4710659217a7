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
        self.plain_layout = False
        """Whether the body fails on channels-last tensors, as one that flattens with `view` does."""
        self.centered = False
        """Whether each image's features lose their mean."""
        self.register_state_dict_post_hook(_drop_aliases)  # type: ignore[no-untyped-call]

    def features(self, images: Tensor) -> Tensor:
        features: Tensor = self.body(images.contiguous() if self.plain_layout else images)
        features = features.float()
        return features - features.mean(1, keepdim=True) if self.centered else features

    def pretrained_layers(self) -> list[nn.Module]:
        """The layers that pretrained weights cover. One that they do not is marked `fresh`."""
        fresh = {layer for part in self.body.modules() if getattr(part, "fresh", False) for layer in part.modules()}
        return [layer for layer in self.body.modules() if layer not in fresh]

    def forward(self, images: Tensor) -> Tensor:
        features = self.features(images)
        with full_precision(images):
            output: Tensor = self.head(features)
        return output


class Stages(nn.ModuleList):
    """A backbone that returns each stage's feature map, finest first."""

    def forward(self, maps: Tensor) -> list[Tensor]:
        return [maps := stage(maps) for stage in self]


def _drop_aliases(network: nn.Module, state: dict[str, Tensor], prefix: str, metadata: object) -> None:
    """A tied parameter goes by its first name alone, or a strategy could give it two different values."""
    first_names = dict(network.named_parameters()).keys()
    for alias in dict(network.named_parameters(remove_duplicate=False)).keys() - first_names:
        del state[prefix + alias]


def channels_last(module: _Module) -> _Module:
    """Lay convolution weights out as the fastest CPU and GPU kernels want them."""
    if any(isinstance(part, Network) and part.plain_layout for part in module.modules()):
        return module
    for tensor in (*module.parameters(), *module.buffers()):
        if tensor.dim() == 4:
            tensor.data = tensor.data.to(memory_format=torch.channels_last)
    return module


def full_precision(tensor: Tensor) -> torch.autocast:
    """Heads run in float32: bfloat16's eight bits would tie scores and blur coordinates."""
    return torch.autocast(tensor.device.type, enabled=False)


def last_linear(module: nn.Module) -> str | None:
    return next((name for name, m in reversed(list(module.named_modules())) if name and isinstance(m, nn.Linear)), None)


def head_names(classifier: nn.Module) -> list[str]:
    """Every name that the last linear layer goes by."""
    name = last_linear(classifier)
    assert name is not None
    head = classifier.get_submodule(name)
    return [alias for alias, layer in classifier.named_modules(remove_duplicate=False) if layer is head]


def cut_head(classifier: nn.Module) -> Network:
    """Split an ordinary classifier before its last linear layer."""
    names = head_names(classifier)
    head = classifier.get_submodule(names[0])
    for name in names:
        classifier.set_submodule(name, nn.Identity())
    return Network(classifier, head)
