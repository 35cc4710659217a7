"""Any architecture that timm has built in."""

import difflib
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from fedwright.api.images import Preprocessing
from fedwright.common.errors import InputError
from fedwright.models.network import Network


def hub_repository(name: str) -> str | None:
    config = _config(name)
    return config.hf_hub_id if config else None


def require_scaling(name: str, given: Preprocessing) -> None:
    """Refuse published weights that are newer than `api/planning/timm_models.csv`, unless they get the right pixels."""
    config = _config(name)
    if len(config.mean) == 3 and not np.allclose([config.mean, config.std], [given.mean, given.std]):
        raise InputError(
            f"spec.model.name: the weights of timm/{name} are newer than this release, which would scale their pixels "
            "wrongly; choose other weights, or upgrade fedwright",
            reason="WeightsUnusable",
        )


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
    try:
        return timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        architecture = name.partition(".")[0]
        known = ", ".join(f"timm/{each}" for each in [architecture, *timm.list_pretrained(f"{architecture}.*")])
        raise InputError(f"spec.model.name: timm has no weights named {name}; use one of {known}") from None


def _create(name: str, image_size: int, weights: dict[str, Tensor] | None, **options: Any) -> nn.Module:
    config = _config(name)
    resized = config and config.fixed_input_size and config.input_size[-1] != image_size
    size: dict[str, Any] = {"img_size": image_size} if resized else {}
    if weights is None:
        return timm.create_model(name, **size, **options)
    # The weights are handed over, so that timm adapts them but never downloads or unpickles anything.
    overlay: dict[str, Any] = {"custom_load": False, "label_offset": 0, "num_classes": _classes_in(weights, config)}

    def load(**options: Any) -> nn.Module:
        handed = overlay | {"state_dict": dict(weights)}
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=handed, **size, **options)

    try:
        load(num_classes=overlay["num_classes"])  # timm passes over missing tensors unless the head is kept as it is
    except (RuntimeError, KeyError) as error:
        raise InputError(
            f"spec.model.weights: the weights do not fit timm/{name} at {image_size} px "
            f"({' '.join(str(error).split())[:300]}). Give a safetensors file of this architecture's state dict, under "
            "timm's names, or leave task.imageSize at the size that they were trained at",
            reason="WeightsUnusable",
        ) from error
    return load(**options)


def _classes_in(weights: dict[str, Tensor], config: Any) -> int:
    """The outputs of the head that the weights were saved with, or 0 without one."""
    heads = config.classifier if config and config.classifier else ()
    names = (f"{head}.weight" for head in ([heads] if isinstance(heads, str) else heads))
    return next((len(weights[name]) for name in names if name in weights), 0)
