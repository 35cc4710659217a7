"""What is learnt: a task's targets, loss and prediction, and how stored bytes become a batch."""

from torch import Tensor

from fedwright.api.resources.task import AnbStandard, Head
from fedwright.tasks.cephalometry.objective import LandmarkTask
from fedwright.tasks.classification.objective import Task


def create_task(head: Head, standard: AnbStandard | None, class_weights: Tensor | None = None) -> Task:
    if head == "class":
        return Task(class_weights)
    assert standard is not None
    return LandmarkTask(standard, class_weights)
