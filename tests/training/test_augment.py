"""Batched augmentation against torchvision's, which draws for one image at a time."""

import math

import pytest
import torch
from scipy.stats import ks_2samp
from torchvision.transforms import v2

from fedwright.api.planning.recipe import Augmentation
from fedwright.tasks.interface.objective import Batch
from fedwright.training.augment import Augmenter, gaussian_blur_matrix
from fedwright.training.view import View
from tests.support.specs import tiny_spec
from tests.support.training import first_run

pytestmark = pytest.mark.filterwarnings("ignore:ks_2samp")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def augmenter(size, settings=None, preset="oct", forms=None, **task):
    run = first_run(tiny_spec(task={"preset": preset, "classes": ["a", "b"], "imageSize": size, **task}))
    return Augmenter(View(run.preprocessing), settings or run.augmentation, forms or {"label": "plain"})


def apply(augment, pixels, **targets):
    return augment(Batch(pixels, {"label": torch.arange(len(pixels)), **targets}), torch.ones(len(pixels), 2))


def assert_same_distribution(these, those):
    assert ks_2samp(these, those).pvalue > 0.001


def test_the_presets_hold_the_published_settings():
    assert augmenter(128).settings == Augmentation(degrees=4.6, shift=0.03, scale=(0.98, 1.02), flip=0.25, elastic=0.3)
    paper = augmenter(224, preset="cephalogram", augmentation="paper")
    assert paper.settings == Augmentation(resized_crop=True, flip=0.5, in_statistics=True)


@pytest.mark.parametrize("size", [32, 128])
def test_the_blur_is_torchvisions(size):
    noise = torch.rand(1, size, size)
    for sigma, kernel in [(3.5, 29), (4.0, 33)]:
        blur = gaussian_blur_matrix(size, sigma)
        torch.testing.assert_close(blur @ noise @ blur.T, v2.functional.gaussian_blur(noise, kernel, sigma))


def test_the_elastic_field_is_torchvisions_from_the_same_noise():
    augment = augmenter(128, Augmentation(elastic=1))
    torch.manual_seed(1)
    ours = augment.displacements(torch.ones(1, 2))
    torch.manual_seed(1)
    torch.rand(1)  # the draw that says whether the image gets a field
    theirs = v2.ElasticTransform((28.0, 30.0), (3.5, 4.0)).make_params([torch.zeros(1, 128, 128)])["displacement"]
    torch.testing.assert_close(ours, theirs, atol=0.01 * theirs.std().item(), rtol=0)


def test_the_elastic_field_moves_pixels_as_torchvision_does():
    augment, pixels = augmenter(64, Augmentation(elastic=1)), torch.randint(256, (1, 1, 64, 64), dtype=torch.uint8)
    field = augment.displacements(torch.ones(1, 2))
    augment.displacements = lambda like: field
    expected = v2.functional.elastic(pixels / 255, field) * 2 - 1
    torch.testing.assert_close(apply(augment, pixels).images, expected.repeat(1, 3, 1, 1), atol=1e-4, rtol=0)


def test_three_in_ten_oct_images_get_an_elastic_field():
    fields = augmenter(32).displacements(torch.ones(2000, 2))
    assert fields.flatten(1).any(1).float().mean() == pytest.approx(0.3, abs=0.035)


def test_affine_draws_are_torchvisions():
    theta = augmenter(128).rigid_motions(torch.ones(2000, 2))
    torch.testing.assert_close(theta[:, 0, :2], theta[:, 1, :2].flip(1) * torch.tensor([1, -1]))  # no shear
    affine, side = v2.RandomAffine(4.6, (0.03, 0.03), (0.98, 1.02)), 100_000  # torchvision shifts by whole pixels
    theirs = [affine.make_params([torch.empty(1, side, side, device="meta")]) for _ in range(2000)]
    angle, scale = torch.atan2(theta[:, 1, 0], theta[:, 0, 0]).rad2deg(), theta[:, :, :2].det().rsqrt()
    assert_same_distribution(angle, [draw["angle"] for draw in theirs])
    assert_same_distribution(scale, [draw["scale"] for draw in theirs])
    for axis in (0, 1):
        assert_same_distribution(theta[:, axis, 2] / 2, [draw["translate"][axis] / side for draw in theirs])
    extremes = [angle.abs().max(), scale.min(), scale.max(), theta[:, :, 2].abs().max() / 2]
    assert extremes == pytest.approx([4.6, 0.98, 1.02, 0.03], rel=0.003)


def test_a_rotation_resamples_as_torchvision_does():
    augment, pixels = augmenter(64, Augmentation(degrees=9)), torch.randint(256, (1, 1, 64, 64), dtype=torch.uint8)
    theta = augment.rigid_motions(torch.ones(1, 2))
    augment.rigid_motions = lambda like: theta
    angle = math.degrees(math.atan2(theta[0, 1, 0], theta[0, 0, 0]))
    expected = v2.functional.rotate(pixels / 255, angle, v2.InterpolationMode.BILINEAR) * 2 - 1
    torch.testing.assert_close(apply(augment, pixels).images[:, :1], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("task", "rate"), [({"preset": "oct"}, 0.25), ({"preset": "cephalogram"}, 0.5), ({"preset": "generic"}, 0)]
)
def test_flip_rates(task, rate):
    pixels = torch.zeros(1500, 1, 32, 32, dtype=torch.uint8)
    pixels[..., :16, :16] = 255
    images = apply(augmenter(32, **task), pixels).images
    assert (images[..., 16:].mean((1, 2, 3)) > images[..., :16].mean((1, 2, 3))).float().mean() == pytest.approx(
        rate, abs=0.04 if rate else 0
    )
    assert (images[..., :16, :].mean((1, 2, 3)) > images[..., 16:, :].mean((1, 2, 3))).all()


@pytest.mark.parametrize(("width", "height"), [(8000, 10_000), (10_000, 10_000), (10_000, 2000)])
def test_resized_crops_are_drawn_as_torchvisions(width, height):
    extent, side = torch.tensor([width, height]) / 10_000, 10_000
    theta = augmenter(32, preset="cephalogram", augmentation="paper").resized_crops(extent.repeat(1500, 1))
    half, center = theta[:, :, :2].diagonal(dim1=1, dim2=2), theta[:, :, 2]
    assert (center.abs() + half <= extent + 1e-6).all()
    ours = torch.cat([(extent + center - half) / 2, half], dim=1).mul(side)
    crop, image = v2.RandomResizedCrop(32), torch.empty(1, height, width, device="meta")
    theirs = [crop.make_params([image]) for _ in range(1500)]
    for column, name in enumerate(["left", "top", "width", "height"]):
        # In steps of 50, since torchvision rounds to whole pixels.
        assert_same_distribution((ours[:, column] / 50).round(), [round(draw[name] / 50) for draw in theirs])


@pytest.mark.parametrize(
    "settings",
    [
        Augmentation(),
        Augmentation(flip=1),
        Augmentation(degrees=11, shift=0.06, scale=(0.85, 1.12), flip=0.5),
    ],
)
def test_landmarks_stay_on_their_pixels(settings):
    count, size = 40, 96
    points, facing = torch.rand(count, 3, 2) - 0.5, torch.ones(count)
    centers = (torch.arange(size) * 2 + 1) / size - 1
    across, down = ((centers - points[..., axis, None]).square().div(-0.002).exp() for axis in (0, 1))
    spots = (255 * down[..., :, None] * across[..., None, :]).round().byte()  # one channel for each point
    batch = apply(
        augmenter(size, settings, forms={"points": "points", "facing": "sign"}), spots, points=points, facing=facing
    )

    mass = (batch.images + 1) / (batch.images + 1).sum((2, 3), keepdim=True)
    found = torch.stack([mass.sum(2) @ centers, mass.sum(3) @ centers], dim=2)
    torch.testing.assert_close(batch.targets["points"], found, atol=0.1 * 2 / size, rtol=0)

    def signed_angle(points, facing):
        n, a, b = torch.view_as_complex(points.contiguous()).unbind(1)
        return facing * ((b - n) / (a - n)).angle()

    moved = signed_angle(batch.targets["points"], batch.targets["facing"])
    torch.testing.assert_close(moved, signed_angle(points, facing), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("preset", "augmentation"), [("oct", "default"), ("cephalogram", "paper")])
def test_a_mask_stays_on_its_image_and_keeps_its_values(preset, augmentation):
    augment = augmenter(64, preset=preset, augmentation=augmentation, forms={"mask": "mask"})
    mask = torch.zeros(16, 1, 64, 64, dtype=torch.uint8)
    mask[:, :, 10:40, 25:55] = 3
    stored = Batch(mask * 85, {"mask": mask})
    for batch in (augment(stored, torch.ones(16, 2)), augment.unaugmented(stored, torch.ones(16, 2))):
        moved, grey = batch.targets["mask"], (batch.images[:, :1] - augment.view.offset[0]) / augment.view.gain[0]
        assert moved.dtype == torch.uint8 and moved.unique().tolist() == [0, 3]
        assert (moved[grey > 0.99] == 3).all() and (moved[grey < 0.01] == 0).all()


def test_each_image_gets_a_draw_of_its_own_and_keeps_its_label():
    pixels = torch.randint(256, (1, 1, 32, 32), dtype=torch.uint8).repeat(8, 1, 1, 1)
    batch = apply(augmenter(32), pixels)
    assert len(batch.images.unique(dim=0)) == 8
    assert batch.targets["label"].tolist() == [*range(8)]
    assert batch.images.abs().max() <= 1


def test_none_changes_nothing():
    pixels = torch.randint(256, (2, 1, 32, 32), dtype=torch.uint8)
    images = apply(augmenter(32, augmentation="none"), pixels).images
    torch.testing.assert_close(images, (pixels / 127.5 - 1).repeat(1, 3, 1, 1))
