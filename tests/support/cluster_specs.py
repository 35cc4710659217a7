"""One table of good and bad specs, for the rules in Python and for the same rules in a real API server."""

import copy
from dataclasses import dataclass

BASE = {
    "task": {"classes": ["normal", "amd"]},
    "sites": [
        {"name": "north", "data": {"claimName": "scans", "path": "north"}},
        {"name": "south", "data": {"claimName": "scans", "path": "south"}},
    ],
    "storage": {"url": "s3://models/amd", "secretName": "s3"},
}


def changed(changes, base=BASE):
    """`base` with values at dotted paths, where a number is an index and None removes the field."""
    spec = copy.deepcopy(base)
    for path, value in changes.items():
        *parents, name = path.split(".")
        node = spec
        for parent in parents:
            node = node[int(parent)] if parent.isdigit() else node.setdefault(parent, {})
        if value is None:
            del node[name]
        else:
            node[name] = copy.deepcopy(value)
    return spec


@dataclass(frozen=True)
class Bad:
    changes: dict
    path: str
    says: str
    server_says: str | None = None
    """Where the schema refuses it before any rule can."""
    cluster_only: bool = False
    operator_only: bool = False
    """CEL cannot tell, so the API server accepts it and the operator fails it."""

    def __str__(self):
        return ",".join(f"{key}={value}" for key, value in self.changes.items())[-70:]


CEPH = {"task": {"preset": "cephalogram", "classes": ["I", "II", "III"], "anbStandard": "isbi"}}
LANDMARKS = CEPH | {"task.head": "landmarks"}
SCAFFOLD = {"strategy.name": "scaffold"}
DATA, AT_DATA = "sites.1.data", "sites[1].data"
OWN, AT_OWN = "sites.1.training.optimizer", "sites[1].training.optimizer"
RATE = {"field": "training.optimizer.learningRate"}
DECAY, MOMENTUM, BETA = ({"field": f"training.optimizer.{name}"} for name in ("weightDecay", "momentum", "beta2"))
EPOCHS, BATCH = {"field": "training.localEpochs"}, {"field": "training.batchSize"}
MU, ALPHA = {"field": "strategy.settings.mu"}, {"field": "strategy.settings.alpha"}
SGD, AT_RANGE = {"training.optimizer.name": "sgd"}, "study.search.over[0]"


def grid(*ranges):
    return {"study.search.over": [*ranges]}


def drawn(*ranges, trials=10):
    return {"study.search": {"method": "random", "trials": trials, "over": [*ranges]}}


BAD = [
    Bad({"task.classes": ["amd", " AMD"]}, "task.classes", "list each class once"),
    Bad({"task.classes": ["ödem", "Ödem"]}, "task.classes", "list each class once", operator_only=True),
    Bad({"task.classes": ["amd", "  "]}, "task.classes[1]", "blank"),
    Bad({"task.crop": {"left": 0.6, "right": 0.5}}, "task.crop", "the crop is empty"),
    Bad({"task.crop": {"top": 0.5, "bottom": 0.5}}, "task.crop", "the crop is empty"),
    Bad(CEPH | {"task.preset": "oct"}, "task", "set task.preset: cephalogram"),
    Bad(CEPH | {"task.classes": ["II", "I", "III"]}, "task", "in this order"),
    Bad(LANDMARKS | {"task.anbStandard": None}, "task", "set task.anbStandard"),
    Bad(LANDMARKS | {"task.augmentation": "paper"}, "task", "distorts the angle"),
    Bad({"sites.1.name": "north"}, "sites", "same name"),
    Bad({f"{DATA}.synthetic": {}}, AT_DATA, "remove synthetic"),
    Bad({f"{DATA}.claimName": None}, AT_DATA, "set claimName", cluster_only=True),
    Bad({f"{DATA}.path": "../other"}, f"{AT_DATA}.path", "inside the claim", cluster_only=True),
    Bad({f"{DATA}.path": "/etc"}, f"{AT_DATA}.path", "inside the claim", cluster_only=True),
    Bad({f"{DATA}.table": "a/../../b.csv"}, f"{AT_DATA}.table", "inside the data folder"),
    Bad({f"{DATA}.table": "..\\b.csv"}, f"{AT_DATA}.table", "inside the data folder"),
    Bad({f"{DATA}.table": "C:\\b.csv"}, f"{AT_DATA}.table", "inside the data folder"),
    Bad({f"{DATA}.labelMap": {"amd": "DRUSEN"}}, AT_DATA, "not in task.classes"),
    Bad({f"{DATA}.patientPattern": "(a)", f"{DATA}.oneImagePerPatient": True}, AT_DATA, "keep one"),
    Bad({f"{DATA}.patientPattern": r"-\d+-"}, f"{AT_DATA}.patientPattern", "parentheses"),
    Bad({f"{DATA}.patientPattern": r"(?:\d+)"}, f"{AT_DATA}.patientPattern", "parentheses"),
    Bad({f"{DATA}.patientPattern": "([a)"}, f"{AT_DATA}.patientPattern", "valid regular", operator_only=True),
    Bad({f"{DATA}.split": {"test": 0.9}}, f"{AT_DATA}.split", "sum to less than 1"),
    Bad({f"{DATA}.slices": {"first": 9, "last": 8}}, f"{AT_DATA}.slices", "first at most last"),
    Bad({f"{DATA}.facing": "left"}, AT_DATA, "are for cephalograms"),
    Bad(CEPH | {"task.anbStandard": None, f"{DATA}.anbStandard": "dicle"}, AT_DATA, "set task.anbStandard too"),
    Bad({"sites.1.state.claimName": "scans"}, "sites[1].state", "cannot also hold images", cluster_only=True),
    Bad({f"sites.{i}.state.claimName": "state" for i in (0, 1)}, "sites", "each other's state", cluster_only=True),
    Bad({f"{DATA}.claimName": "fedwright-state-north"}, f"{AT_DATA}.claimName", "belong to", cluster_only=True),
    Bad({"server.resources.limits.memory": "8GB"}, "server.resources.limits", "quantity", "should match"),
    Bad({"sites.1.resources.requests.cpu": -1}, "sites[1].resources.requests", "quantity", "greater than or equal"),
    Bad({"model": {"name": "vit", "pretrained": True}}, "model", "supply model.weights"),
    Bad({"model": {"pretrained": False, "weights": "s3://a/b"}}, "model", "keep one"),
    Bad({"model.weights": "weights.safetensors"}, "model", "s3:// URL", cluster_only=True),
    Bad(LANDMARKS | {"model.name": "vit"}, "model", "cannot carry the landmark head"),
    Bad({"model.name": "inception-v3", "task.imageSize": 64}, "model", "at least 75"),
    Bad({"study.models": [{}, {"name": "alexnet"}], "task.imageSize": 32}, "study.models[1]", "at least 63"),
    Bad({"strategy.name": "fedmagic"}, "strategy", "no such strategy", "Unsupported value"),
    Bad({"strategy.settings.mu": 1}, "strategy", "fedavg has no settings"),
    Bad({"strategy": {"name": "fedprox", "settings": {"nu": 1}}}, "strategy", "use only mu"),
    Bad({"strategy": {"name": "apfl", "settings": {"alpha": 2}}}, "strategy", "alpha at most 1"),
    Bad({"strategy.name": "fedmri-exact"}, "strategy", "only `fedwright run`", cluster_only=True),
    Bad({"strategy.name": "fedbn", "model.name": "vit"}, "strategy", "needs BatchNorm"),
    Bad(
        {"study": {"strategies": [{"name": "fedbn"}], "models": [{"name": "vit"}]}}, "study.strategies[0]", "BatchNorm"
    ),
    Bad(CEPH | {"strategy.name": "apfl"}, "strategy", "set task.head: class"),
    Bad(LANDMARKS | {"strategy.name": "fedsr"}, "strategy", "set task.head: class"),
    Bad(SCAFFOLD | {"training.optimizer.name": "adam"}, "training.optimizer", "needs plain SGD"),
    Bad(SCAFFOLD | {f"{OWN}.momentum": 0.9}, AT_OWN, "needs plain SGD"),
    Bad({"training.optimizer.momentum": 0.9}, "training.optimizer", "momentum belongs to SGD"),
    Bad({"training.optimizer.name": "sgd", f"{OWN}.beta1": 0.5}, AT_OWN, "belong to adam"),
    Bad({"minSites": 3}, "minSites", "larger than the number of sites"),
    Bad({"study.baselines": ["centralized"]}, "study.baselines", "pools the images", cluster_only=True),
    Bad({"study": {"folds": 2, "repeats": 2}}, "study", "keep one"),
    Bad({"study.search": {"method": "random", "over": [RATE | {"min": 1}]}}, "study.search.over[0]", "unclear"),
    Bad({"study.search.over": [RATE | {"min": 0.1, "max": 1}]}, "study.search", "set method: random"),
    Bad(drawn(DECAY | {"min": 0, "max": 1, "scale": "log"}), AT_RANGE, "make min positive"),
    Bad(grid(RATE | {"values": [0.1]}, RATE | {"values": [0.2]}), "study.search.over", "listed twice"),
    Bad(grid(RATE | {"values": [0.1, 0]}), AT_RANGE, "above 0 and at most 10"),
    Bad(drawn(DECAY | {"min": -1, "max": 1}), AT_RANGE, "at least 0 and at most 1"),
    Bad(drawn(BETA | {"min": 0.9, "max": 1}), AT_RANGE, "below 1"),
    Bad(drawn(BETA | {"min": 0.9, "max": 0.99999}), AT_RANGE, "at most 0.9999"),
    Bad(grid(EPOCHS | {"values": [1, 1.5]}), AT_RANGE, "whole, at least 1"),
    Bad(grid(BATCH | {"values": [1e300]}), AT_RANGE, "at most 4,096"),
    Bad(grid(ALPHA | {"values": [2]}) | {"strategy.name": "apfl"}, AT_RANGE, "at least 0 and at most 1"),
    Bad(grid(MU | {"values": [1]}), AT_RANGE, "no strategy of the study"),
    Bad(grid(MU | {"values": [2]}) | {"strategy.name": "fedprox", "study.strategies": [{}]}, AT_RANGE, "no strategy"),
    Bad(grid({"field": "strategy.settings.nu", "values": [1]}), AT_RANGE, "no strategy of the study"),
    Bad(grid(MOMENTUM | {"values": [0.9]}), AT_RANGE, "momentum belongs to SGD"),
    Bad(grid(MOMENTUM | {"values": [0.9]}) | SGD | SCAFFOLD, AT_RANGE, "scaffold allows none"),
    Bad(grid(BETA | {"values": [0.9]}) | SGD, AT_RANGE, "belong to adam"),
    Bad(grid(BETA | {"values": [0.9]}) | {"study.strategies": [{"name": "scaffold"}]}, AT_RANGE, "belong to adam"),
    Bad(grid(*(each | {"values": [*range(2, 34)]} for each in (EPOCHS, BATCH))), "study", "1,000 combinations"),
    Bad(drawn(RATE | {"values": [1]}, trials=1000) | {"study.repeats": 21}, "study", "20,000 runs"),
    Bad(drawn(RATE | {"values": [1]}, trials=1000) | {"study.folds": 7, "study.newcomers": True}, "study", "20,000"),
]

GOOD = [
    {},
    {DATA: {"synthetic": {}}},
    {f"{DATA}.labelMap": {"DRUSEN": " AMD"}, f"{DATA}.patientPattern": r"-(?P<id>\d+)-"},
    {"task.classes": ["normal", "ödem"], f"{DATA}.labelMap": {"DME": "Ödem"}},
    {f"{DATA}.path": "a..b/..c", f"{DATA}.table": "tables/labels.csv", f"{DATA}.split": {"test": 0.8}},
    {"task.crop": {"left": 0, "right": 1, "top": 0.5}},
    {"sites.1.resources": {"requests": {"cpu": 0.5, "memory": "1Gi"}, "limits": {"cpu": 2, "memory": "2e9"}}},
    LANDMARKS | {"model.name": "timm/convnext_tiny", f"{DATA}.anbStandard": "dicle", f"{DATA}.facing": "left"},
    CEPH | {"task.head": "class", "task.classes": ["i", "ii", "iii"], "strategy.name": "apfl"},
    {"model": {"name": "vit", "pretrained": True, "weights": "s3://models/vit.safetensors"}},
    {"strategy": {"name": "fedadam", "settings": {"beta1": 1, "tau": 0.01}}},
    SCAFFOLD | {"training.optimizer.momentum": 0},
    {"training.optimizer": {"name": "sgd", "momentum": 0.9}, OWN: {"name": "adam", "beta1": 0.5}},
    {"minSites": 2, "study": {"baselines": ["local"], "folds": 5, "search": {"over": [RATE | {"values": [0.1]}]}}},
    drawn(BETA | {"min": 0, "max": 0.9999}, BATCH | {"min": 2, "max": 4096}, trials=1000) | {"study.folds": 20},
    grid(MU | {"values": [0, 10]}, MOMENTUM | {"values": [0.9]})
    | SGD
    | {"study.strategies": [{}, {"name": "fedprox"}]},
    grid(ALPHA | {"values": [0, 1]}, EPOCHS | {"values": [1, 2.0]}) | {"strategy.name": "apfl", "suspend": True},
    {
        "task.classes": [f"class {n}" for n in range(100)],
        "sites": [
            {"name": f"s{n}", "data": {"claimName": f"d{n}", "path": "a", "labelMap": {"x": "Class 99"}}}
            | {"state": {"claimName": f"state{n}"}, "training": {"optimizer": {"beta1": 0.5}}}
            for n in range(100)
        ],
    },
]
