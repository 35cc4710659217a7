"""Specs that the rules for secure aggregation refuse and accept."""

from tests.support.cluster_specs import RATE, Bad, grid
from tests.support.rule_tables.members import at

AT = "privacy.secureAggregation"
ON = {AT: True, "sites": [{"name": name, "data": {"claimName": "scans", "path": name}} for name in "abc"]}
SEARCH = grid(RATE | {"values": [0.1, 0.2]})

BAD = [
    Bad({AT: True}, AT, "at least 3 sites"),
    Bad(ON | at(0), AT, "add a second member", cluster_only=True),
    Bad(ON | {"minSites": 2}, AT, "remove minSites"),
    Bad(ON | {"strategy.name": "fedmri"}, AT, "reads each site's update"),
    Bad(ON | {"study.strategies": [{}, {"name": "fedmri"}]}, AT, "reads each site's update"),
    Bad(ON | {"study.baselines": ["local"], "sites.1.shareLocalModel": True}, AT, "remove shareLocalModel"),
    Bad(ON | {"strategy.name": "fedbn", "study.newcomers": True}, AT, "remove study.newcomers"),
    Bad(ON | SEARCH | {"sites.0.training.optimizer.learningRate": 0.1}, AT, "the sites' own training"),
    Bad(ON | {"training.compression": "float16"}, AT, "cannot be compressed"),
]
GOOD = [
    {AT: False, "minSites": 1},
    ON | {"minSites": 3, "strategy.name": "scaffold", "sites.0.training.localEpochs": 2},
    ON | SEARCH | {"study.baselines": ["local"], "study.folds": 3},
]
