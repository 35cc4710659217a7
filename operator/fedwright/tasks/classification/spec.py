"""Classification's fields, rules and metrics."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from fedwright.api.base import Document
from fedwright.api.catalog import Output
from fedwright.api.rules.rule import Rule
from fedwright.tasks.interface.spec import CEL_KEY, Fields, Metric, OutputName, Spec, class_key, output_names

if TYPE_CHECKING:
    from fedwright.api.resources.task import Task

Label = Annotated[str, Field(max_length=64)]

SKELETAL_CLASSES = ("I", "II", "III")
_NORMAL = {"normal", "healthy", "control", "negative", "benign", "no", "none", "false", "0", "no finding", "no disease"}
_OF_ONE_CLASS = "Of the second class if there are two, or else of the class where it is lowest."


def is_normal(name: str) -> bool:
    """Whether a class's name says that there is no disease."""
    return class_key(name).replace("_", " ").replace("-", " ") in _NORMAL


def normal_class(classes: list[str]) -> int | None:
    """The class without disease, if exactly one is named so. Of the skeletal classes, it is I."""
    named = [index for index, name in enumerate(classes) if is_normal(name)]
    if set(classes) == set(SKELETAL_CLASSES):
        return classes.index("I")
    return named[0] if len(named) == 1 else None


class OperatingPoint(Document):
    """One target for the threshold between the healthy class and all others. It counts images."""

    sensitivity: float | None = Field(None, gt=0, lt=1)
    """The share of diseased images that must be flagged."""
    specificity: float | None = Field(None, gt=0, lt=1)
    """The share of healthy images that must not be flagged."""

    @property
    def target(self) -> float:
        return self.sensitivity or self.specificity or 0.0

    def __str__(self) -> str:
        return f"a {'sensitivity' if self.sensitivity else 'specificity'} of {self.target:g}"


class ClassificationTask(Fields):
    classes: list[OutputName] = output_names(2, 100)
    """Required for classification: the classes, in the order of the model's outputs. With two, the second is the
    positive one."""
    operating_point: OperatingPoint | None = None
    """Sets the model's threshold for a sensitivity or a specificity on validation data. The healthy class is the one
    with a name like `normal`, or else the first. Without it, every class counts alike, however rare."""


class ClassificationData(Fields):
    label_map: dict[Label, OutputName] = Field({}, max_length=200)
    """This site's own labels, and the class in `task.classes` that each means. `""` is an empty label."""
    ignore_labels: list[Label] = Field([], max_length=200)
    """Labels whose images are left out, with `""` for an empty one. Any other label that is not a class is an error."""


class ClassificationSpec(Spec):
    name = "classification"
    task_fields: tuple[type[Fields], ...] = (ClassificationTask,)
    data_fields: tuple[type[Fields], ...] = (ClassificationData,)

    heads: tuple[str, ...] = ("class",)
    head_title = "the class head"
    output: Output = "logits"

    metrics = (
        Metric("auc", "AUC", "The area under the ROC curve.", chance=0.5),
        Metric("accuracy", "accuracy", "The share that is classified correctly."),
        Metric("balancedAccuracy", "balanced accuracy", "The mean of the classes' sensitivities."),
        Metric("sensitivity", "sensitivity", _OF_ONE_CLASS),
        Metric("specificity", "specificity", _OF_ONE_CLASS),
    )
    selection = "auc"
    gate_metrics = ("auc", "balancedAccuracy")  # the AUC alone would miss a model that ranks well and decides badly

    purpose = "to tell apart {outputs}"
    figures_sent = "counts of answers by class and score"
    withheld = "The counts of a class with fewer than {least} patients in a split are withheld; totals are not."

    def outputs(self, task: Task) -> list[str]:
        return [name.strip() for name in ClassificationTask.of(task).classes]

    def rules(self) -> tuple[Rule, ...]:
        return (
            *self.output_rules("classes", "class"),
            Rule(
                ("sites[].data",),
                "labelMap maps a label to something that is not in task.classes; write it as {label: class}",
                # CEL folds the case of ASCII only, so it leaves other names to the operator.
                f"!has(@.labelMap) || !has(spec.task.classes)"
                f" || sets.contains(spec.task.classes.map(c, c.{CEL_KEY}),"
                f" @.labelMap.map(k, !@.labelMap[k].matches('[^ -~]'), @.labelMap[k].{CEL_KEY}))",
                lambda data, spec: _maps_to_classes(data, ClassificationTask.of(spec.task).classes),
            ),
            Rule(
                ("task.operatingPoint",),
                "one threshold meets one target; set either sensitivity or specificity",
                "has(@.sensitivity) != has(@.specificity)",
                lambda point, _: (point.sensitivity is None) != (point.specificity is None),
            ),
            Rule(
                ("training.classWeights",),
                "it is for classification; remove it",
                f"@ == 'none' || {self.chosen.cel}",
                lambda weights, spec: weights == "none" or self.applies_to(spec.task),
            ),
        )


def _maps_to_classes(data: ClassificationData, classes: list[str]) -> bool:
    return not classes or {*map(class_key, data.label_map.values())} <= {*map(class_key, classes)}


SPEC = ClassificationSpec()
