"""Rules for `task.operatingPoint`."""

from fedwright.api.rules.rule import Rule

OPERATING_POINT_RULES = (
    Rule(
        ("task.operatingPoint",),
        "one threshold meets one target; set either sensitivity or specificity",
        "has(@.sensitivity) != has(@.specificity)",
        lambda point, _: (point.sensitivity is None) != (point.specificity is None),
    ),
    Rule(
        ("task",),
        "the landmark head's class is the one that the ANB angle falls in; remove task.operatingPoint, or set "
        "task.head: class",
        "!has(@.operatingPoint) || !has(@.anbStandard) || has(@.head) && @.head == 'class'",
        lambda task, _: not (task.operating_point and task.anb_standard) or task.head == "class",
    ),
)
