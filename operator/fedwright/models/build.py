"""From a model's name to its network. Nothing here downloads: pretrained weights are handed in."""

from importlib import import_module

import torch
from torch import Tensor, nn

from fedwright.api.catalog import MODELS, PLUGIN_PREFIX, TIMM_PREFIX, require_fit
from fedwright.api.resources.task import Head
from fedwright.common.errors import InputError
from fedwright.models import plugin
from fedwright.models.network import Network, cut_head, head_names
from fedwright.tasks.cephalometry import network as landmarks

Weights = dict[str, Tensor]


def build(name: str, head: Head, classes: int, image_size: int, weights: Weights | None = None) -> Network:
    require_fit(name, head, image_size)
    if name.startswith(TIMM_PREFIX):
        return _from_timm(name, head, classes, image_size, weights)
    if name.startswith(PLUGIN_PREFIX):
        family = None
        classifier = plugin.classifier(name.removeprefix(PLUGIN_PREFIX), classes, image_size)
    else:
        module, factory = MODELS[name].factory.split(":")
        family = import_module(f"fedwright.models.{module}")
        classifier = getattr(family, factory)(classes, image_size)
    if weights is not None:
        _load_pretrained(name, classifier, weights, getattr(family, "OPTIONAL_LAYERS", ()))
    if head == "class":
        network = cut_head(classifier)
        network.plain_layout = family is None and not plugin.takes_channels_last(network, image_size)
        return network
    assert family is not None
    return landmarks.LandmarkNetwork(landmarks.Stages(family.stages(classifier)), image_size)


def hub_repository(name: str) -> str | None:
    """Where a model's ImageNet weights are published."""
    if name.startswith(TIMM_PREFIX):
        from fedwright.models import timm

        return timm.hub_repository(name.removeprefix(TIMM_PREFIX))
    return MODELS[name].hub if name in MODELS else None


def count_parameters(name: str, classes: int, image_size: int) -> int:
    with torch.device("meta" if name in MODELS else "cpu"):
        return sum(parameter.numel() for parameter in build(name, "class", classes, image_size).parameters())


def _from_timm(name: str, head: Head, classes: int, image_size: int, weights: Weights | None) -> Network:
    from fedwright.models import timm

    architecture = name.removeprefix(TIMM_PREFIX)
    try:
        if head == "class":
            return timm.network(architecture, classes, image_size, weights)
        return landmarks.LandmarkNetwork(timm.feature_maps(architecture, image_size, weights), image_size)
    except (RuntimeError, AssertionError, TypeError, KeyError, ValueError) as error:  # how timm refuses a size
        raise InputError(
            f"spec.model: timm cannot build {architecture} with the {head} head at {image_size} px "
            f"({str(error)[:300]}); check task.imageSize and task.head"
        ) from error


def _load_pretrained(name: str, classifier: nn.Module, weights: Weights, optional: tuple[str, ...]) -> None:
    """Load every layer but the head, which stays random because the classes are new."""
    head = tuple(f"{layer}." for layer in head_names(classifier))
    own = {key: t for key, t in classifier.state_dict(keep_vars=True).items() if not key.startswith(head)}
    fitting = {key: weights[key] for key, t in own.items() if key in weights and weights[key].shape == t.shape}
    filled = {id(own[key]) for key in fitting}  # a file holds a tied tensor under any one of its names
    # Tensors left over count too: a deeper network of the same family has all of this one's names and shapes.
    wrong = [key for key, t in own.items() if id(t) not in filled] + [key for key in weights if key not in own]
    wrong = [key for key in wrong if not key.startswith(head + optional) and not key.endswith("num_batches_tracked")]
    if wrong:
        raise InputError(
            f"spec.model.weights: the file does not fit {name}: {len(wrong)} tensors are missing, misshapen or left "
            f"over, such as {wrong[0]!r:.100}. Give a safetensors file of this architecture's state dict"
            + ", under torchvision's names"
            * (name in MODELS),
            reason="WeightsUnusable",
        )
    classifier.load_state_dict(fitting, strict=False)
