"""From a model's name to its network. Nothing here downloads: pretrained weights are handed in."""

from importlib import import_module

import torch
from torch import Tensor, nn

from fedwright.api.catalog import MODELS, PLUGIN_PREFIX, TIMM_PREFIX
from fedwright.api.task import Head
from fedwright.errors import InputError
from fedwright.models import landmarks, plugin
from fedwright.models.network import Network, cut_head, last_linear

Weights = dict[str, Tensor]


def build(name: str, head: Head, classes: int, image_size: int, weights: Weights | None = None) -> Network:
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
        _load_pretrained(name, classifier, weights, getattr(family, "NEW_LAYERS", ()))
    if head == "class":
        return cut_head(classifier)
    if family is None or not MODELS[name].feature_maps:
        raise InputError(f"spec.model.name: {name} cannot carry the landmark head; use resnet18, or task.head: class")
    return landmarks.network(landmarks.Stages(family.stages(classifier)), image_size)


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
        return landmarks.network(timm.feature_maps(architecture, image_size, weights), image_size)
    except (RuntimeError, AssertionError, TypeError, KeyError) as error:  # how timm refuses a size, tag or weights
        raise InputError(
            f"spec.model: timm cannot build {architecture} with the {head} head at {image_size} px "
            f"({str(error)[:300]}); check task.imageSize, task.head and model.weights"
        ) from error


def _load_pretrained(name: str, classifier: nn.Module, weights: Weights, new_layers: tuple[str, ...]) -> None:
    """Load every layer but the head, which stays random because the classes are new."""
    fresh = (*new_layers, f"{last_linear(classifier)}.")
    wanted = {
        key: value
        for key, value in classifier.state_dict().items()
        if not key.startswith(fresh) and not key.endswith("num_batches_tracked")
    }
    wrong = [key for key, value in wanted.items() if key not in weights or weights[key].shape != value.shape]
    if wrong:
        raise InputError(
            f"spec.model.weights: {len(wrong)} of {name}'s {len(wanted)} tensors are missing or misshapen, such as "
            f"{wrong[0]}; give a safetensors file of this architecture's state dict, under torchvision's names",
            reason="WeightsUnusable",
        )
    classifier.load_state_dict({key: weights[key] for key in wanted}, strict=False)
