"""Specs that the rules for warm starts and the promotion gate refuse and accept."""

from tests.support.cluster_specs import Bad

GATE = {"promotion.registry": "s3://models/registry"}

BAD = [
    Bad(GATE | {"study.folds": 3}, "promotion", "remove study or promotion"),
    Bad(GATE | {"promotion.floors.r2": 0}, "promotion.floors.r2", "is for regression"),
    Bad(GATE | {"promotion.metrics": ["auc", "mae"]}, "promotion.metrics[1]", "mae is for regression"),
    Bad(GATE | {"strategy.name": "fedbn"}, "promotion", "no one model to promote"),
    Bad({"promotion.margin": 0.1}, "promotion", "set registry", operator_only=True),
    Bad({"promotion.registry": "registry"}, "promotion.registry", "s3:// URL", cluster_only=True),
    Bad({"startFrom": "out/model.safetensors"}, "startFrom", "s3:// URL", cluster_only=True),
]
GOOD = [
    GATE | {"strategy.name": "ditto", "promotion.floors.auc": 0.9, "promotion.metrics": ["sensitivity"]},
    {"startFrom": "s3://models/registry", "study.folds": 3, "strategy.name": "fedbn"},
]
