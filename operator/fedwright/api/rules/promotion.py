"""Rules for warm starts and the promotion gate."""

from fedwright.api.rules.rule import Rule

INCOMPLETE = ["fedbn", "fedmri", "fedmri-exact"]
"""The strategies whose global model cannot predict without a site's private part."""
_PLACES = ("startFrom", "promotion.registry")
_BUCKET = "s3://"

PROMOTION_RULES = (
    Rule(
        ("promotion",),
        "a study trains many models, and the gate judges one; remove study or promotion",
        "!has(spec.study)",
        lambda _, spec: spec.study is None,
    ),
    Rule(
        ("promotion",),
        f"{', '.join(INCOMPLETE)} keep part of the model at each site, so there is no one model to promote; choose "
        "another strategy",
        f"!(spec.?strategy.?name.orValue('') in {INCOMPLETE})",
        lambda _, spec: spec.strategy.name not in INCOMPLETE,
    ),
    Rule(  # not in CEL, since a schedule fills it in
        ("promotion",),
        "it does not say where the versions are kept; set registry",
        None,
        lambda promotion, _: promotion.registry,
    ),
    Rule(
        _PLACES,
        "in a cluster, models are in a bucket; give an s3:// URL",
        f"@.startsWith('{_BUCKET}')",
        lambda place, _: place.startswith(_BUCKET),
        "cluster",
    ),
    Rule(
        _PLACES,
        "it is neither a path nor an s3:// URL; give one of these",
        None,
        lambda place, _: ("://" not in place or place.startswith(_BUCKET)) and "\0" not in place,
        "local",
    ),
)
