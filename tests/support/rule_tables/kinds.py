"""Specs that the task kinds' rules refuse and accept."""

from tests.support.cluster_specs import AT_DATA, DATA, Bad

AGE = {"task": {"kind": "regression", "targets": ["age"]}}
OF_CLASSES, OF_NUMBERS = "is for classification", "is for regression"

BAD = [
    Bad({"task": {}}, "task.classes", "required"),
    Bad({"task": {}, f"{DATA}.labelMap": {"AMD": "amd"}}, "task.classes", "required"),
    Bad({"task": {"preset": "cephalogram", "anbStandard": "isbi"}}, "task.classes", "required"),
    Bad({"task": {"kind": "regression"}}, "task.targets", "required"),
    Bad(AGE | {"task.targets": ["age", " Age"]}, "task.targets", "list each target once"),
    Bad(AGE | {"task.targets": ["age", " "]}, "task.targets[1]", "blank"),
    Bad({"task.targets": ["age"]}, "task.targets", OF_NUMBERS),
    Bad({"training.selection": "mae"}, "training.selection", OF_NUMBERS),
    Bad(AGE | {"task.classes": ["young", "old"]}, "task.classes", OF_CLASSES),
    Bad(AGE | {"task.operatingPoint": {"sensitivity": 0.9}}, "task.operatingPoint", OF_CLASSES),
    Bad(AGE | {"task.head": "class"}, "task.head", OF_CLASSES),
    Bad(AGE | {"task.preset": "cephalogram"}, "task.preset", OF_CLASSES),
    Bad(AGE | {f"{DATA}.labelMap": {"old": "age"}}, f"{AT_DATA}.labelMap", OF_CLASSES),
    Bad(AGE | {f"{DATA}.ignoreLabels": ["?"]}, f"{AT_DATA}.ignoreLabels", OF_CLASSES),
    Bad(AGE | {"training.selection": "auc"}, "training.selection", OF_CLASSES),
    Bad(AGE | {"training.classWeights": "balanced"}, "training.classWeights", OF_CLASSES),
    Bad(AGE | {"strategy.name": "fedsr"}, "strategy", "cannot train the regression head"),
    Bad(AGE | {"study.strategies": [{"name": "apfl"}]}, "study.strategies[0]", "cannot train the regression head"),
]
GOOD = [
    AGE,
    AGE | {"privacy.differential": {"epsilon": 4}},
    AGE | {"task.targets": ["age", "axial length"], "task.preset": "oct", "model.name": "vit"},
    AGE | {"training.selection": "mae", "training.classWeights": "none", "strategy.name": "fedprox"},
    AGE | {"training.selection": "loss"},
    {"task.kind": "classification", "training.selection": "auc"},
]
