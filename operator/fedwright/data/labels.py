"""From a site's own labels to the task's classes."""

from collections.abc import Iterable

from fedwright.api.sites import Data
from fedwright.api.task import Task, class_key
from fedwright.data.listing import some
from fedwright.errors import SiteCode, SiteError


def class_indices(found: Iterable[str], data: Data, task: Task, field: str) -> dict[str, int | None]:
    """The index in `task.classes` of each label found, or None for one that `ignoreLabels` leaves out."""
    classes = {class_key(name): index for index, name in enumerate(task.classes)}
    known: dict[str, int | None] = dict(classes)
    for own, meant in data.label_map.items():
        if class_key(meant) not in classes:
            raise SiteError(
                SiteCode.UNKNOWN_LABEL,
                f"{field}.labelMap maps {own!r} to {meant!r}, which is not in task.classes. "
                f"Map it to one of {', '.join(task.classes)}.",
            )
        known[class_key(own)] = classes[class_key(meant)]
    known |= dict.fromkeys(map(class_key, data.ignore_labels))
    labels = sorted(set(found))
    if unknown := [label for label in labels if class_key(label) not in known]:
        raise SiteError(
            SiteCode.UNKNOWN_LABEL,
            f"{field} has labels that are not in task.classes ({', '.join(task.classes)}): {some(map(repr, unknown))}. "
            f"The labels found are {some(map(repr, labels), 20)}. "
            f"Map each unknown one to a class in {field}.labelMap, or leave it out with {field}.ignoreLabels.",
        )
    return {label: known[class_key(label)] for label in labels}
