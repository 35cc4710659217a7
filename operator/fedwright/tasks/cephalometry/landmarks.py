"""A table's landmarks: the angle ANB, the skeletal class that it means, and where they lie on the canvas."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedwright.api.images import Canvas
from fedwright.api.resources.sites import Data
from fedwright.api.resources.task import Task
from fedwright.common.errors import SiteCode, SiteError
from fedwright.data.readers.formats import pixel_layout
from fedwright.data.readers.frame import Unreadable
from fedwright.data.readers.geometry import Geometry
from fedwright.tasks.cephalometry.spec import CLASS_I_DEGREES, AnbStandard, CephalometryData, CephalometryTask
from fedwright.tasks.classification.spec import SKELETAL_CLASSES, ClassificationTask
from fedwright.tasks.interface.spec import class_key

FACINGS = {"right": 1.0, "left": -1.0, None: 0.0}


def facing_of(sella: ArrayLike, points: ArrayLike) -> NDArray[np.float64]:
    """+1 where the face looks right, -1 where it looks left, and 0 where S, N and A lie on one line."""
    points = np.asarray(points, np.float64)
    to_s, to_a = np.asarray(sella, np.float64) - points[..., 0, :], points[..., 1, :] - points[..., 0, :]
    return np.asarray(np.sign(to_s[..., 1] * to_a[..., 0] - to_s[..., 0] * to_a[..., 1]))


def signed_anb(points: ArrayLike, facing: ArrayLike) -> NDArray[np.float64]:
    """SNA − SNB in degrees: positive where A lies in front of the line from N to B. NaN where A or B lies on N."""
    points = np.asarray(points, np.float64)
    a, b = points[..., 1, :] - points[..., 0, :], points[..., 2, :] - points[..., 0, :]
    angle = np.degrees(np.arctan2(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0], (a * b).sum(-1)))
    return np.where(a.any(-1) & b.any(-1), np.asarray(facing, np.float64) * angle, np.nan)


def skeletal_class(degrees: ArrayLike, standard: AnbStandard) -> NDArray[np.int64]:
    """The index in `SKELETAL_CLASSES` (I, II, III) of each angle, rounded to 0.1°."""
    low, high = (round(limit * 10) for limit in CLASS_I_DEGREES[standard])
    tenths = np.rint(np.asarray(degrees, np.float64) * 10)
    return np.where(tenths > high, 1, np.where(tenths < low, 2, 0)).astype(np.int64)


_MIN_FACE = 0.1
"""From N to B is about two fifths of a cephalogram's height."""
_MAX_NA, _SN, _SNA, _MAX_ANB = 0.9, (0.4, 3), (55, 125), 25
"""NA as a share of NB, SN as a share of NA, and angles in degrees. The limits lie far outside any head's."""
_ANY_CANVAS = Canvas(size=32, channels=1, fit="pad")


def as_seen(points: NDArray[np.float64], root: Path, name: str) -> NDArray[np.float64]:
    """The shape of S, N, A and B, [4, 2], on their upright image, with one unit on both axes."""
    orientation, aspect = 1, 1.0
    image = Path(os.path.realpath(root / name))
    if image.is_relative_to(os.path.realpath(root)):  # a link that leads out is refused with the listing
        with suppress(Unreadable):  # it is counted when it is decoded
            orientation, aspect = pixel_layout(image)
    geometry = Geometry(_ANY_CANVAS, 1, 1, orientation, aspect)
    return geometry.to_square(_turned(points, geometry))


def fault(given: NDArray[np.float64], seen: NDArray[np.float64]) -> str | None:
    """Why no head has these landmarks, and what to do. `given` is the table's, and `seen` is from `as_seen`."""
    for name, (x, y) in zip("SNAB", given, strict=True):
        if x <= 0 and y <= 0:
            return f"{name} is at ({x:g}, {y:g}), which stands for 'not marked'. Mark it, or remove the row."
    sella, a, b = (complex(*(seen[index] - seen[1])) for index in (0, 2, 3))
    if 0 in (sella, a, b):
        return "the landmarks give no angle: S, A or B lies on N. Correct them."
    if abs(a) > abs(b):
        return "A is farther from N than B is, as when A and B are swapped. Correct them."
    if b.imag < -abs(b.real):
        return "N lies below B. Count y from the top of the upright image, not from its bottom."
    if not _runs_down(seen):
        return "B lies beside N, not below it. Check that x and y are not swapped, and that the image is upright."
    measures = {
        "NA is {:.0%} of NB": (abs(a / b), (0, _MAX_NA)),
        "the angle ANB is {:.0f}°": (abs(np.angle(a / b, deg=True)), (0, _MAX_ANB)),
        "SN is {:.0%} of NA": (abs(sella / a), _SN),
        "the angle SNA is {:.0f}°": (abs(np.angle(sella / a, deg=True)), _SNA),
    }
    for words, (value, (low, high)) in measures.items():
        if value < low or value > high:  # neither holds without a sella
            return f"{words.format(value)}, which no head has. Check the row for a mistyped or a swapped point."
    return None


def standard_at(data: Data, task: Task) -> AnbStandard | None:
    return CephalometryData.of(data).anb_standard or CephalometryTask.of(task).anb_standard


def facings(points: NDArray[np.float64], data: Data) -> NDArray[np.float64]:
    """Which way each face looks, by its sella where `points` [n, 4, 2] has one and otherwise as declared."""
    declared = FACINGS[CephalometryData.of(data).facing]
    return np.where(np.isnan(points[:, 0, 0]), declared, facing_of(points[:, 0], points[:, 1:]))


def classify(
    points: NDArray[np.float64], data: Data, task: Task, field: str
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """ANB in degrees, NaN where there is no angle, and the index in `task.classes` that it means."""
    classes = [class_key(name) for name in ClassificationTask.of(task).classes]
    standard = standard_at(data, task)
    if standard is None or sorted(classes) != sorted(map(class_key, SKELETAL_CLASSES)):
        raise SiteError(
            SiteCode.LANDMARKS_INVALID,
            f"{field}: landmarks give the skeletal classes. Set task.classes to [I, II, III], with task.anbStandard.",
        )
    facing = facings(points, data)
    degrees = np.where(facing == 0, np.nan, signed_anb(points[:, 1:], facing))
    order = np.array([classes.index(class_key(name)) for name in SKELETAL_CLASSES], np.int64)
    return degrees, order[skeletal_class(degrees, standard)]


def upright(given: NDArray[np.float64], name: str, geometry: Geometry, task: Task, field: str) -> NDArray[np.float64]:
    """A row's landmarks in the pixels of its upright image, checked to lie on it."""
    points = _turned(given, geometry)
    if ((points < -1) | (points > (geometry.width, geometry.height))).any():
        raise SiteError(
            SiteCode.LANDMARKS_INVALID,
            f"{field}.table: a landmark of {name} lies outside its {geometry.width}×{geometry.height} "
            "pixels. Give landmarks in the pixels of the image as it is stored.",
        )
    face, corner = geometry.to_square(np.array([points[3] - points[1], (geometry.width, geometry.height)]))
    if np.hypot(*face) < _MIN_FACE * corner.max():
        raise SiteError(
            SiteCode.LANDMARKS_INVALID,
            f"{field}.table: N and B of {name} are too close together for a face of this image's size. "
            "Give landmarks in pixels, not in shares or millimetres.",
        )
    cut_off = (np.abs(geometry.to_canvas(points[1:])) > np.add(geometry.extent, 0.02)).any()
    if cut_off and CephalometryTask.of(task).head != "class":
        raise SiteError(
            SiteCode.LANDMARKS_INVALID,
            f"task.crop cuts off N, A or B in {name} of {field}. Widen the crop.",
        )
    return points


def _turned(points: NDArray[np.float64], geometry: Geometry) -> NDArray[np.float64]:
    """Some annotation tools apply a file's EXIF rotation and some do not. N lies above B in an upright head, which
    tells the two apart."""
    turned = geometry.from_stored(points)
    as_given, as_turned = (_runs_down(geometry.to_square(each)) for each in (points, turned))
    return points if as_given and not as_turned else turned


def _runs_down(points: NDArray[np.float64]) -> bool:
    across, down = points[3] - points[1]
    return bool(down > abs(across))
