"""The ANB angle of a lateral cephalogram, and the skeletal class that it means.

Points are arrays [..., 3, 2] of nasion (N), A and B as x, y, with y pointing down and one scale on both axes.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedwright.api.resources.task import CLASS_I_DEGREES, AnbStandard

FACINGS = {"right": 1.0, "left": -1.0}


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
