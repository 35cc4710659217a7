"""Any architecture that timm has built in."""

import difflib
from typing import Any

import timm
import torch
from torch import Tensor, nn

from fedwright.errors import InputError
from fedwright.models.network import Network


def hub_repository(name: str) -> str | None:
    config = _config(name)
    return config.hf_hub_id if config else None


def network(name: str, classes: int, image_size: int, weights: dict[str, Tensor] | None) -> Network:
    body = _create(name, image_size, weights, num_classes=0).eval()
    with torch.no_grad():
        width = body(torch.zeros(1, 3, image_size, image_size)).shape[1]
    return Network(body, nn.Linear(width, classes))


def feature_maps(name: str, image_size: int, weights: dict[str, Tensor] | None) -> nn.Module:
    """A module that returns the network's feature maps, finest first."""
    return _create(name, image_size, weights, features_only=True)


def _config(name: str) -> Any:
    if not timm.is_model(name):
        close = difflib.get_close_matches(name, timm.list_models(), n=3)
        hint = f"did you mean timm/{', timm/'.join(close)}?" if close else "timm.list_models() lists them"
        raise InputError(f"spec.model.name: timm has no architecture {name}; {hint}")
    return timm.models.get_pretrained_cfg(name)


def _create(name: str, image_size: int, weights: dict[str, Tensor] | None, **options: Any) -> nn.Module:
    config = _config(name)
    if config and config.fixed_input_size and config.input_size[-1] != image_size:
        options["img_size"] = image_size
    if weights is not None:  # handed over, so that timm adapts them but never downloads or unpickles anything
        options["pretrained_cfg_overlay"] = {"state_dict": dict(weights), "custom_load": False}
    model: nn.Module = timm.create_model(name, pretrained=weights is not None, **options)
    return model
