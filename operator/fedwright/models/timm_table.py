"""Writes `api/planning/timm_models.csv` from the installed timm: `python -m fedwright.models.timm_table`."""

import csv

import timm
import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from fedwright.api.planning.timm_models import TABLE, Family


def rows(architecture: str) -> list[list[object]]:
    """The architecture with its default weights, and each tag whose weights expect other pixels."""
    with torch.device("meta"):
        model = timm.create_model(architecture)
    shape, usual = [_family(model), _patch(model)], scaling(architecture)
    tagged = [name for name in sorted(timm.list_pretrained(f"{architecture}.*")) if scaling(name) != usual]
    return [[name, *shape, *scaling(name)] for name in [architecture, *tagged]]


def scaling(name: str) -> list[str]:
    """The mean and the deviation, or nothing where no weights for colour images are published."""
    config = timm.models.get_pretrained_cfg(name)
    if config is None or not config.has_weights or len(config.mean) != 3:
        return ["", ""]
    return [" ".join(str(round(float(value), 8)) for value in each) for each in (config.mean, config.std)]


def _family(model: nn.Module) -> Family:
    names = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    attends = any("qkv" in name or "attn" in name or "q_proj" in name for name in names)
    if any(isinstance(layer, _BatchNorm) for layer in model.modules()):
        return "other" if any(isinstance(layer, nn.LayerNorm) for layer in model.modules()) else "batchNorm"
    return "transformer" if attends else "other"


def _patch(model: nn.Module) -> int:
    """The side of the squares that the first layer cuts an image into, or 1."""
    first = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    if first and first.in_channels == 3 and first.kernel_size == first.stride and first.padding == (0, 0):
        return first.stride[0]
    return 1


def main() -> None:
    with TABLE.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["name", "family", "patch", "mean", "std"])
        for architecture in timm.list_models():
            table.writerows(rows(architecture))


if __name__ == "__main__":
    main()
