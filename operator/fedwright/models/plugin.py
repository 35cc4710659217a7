"""Users' own models, from factories that installed packages register."""

import copy
from importlib.metadata import entry_points

import torch
from torch import nn

from fedwright.common.errors import InputError
from fedwright.models.network import Network, channels_last, last_linear

ENTRY_POINT_GROUP = "fedwright.models"


def names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def classifier(name: str, classes: int, image_size: int) -> nn.Module:
    """The module that `factory(classes, image_size)` returns, checked to end in a linear layer."""
    if name not in names():
        raise InputError(
            f"spec.model.name: no installed package registers {name} in the entry point group {ENTRY_POINT_GROUP} "
            f"(found: {', '.join(names()) or 'none'}); install it for the server and for every site"
        )
    try:
        model = entry_points(group=ENTRY_POINT_GROUP)[name].load()(classes, image_size)
        usable = isinstance(model, nn.Module) and _ends_in_linear(model, classes, image_size)
    except Exception as error:  # the package's own code, which may raise anything
        raise InputError(
            f"spec.model.name: plugin/{name} fails with {type(error).__name__}: {str(error)[:300]}. Its factory is "
            f"called as factory({classes}, {image_size}), and its model is given [batch, 3, {image_size}, "
            f"{image_size}] images; correct the package, or task.imageSize"
        ) from error
    if not (usable and isinstance(model, nn.Module)):
        raise InputError(
            f"spec.model.name: the factory of plugin/{name} must return a torch.nn.Module whose output is that of "
            f"its last torch.nn.Linear: {classes} logits, with no softmax"
        )
    return model


def takes_channels_last(network: Network, image_size: int) -> bool:
    images = torch.zeros(2, 3, image_size, image_size).to(memory_format=torch.channels_last)
    try:
        with torch.no_grad():
            channels_last(copy.deepcopy(network)).eval()(images)
    except RuntimeError:
        return False
    return True


def _ends_in_linear(model: nn.Module, classes: int, image_size: int) -> bool:
    if (name := last_linear(model)) is None:
        return False
    seen: list[torch.Tensor] = []
    with model.get_submodule(name).register_forward_hook(lambda _m, _i, output: seen.append(output)), torch.no_grad():
        output = model.eval()(torch.zeros(2, 3, image_size, image_size))
    return len(seen) == 1 and output is seen[0] and output.shape == (2, classes)
