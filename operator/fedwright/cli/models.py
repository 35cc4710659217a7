"""`fedwright models`."""

import json

from fedwright.api.catalog import MODELS, PLUGIN_PREFIX, TIMM_PREFIX
from fedwright.models import plugin
from fedwright.models.build import count_parameters

_IMAGE_SIZE = 224


def models_command(classes: int, as_json: bool) -> None:
    names = [*MODELS, *(PLUGIN_PREFIX + name for name in plugin.names())]
    counts = {name: count_parameters(name, classes, _IMAGE_SIZE) for name in names}
    if as_json:
        print(json.dumps([{"name": name, "parameters": count} for name, count in counts.items()]))
        return
    width = max(map(len, names))
    print(f"{'name':{width}}  {'parameters':>11}  ImageNet weights")
    for name, count in counts.items():
        print(f"{name:{width}}  {count:>11,}  {(name in MODELS and MODELS[name].hub) or 'from model.weights'}")
    print(f"\nParameters are for {classes} classes. {TIMM_PREFIX}<name> names any architecture of timm.")
