"""Rules for where pods run."""

from fedwright.api.base import GROUP
from fedwright.api.rule import Rule

_OURS = (f"{GROUP}/", "app.kubernetes.io/managed-by", "app.kubernetes.io/component")

PLACEMENT_RULES: tuple[Rule, ...] = (
    Rule(
        tuple(f"{pod}.{field}" for pod in ("server", "sites[]") for field in ("labels", "annotations")),
        f"the operator sets {GROUP}/*, {_OURS[1]} and {_OURS[2]} itself; use other keys",
        "!@.exists(key, " + " || ".join(f"key.startsWith('{each}')" for each in _OURS) + ")",
        lambda keys, _: not any(key.startswith(_OURS) for key in keys),
    ),
)
