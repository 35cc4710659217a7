"""Rules for where pods run."""

from fedwright.api.base import GROUP
from fedwright.api.rule import Rule

_OURS = (f"{GROUP}/", "app.kubernetes.io/managed-by", "app.kubernetes.io/component")

GPU_RULE = Rule(
    ("sites[]",),
    "gpuResource only names the kind of GPU; set gpus: 1 as well, or remove it",
    "!has(@.gpuResource) || has(@.gpus) && @.gpus > 0",
    lambda site, _: not site.gpu_resource or site.gpus,
)
"""A hospital's own settings are held to it too."""

PLACEMENT_RULES: tuple[Rule, ...] = (
    GPU_RULE,
    Rule(
        tuple(f"{pod}.{field}" for pod in ("server", "sites[]") for field in ("labels", "annotations")),
        f"the operator sets {GROUP}/*, {_OURS[1]} and {_OURS[2]} itself; use other keys",
        "!@.exists(key, " + " || ".join(f"key.startsWith('{each}')" for each in _OURS) + ")",
        lambda keys, _: not any(key.startswith(_OURS) for key in keys),
    ),
)
