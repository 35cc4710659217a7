"""The landmark head's angle, probabilities and losses."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.models.build import build
from fedwright.tasks.cephalometry.network import Look, Sighting, cell_centers
from fedwright.tasks.cephalometry.objective import LandmarkObjective, anb
from fedwright.tasks.cephalometry.scoring import AngleCalibration
from fedwright.tasks.cephalometry.spec import CLASS_I_DEGREES

RIGHT = torch.ones(1)


def output_at(degrees, facing=1.0):
    """N at the origin, B straight below it, and A turned forwards by `degrees`."""
    a = np.radians(degrees)
    return torch.tensor([[0, 0, facing * 0.5 * np.sin(a), 0.5 * np.cos(a), 0, 0.8, facing]], dtype=torch.float64)


def test_the_angle_is_signed_and_the_same_for_either_facing():
    isbi_001 = torch.tensor([[[1473.0, 1029], [1375, 1654], [1386, 2019]]])
    assert anb(isbi_001, RIGHT).item() == pytest.approx(-3.889, abs=1e-3)
    points = torch.tensor([[[0.0, 0], [0, 50], [-7, 100]]])
    assert anb(points, RIGHT).item() == pytest.approx(4.004, abs=1e-3)
    assert anb(points * torch.tensor([-1, 1]), -RIGHT).item() == pytest.approx(4.004, abs=1e-3)


@settings(derandomize=True, deadline=None)
@given(st.integers(-1500, 1500), st.floats(0, 20), st.sampled_from([*CLASS_I_DEGREES]), st.sampled_from([-1.0, 1.0]))
def test_the_likeliest_class_is_the_one_that_the_rounded_angle_falls_in(hundredths, error, standard, facing):
    degrees, (low, high) = hundredths / 100 + 0.003, CLASS_I_DEGREES[standard]
    expected = 1 if round(degrees, 1) > high else 2 if round(degrees, 1) < low else 0
    answer = LandmarkObjective(standard).predict(output_at(degrees, facing), AngleCalibration(angle_error=error))
    assert answer["prediction"].item() == answer["probabilities"].argmax().item() == expected


def test_probabilities_follow_the_angles_error():
    def class_two(degrees, error):
        answer = LandmarkObjective("isbi").predict(output_at(degrees), AngleCalibration(angle_error=error))
        return answer["probabilities"][0, 1].item()

    assert class_two(5.75, 0.5) == pytest.approx(0.5, abs=0.01)
    assert class_two(5.75 + 0.5, 0.5) == pytest.approx(0.841, abs=0.02)  # one standard deviation past the threshold
    assert class_two(5.75 + 2 * 0.8, 0.8) == pytest.approx(0.977, abs=0.02)


def peaked(points, side=32):
    across, down = (-((cell_centers(side, points) - points[..., None]) ** 2) * side**2 / 8).unbind(2)
    return down[..., None] + across[..., None, :]


def test_a_look_places_points_between_its_cells():
    within = torch.tensor([[[0.11, -0.4], [0.5, 0.02], [-0.33, 0.61]]])
    centers = torch.tensor([[[0.2, 0.1], [0.3, 0.4], [-0.5, 0.0]]])
    torch.testing.assert_close(Look(peaked(within), centers, 0.125).points(), centers + within / 8, atol=1e-4, rtol=0)


def test_the_loss_is_least_at_the_truth_and_ignores_points_out_of_view():
    truth = torch.tensor([[[0.3, -0.4], [0.31, 0.1], [0.27, 0.5]]])
    targets, objective = {"points": truth, "facing": RIGHT}, LandmarkObjective("isbi")

    def loss(within, centers, reach):
        return objective.losses(Sighting((Look(peaked(within), centers, reach),), 20 * RIGHT[None]), targets).item()

    assert loss(truth, torch.zeros(1, 1, 2), 1.0) < loss(truth + 0.03, torch.zeros(1, 1, 2), 1.0)
    assert loss(truth, truth + 0.5, 0.125) == pytest.approx(0, abs=1e-6)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return build("resnet18", "landmarks", 3, 256).eval()


def test_windows_show_the_image_around_each_point(network):
    images = torch.rand(2, 3, 256, 256)
    corners = torch.tensor([[[10, 20], [100, 7], [200, 180]], [[0, 0], [50, 60], [224, 224]]])
    windows = network.windows(images, (corners + 16) / 128 - 1)
    expected = [images[i, :, y : y + 32, x : x + 32] for i, points in enumerate(corners) for x, y in points]
    torch.testing.assert_close(windows, torch.stack(expected), atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_mirrored_radiograph_gets_mirrored_points_and_the_other_facing(network):
    images = torch.rand(1, 3, 256, 256)
    mirror = torch.tensor([-1, 1, -1, 1, -1, 1, -1])
    torch.testing.assert_close(network(images.flip(3)), network(images) * mirror, atol=1e-5, rtol=0)


@pytest.mark.parametrize("model", ["resnet18", "densenet121-sa-se"])
def test_training_reaches_every_parameter(model):
    network, points = build(model, "landmarks", 3, 128).train(), torch.tensor([[0.02, -0.1], [0.03, 0.0], [0.0, 0.1]])
    targets = {"points": points.expand(2, 3, 2), "facing": torch.ones(2)}
    LandmarkObjective("isbi").loss(network(torch.rand(2, 3, 128, 128)), targets).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())
