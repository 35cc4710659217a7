"""Specs that the rules for the operating point refuse and accept."""

from tests.support.cluster_specs import Bad

AT = "task.operatingPoint"
CEPHALOGRAM = {"task.preset": "cephalogram", "task.classes": ["I", "II", "III"], "task.anbStandard": "isbi"}

BAD = [
    Bad({AT: {}}, AT, "either sensitivity or specificity"),
    Bad({AT: {"sensitivity": 0.9, "specificity": 0.9}}, AT, "either sensitivity or specificity"),
    Bad(CEPHALOGRAM | {AT: {"sensitivity": 0.9}}, "task", "remove task.operatingPoint"),
]
GOOD = [
    {AT: {"sensitivity": 0.95}},
    CEPHALOGRAM | {AT: {"specificity": 0.9}, "task.head": "class"},
]
