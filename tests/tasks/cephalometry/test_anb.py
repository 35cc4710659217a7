import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fedwright.tasks.cephalometry.landmarks import facing_of, signed_anb, skeletal_class

HEAD = np.array([(-70, 0), (0, 0), (0, 50), (-7, 100)], float)


def anb(points):
    points = np.asarray(points, float)
    return float(signed_anb(points[1:], facing_of(points[0], points[1:])))


def test_first_isbi_radiograph():
    assert anb([(835, 996), (1473, 1029), (1375, 1654), (1386, 2019)]) == pytest.approx(-3.889, abs=5e-4)


@pytest.mark.parametrize(
    ("stretch", "degrees", "dicle"), [(1, 4.004, 0), (-1, 4.004, 0), (4 / 3, 5.332, 1), (-4 / 3, 5.332, 1)]
)
def test_mirroring_keeps_the_angle_and_stretching_does_not(stretch, degrees, dicle):
    points = HEAD * (stretch, 1)
    assert anb(points) == pytest.approx(degrees, abs=5e-4)
    assert signed_anb(points[1:], np.sign(stretch)) == pytest.approx(degrees, abs=5e-4)
    assert skeletal_class(anb(points), "dicle") == dicle


def test_class_one_is_a_closed_interval_after_rounding():
    assert skeletal_class([3.14, 3.16, 5.7, 5.74, 5.76], "isbi").tolist() == [2, 0, 0, 0, 1]
    assert skeletal_class([-0.06, -0.04, 4.04, 4.06], "dicle").tolist() == [2, 0, 0, 1]


def test_a_point_on_nasion_gives_no_angle():
    assert np.isnan(signed_anb([[(0, 0), (0, 0), (1, 9)], [(0, 0), (1, 5), (0, 0)]], 1)).all()


@settings(derandomize=True, deadline=None)
@given(st.floats(60, 110), st.floats(60, 110), st.floats(-180, 180), st.sampled_from([1, -1]))
def test_anb_is_sna_minus_snb_however_the_head_is_turned(sna, snb, turn, mirror):
    assume(abs(sna - snb) > 1e-6)
    s, a, b = np.exp(1j * np.radians(turn - np.array([0, sna, snb]))) * (70, 55, 100) + (300 + 200j)
    points = [(mirror * p.real, p.imag) for p in (s, 300 + 200j, a, b)]
    assert anb(points) == pytest.approx(sna - snb, abs=1e-6)
