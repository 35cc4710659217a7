"""Cephalometry's fields, defaults and rules. It is classification with `preset: cephalogram`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from fedwright.api.catalog import IMAGENET
from fedwright.api.planning.recipe import Augmentation, Recipe
from fedwright.api.rules.rule import Rule
from fedwright.tasks.classification.spec import SKELETAL_CLASSES, ClassificationSpec
from fedwright.tasks.interface.spec import CEL_KEY, Condition, Fields, class_key

if TYPE_CHECKING:
    from fedwright.api.resources.task import Task

AnbStandard = Literal["isbi", "dicle"]
CLASS_I_DEGREES: dict[AnbStandard, tuple[float, float]] = {"isbi": (3.2, 5.7), "dicle": (0.0, 4.0)}
"""The closed interval of ANB, rounded to 0.1°, that is class I. Above it is II, below it III."""

# Only changes that keep angles, since an angle defines the class. Flipping teaches both facings, which
# the statistics must then cover too.
_RIGID = Augmentation(degrees=11, shift=0.06, scale=(0.85, 1.12), flip=0.5, gamma=0.4, in_statistics=True)
_CEPHALOGRAM = Recipe(224, 1, "pad", IMAGENET, _RIGID, rounds=10, local_epochs=5, batch_size=20, learning_rate=1e-3)
# With milder changes and more rounds, the head overfits: its validation loss rises again.
_BOLD = Augmentation(degrees=18, shift=0.08, scale=(0.78, 1.2), flip=0.5, gamma=0.7, in_statistics=True)
_LANDMARKS = replace(
    _CEPHALOGRAM,
    augmentation=_BOLD,
    image_size=768,
    rounds=8,
    batch_size=10,
    warmup=0.1,
    patience=0,
    noisy_learning_rate=0.002,
)
_PAPER = Augmentation(resized_crop=True, flip=0.5, in_statistics=True)


class CephalometryTask(Fields):
    anb_standard: AnbStandard | None = None
    """Which ANB angles are class I: `isbi` 3.2° to 5.7°, `dicle` 0° to 4°. Needed to label from landmarks."""
    head: Literal["class", "landmarks"] | None = None
    """`landmarks` predicts N, A and B and computes the class from their angle; `class` predicts the class directly.
    The default is `landmarks` for cephalograms whose tables have landmarks, and otherwise `class`."""


class CephalometryData(Fields):
    anb_standard: AnbStandard | None = None
    """Overrides `task.anbStandard` at this site."""
    facing: Literal["left", "right"] | None = None
    """Which way the faces look in this site's cephalograms. Needed only when the table has no sella (S)."""


class CephalometrySpec(ClassificationSpec):
    task_fields = (CephalometryTask,)
    data_fields = (CephalometryData,)
    presets = {"cephalogram": _CEPHALOGRAM}

    heads = ("landmarks",)
    head_title = "the landmark head"
    output = "maps"
    other_head = "task.head: class"
    head_is_certain = Condition(
        "(has(spec.task.head) && spec.task.head == 'landmarks')", lambda task: task.head == "landmarks"
    )
    head_is_likely = Condition(
        "(has(spec.task.head) ? spec.task.head == 'landmarks' : has(spec.task.anbStandard))",
        lambda task: task.head == "landmarks" if task.head else task.anb_standard,
    )
    selection = "loss"

    def applies_to(self, task: Task) -> bool:
        return super().applies_to(task) and task.preset == "cephalogram"

    def possible_heads(self, task: Task) -> tuple[str, ...]:
        stated = CephalometryTask.of(task).head
        return (stated,) if stated else ("class", "landmarks")

    def recipe(self, task: Task, head: str) -> Recipe:
        preset = _LANDMARKS if head == "landmarks" else _CEPHALOGRAM
        return replace(preset, augmentation=_PAPER) if task.augmentation == "paper" else preset

    def rules(self) -> tuple[Rule, ...]:
        return _RULES


_TASK, _DATA = ("task",), ("sites[].data",)
_SKELETAL = [*map(class_key, SKELETAL_CLASSES)]
_HAS_PRESET = "has(spec.task.preset) && spec.task.preset == 'cephalogram'"
_USES_ANB = "(has(@.anbStandard) || has(@.head) && @.head == 'landmarks')"

_RULES = (
    Rule(
        _TASK,
        "anbStandard and head: landmarks are for cephalograms; set task.preset: cephalogram, or remove them",
        f"!{_USES_ANB} || has(@.preset) && @.preset == 'cephalogram'",
        lambda task, _: not (task.anb_standard or task.head == "landmarks") or task.preset == "cephalogram",
    ),
    Rule(
        _TASK,
        "the ANB angle gives the skeletal classes; set task.classes: [I, II, III], in this order",
        f"!{_USES_ANB} || !has(@.classes) || @.classes.map(c, c.{CEL_KEY}) == {_SKELETAL}",
        lambda task, _: (
            not (task.anb_standard or task.head == "landmarks") or [*map(class_key, task.classes)] in ([], _SKELETAL)
        ),
    ),
    Rule(
        _TASK,
        "the landmark head computes the class from the ANB angle; set task.anbStandard to isbi or dicle",
        "!has(@.head) || @.head != 'landmarks' || has(@.anbStandard)",
        lambda task, _: task.head != "landmarks" or task.anb_standard,
    ),
    Rule(
        _TASK,
        "augmentation: paper distorts the angle that the landmark head measures; remove it, or set task.head: class",
        "!has(@.head) || @.head != 'landmarks' || !has(@.augmentation) || @.augmentation != 'paper'",
        lambda task, _: task.head != "landmarks" or task.augmentation != "paper",
    ),
    Rule(
        _DATA,
        "anbStandard and facing are for cephalograms; set task.preset: cephalogram, or remove them",
        f"!(has(@.anbStandard) || has(@.facing)) || {_HAS_PRESET}",
        lambda data, spec: not (data.anb_standard or data.facing) or spec.task.preset == "cephalogram",
    ),
    Rule(
        _DATA,
        "a site's anbStandard only overrides the task's; set task.anbStandard too",
        "!has(@.anbStandard) || has(spec.task.anbStandard)",
        lambda data, spec: not data.anb_standard or CephalometryTask.of(spec.task).anb_standard,
    ),
    Rule(
        _TASK,
        "the landmark head's class is the one that the ANB angle falls in; remove task.operatingPoint, or set "
        "task.head: class",
        "!has(@.operatingPoint) || !has(@.anbStandard) || has(@.head) && @.head == 'class'",
        lambda task, _: not (task.operating_point and task.anb_standard) or task.head == "class",
    ),
)

SPEC = CephalometrySpec()
