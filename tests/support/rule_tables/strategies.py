"""Specs that the rules for robust strategies refuse and accept."""

from tests.support.cluster_specs import Bad

THREE = {"sites": [{"name": name, "data": {"claimName": "scans", "path": name}} for name in "abc"]}
MASKED = THREE | {"privacy.secureAggregation": True}

BAD = [
    Bad({"strategy.name": "median"}, "strategy", "at least 3 sites"),
    Bad(THREE | {"strategy.name": "trimmed-mean", "minSites": 2}, "strategy", "raise minSites"),
    Bad(THREE | {"strategy": {"name": "trimmed-mean", "settings": {"trim": 0.6}}}, "strategy", "trim at most 0.5"),
    Bad(MASKED | {"strategy.name": "median"}, "privacy.secureAggregation", "reads each site's update"),
    Bad(MASKED | {"study.strategies": [{}, {"name": "trimmed-mean"}]}, "privacy.secureAggregation", "fedavg, fedprox"),
]
GOOD = [
    THREE | {"strategy.name": "median", "privacy.differential": {"epsilon": 8}},
    THREE | {"strategy": {"name": "trimmed-mean", "settings": {"trim": 0.3}}, "minSites": 3},
]
