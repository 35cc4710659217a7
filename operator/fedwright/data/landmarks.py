"""A table's landmarks: the class that they give, and where they lie on the canvas."""

import numpy as np
from numpy.typing import NDArray

from fedwright.api.sites import Data
from fedwright.api.task import SKELETAL_CLASSES, Task, class_key
from fedwright.data import anb
from fedwright.data.geometry import Geometry
from fedwright.data.listing import Entry, Listing
from fedwright.errors import SiteCode, SiteError

_MIN_FACE = 0.1
"""From N to B is about two fifths of a cephalogram's height."""


def facings(points: NDArray[np.float64], data: Data) -> NDArray[np.float64]:
    """Which way each face looks, by its sella where `points` [n, 4, 2] has one and otherwise as declared."""
    declared = anb.FACINGS[data.facing] if data.facing else 0.0
    return np.where(np.isnan(points[:, 0, 0]), declared, anb.facing_of(points[:, 0], points[:, 1:]))


def classify(
    points: NDArray[np.float64], data: Data, task: Task, field: str
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """ANB in degrees, NaN where there is no angle, and the index in `task.classes` that it means."""
    classes = [class_key(name) for name in task.classes]
    standard = data.anb_standard or task.anb_standard
    if standard is None or sorted(classes) != sorted(map(class_key, SKELETAL_CLASSES)):
        raise SiteError(
            SiteCode.LANDMARKS_INVALID,
            f"{field}: landmarks give the skeletal classes. Set task.classes to [I, II, III], with task.anbStandard.",
        )
    facing = facings(points, data)
    degrees = np.where(facing == 0, np.nan, anb.signed_anb(points[:, 1:], facing))
    order = np.array([classes.index(class_key(name)) for name in SKELETAL_CLASSES], np.int64)
    return degrees, order[anb.skeletal_class(degrees, standard)]


def upright(entry: Entry, geometry: Geometry, listing: Listing) -> NDArray[np.float64]:
    """An entry's landmarks in the pixels of its upright image, checked to lie on it.

    Some annotation tools apply a file's EXIF rotation and some do not. N lies above B in an upright head, which
    tells the two apart.
    """
    assert entry.landmarks is not None
    turned = geometry.from_stored(entry.landmarks)
    points = entry.landmarks if _runs_down(entry.landmarks) and not _runs_down(turned) else turned
    if ((points < -1) | (points > (geometry.width, geometry.height))).any():
        raise SiteError(
            SiteCode.LANDMARKS_INVALID,
            f"{listing.field}.table: a landmark of {entry.name} lies outside its {geometry.width}×{geometry.height} "
            "pixels. Give landmarks in the pixels of the image as it is stored.",
        )
    if np.hypot(*(points[3] - points[1])) < _MIN_FACE * max(geometry.width, geometry.height):
        raise SiteError(
            SiteCode.LANDMARKS_INVALID,
            f"{listing.field}.table: N and B of {entry.name} are too close together for a face of this image's size. "
            "Give landmarks in pixels, not in shares or millimetres.",
        )
    cut_off = (np.abs(geometry.to_canvas(points[1:])) > np.add(geometry.extent, 0.02)).any()
    if cut_off and listing.task.head != "class":
        raise SiteError(
            SiteCode.LANDMARKS_INVALID,
            f"task.crop cuts off N, A or B in {entry.name} of {listing.field}. Widen the crop.",
        )
    return points


def _runs_down(points: NDArray[np.float64]) -> bool:
    across, down = points[3] - points[1]
    return bool(down > abs(across))
