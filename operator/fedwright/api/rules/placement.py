"""Rules for where sites run: their pods, and other clusters."""

from fedwright.api.base import GROUP
from fedwright.api.resources.sites import Data, Site
from fedwright.api.rules.rule import Rule, distinct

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


SHARED_FIELDS = ("name", "member", "training", "shareLocalModel")
"""What an experiment may say of a member's site, beside `data.dataset`."""

_SITE = [field.alias for field in Site.model_fields.values() if field.alias not in (*SHARED_FIELDS, "data")]
_DATA = [f"data.{field.alias}" for field in Data.model_fields.values() if field.alias != "dataset"]


def _only_asks(site: Site) -> bool:
    given = site.model_dump(exclude_unset=True)
    return {*given} <= {*SHARED_FIELDS, "data"} and {*given["data"]} == {"dataset"}


MEMBERS_RULES = (
    Rule(
        ("sites[]",),
        "a member's hospital chooses its own images, volumes, nodes and GPUs; give it only name, member, "
        "data: {dataset: NAME}, training and shareLocalModel",
        f"!has(@.member) || has(@.data.dataset) && !({' || '.join(f'has(@.{name})' for name in _SITE + _DATA)})",
        lambda site, _: not site.member or _only_asks(site),
        "cluster",
    ),
    Rule(
        ("sites[]",),
        "data.dataset names what a member offers; set member, or name the images with data.claimName",
        "!has(@.data.dataset) || has(@.member)",
        lambda site, _: not site.data.dataset or site.member,
        "cluster",
    ),
    Rule(
        ("sites",),
        "two sites are the same member; list each member once",
        "@.all(a, !has(a.member) || @.exists_one(b, has(b.member) && a.member == b.member))",
        lambda sites, _: distinct(site.member for site in sites),
        "cluster",
    ),
)
