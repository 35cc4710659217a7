"""A stored model, loaded from its one file."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fedwright.api.catalog import MODELS
from fedwright.api.model_card import ModelCard
from fedwright.common.errors import InputError
from fedwright.inference.model_file import model_file, opened, read_card
from fedwright.models import group_norm, weights
from fedwright.models.build import build
from fedwright.models.network import channels_last
from fedwright.strategies import site_half
from fedwright.tasks import kind_with
from fedwright.training.view import View

_DRAWS = {Tensor.normal_, Tensor.uniform_, nn.init.normal_, nn.init.uniform_, nn.init.kaiming_uniform_}


class LoadedModel(nn.Module):
    """From decoded bytes to its kind's named outputs."""

    def __init__(self, card: ModelCard, network: nn.Module) -> None:
        super().__init__()
        self.card, self.network, self.view = card, network, View(card.preprocessing)
        self.objective = kind_with(card.head).objective.of_model(card)

    def outputs(self, pixels: Tensor, extents: Tensor | None = None) -> Tensor:
        """The network's, before calibration. `extents` matter only to a preprocessing with a central crop."""
        output: Tensor = self.network(self.view(pixels, extents))
        return output

    def forward(self, pixels: Tensor, extents: Tensor | None = None) -> dict[str, Tensor]:
        return self.objective.predict(self.outputs(pixels, extents), self.card.calibration)


class _Undrawn(TorchFunctionMode):
    """Skips drawing random first weights, which takes longer than loading the real ones."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _DRAWS and isinstance(tensor := args[0] if args else kwargs["tensor"], nn.Parameter):
            tensor.data.zero_()
            return tensor
        return func(*args, **kwargs or {})


def load_model(path: Path) -> LoadedModel:
    """`path` is a model file, or a result folder that holds one."""
    file, card = model_file(path), read_card(path)
    with opened(file, "pt") as stored:
        tensors = {name: stored.get_tensor(name) for name in list(stored.keys())}
    try:
        # Other people's models may depend on what they draw.
        with torch.random.fork_rng([]), _Undrawn() if card.model in MODELS else nullcontext():
            network = build(card.model, card.head, len(card.classes), card.preprocessing.size)
    except InputError as error:
        raise InputError(f"{file} holds a {card.model}, which cannot be built here: {error}") from error
    if card.group_norm:
        group_norm.convert(network)
    strategy = site_half(card.strategy)
    strategy.adapt(network)
    module = strategy.personalize(network) if card.site else network
    state = module.state_dict()
    try:
        weights.fill(state, tensors)
    except ValueError as error:
        raise InputError(f"{file} does not hold the {card.model} that its metadata names: {error}") from error
    if broken := [name for name, tensor in state.items() if tensor.sum().isnan()]:
        raise InputError(f"{file} is damaged: {broken[0]} holds values that are not numbers; copy the model again")
    return channels_last(LoadedModel(card, module).eval())
