"""From a model's name to its network. Nothing here downloads: pretrained weights are handed in."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor, nn

from fedwright.api.catalog import MODELS, PLUGIN_PREFIX, TIMM_PREFIX, require_fit
from fedwright.common.errors import InputError
from fedwright.models import plugin
from fedwright.models.network import Network, Stages, cut_head, head_names
from fedwright.tasks import kind_with

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Encoder:
    """A model that is yet to be built, in whichever form a task's head needs."""

    name: str
    outputs: int
    image_size: int
    weights: Weights | None = None

    def with_linear_head(self) -> Network:
        """The pooled features, and one linear layer from them to the outputs."""
        if self.name.startswith(TIMM_PREFIX):
            from fedwright.models import timm

            return timm.network(self.name.removeprefix(TIMM_PREFIX), self.outputs, self.image_size, self.weights)
        classifier, family = self._classifier()
        network = cut_head(classifier)
        network.plain_layout = family is None and not plugin.takes_channels_last(network, self.image_size)
        return network

    def feature_maps(self) -> nn.Module:
        """A module that returns the model's feature maps, finest first."""
        if self.name.startswith(TIMM_PREFIX):
            from fedwright.models import timm

            return timm.feature_maps(self.name.removeprefix(TIMM_PREFIX), self.image_size, self.weights)
        classifier, family = self._classifier()
        assert family is not None
        return Stages(family.stages(classifier))

    def _classifier(self) -> tuple[nn.Module, ModuleType | None]:
        """The model as it was published, and the module that defines it if it is built in."""
        if self.name.startswith(PLUGIN_PREFIX):
            family = None
            classifier = plugin.classifier(self.name.removeprefix(PLUGIN_PREFIX), self.outputs, self.image_size)
        else:
            module, factory = MODELS[self.name].factory.split(":")
            family = import_module(f"fedwright.models.{module}")
            classifier = getattr(family, factory)(self.outputs, self.image_size)
        if self.weights is not None:
            _load_pretrained(self.name, classifier, self.weights, getattr(family, "OPTIONAL_LAYERS", ()))
        return classifier, family


def build(name: str, head: str, outputs: int, image_size: int, weights: Weights | None = None) -> Network:
    require_fit(name, head, image_size)
    try:
        return kind_with(head).objective.network(Encoder(name, outputs, image_size, weights))
    except (RuntimeError, AssertionError, TypeError, KeyError, ValueError) as error:  # how timm refuses a size
        if not name.startswith(TIMM_PREFIX):
            raise
        raise InputError(
            f"spec.model: timm cannot build {name.removeprefix(TIMM_PREFIX)} with the {head} head at {image_size} px "
            f"({str(error)[:300]}); check task.imageSize and task.head"
        ) from error


def hub_repository(name: str) -> str | None:
    """Where a model's ImageNet weights are published."""
    if name.startswith(TIMM_PREFIX):
        from fedwright.models import timm

        return timm.hub_repository(name.removeprefix(TIMM_PREFIX))
    return MODELS[name].hub if name in MODELS else None


def count_parameters(name: str, outputs: int, image_size: int) -> int:
    with torch.device("meta" if name in MODELS else "cpu"):
        network = Encoder(name, outputs, image_size).with_linear_head()
    return sum(parameter.numel() for parameter in network.parameters())


def _load_pretrained(name: str, classifier: nn.Module, weights: Weights, optional: tuple[str, ...]) -> None:
    """Load every layer but the head, which stays random because the outputs are new."""
    head = tuple(f"{layer}." for layer in head_names(classifier))
    own = {key: t for key, t in classifier.state_dict(keep_vars=True).items() if not key.startswith(head)}
    fitting = {key: weights[key] for key, t in own.items() if key in weights and weights[key].shape == t.shape}
    filled = {id(own[key]) for key in fitting}  # a file holds a tied tensor under any one of its names
    # Tensors left over count too: a deeper network of the same family has all of this one's names and shapes.
    wrong = [key for key, t in own.items() if id(t) not in filled] + [key for key in weights if key not in own]
    wrong = [key for key in wrong if not key.startswith(head + optional) and not key.endswith("num_batches_tracked")]
    if wrong:
        names = ", under torchvision's names" if name in MODELS else ""
        raise InputError(
            f"spec.model.weights: the file does not fit {name}: {len(wrong)} tensors are missing, misshapen or left "
            f"over, such as {wrong[0]!r:.100}. Give a safetensors file of this architecture's state dict{names}",
            reason="WeightsUnusable",
        )
    classifier.load_state_dict(fitting, strict=False)
