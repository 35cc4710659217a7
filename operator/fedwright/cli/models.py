"""`fedwright models`."""

import json
import sys

from fedwright.api.catalog import MODELS, PLUGIN_PREFIX, TIMM_PREFIX
from fedwright.common.errors import InputError
from fedwright.models import plugin
from fedwright.models.build import count_parameters

_IMAGE_SIZE = 224


def models_command(classes: int, as_json: bool) -> None:
    counts = {}
    for name in [*MODELS, *(PLUGIN_PREFIX + name for name in plugin.names())]:
        try:
            counts[name] = count_parameters(name, classes, _IMAGE_SIZE)
        except InputError as error:  # one package's fault must not hide the other models
            print(f"warning: {name} is left out: {error}", file=sys.stderr)
    if as_json:
        print(json.dumps([{"name": name, "parameters": count} for name, count in counts.items()]))
        return
    width = max(map(len, counts))
    print(f"{'name':{width}}  {'parameters':>11}  ImageNet weights")
    for name, count in counts.items():
        print(f"{name:{width}}  {count:>11,}  {(name in MODELS and MODELS[name].hub) or 'from model.weights'}")
    print(f"\nParameters are for {classes} classes. {TIMM_PREFIX}<name> names any architecture of timm.")
