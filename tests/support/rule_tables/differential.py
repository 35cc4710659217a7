"""Specs that the rules for differential privacy refuse and accept."""

from tests.support.cluster_specs import Bad

ON = {"privacy.differential": {"epsilon": 8}}

BAD = [
    Bad(ON | {"strategy.name": "fedbn"}, "strategy", "differential privacy replaces"),
    Bad(ON | {"study.strategies": [{"name": "fedavg"}, {"name": "fedsr"}]}, "study.strategies[1]", "noisy gradient"),
    Bad(ON | {"training.classWeights": "balanced"}, "training.classWeights", "without noise"),
    Bad(ON | {"study.newcomers": True}, "study.newcomers", "outside its privacy budget"),
]
GOOD = [
    ON,
    ON | {"training.classWeights": "none", "study": {"baselines": ["local"], "folds": 3, "newcomers": False}},
    {"privacy.differential": {"epsilon": 0.5, "delta": 1e-7, "clipNorm": 2, "maxImagesPerPatient": 3, "layers": "all"}},
]
