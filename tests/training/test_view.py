"""A model's input when nothing is augmented."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from fedwright.data.readers.decode import read_frames
from fedwright.training.view import View
from tests.support.specs import tiny_spec
from tests.support.training import first_run

IMAGENET = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def picture(width, height, mode="L"):
    """Smooth, so that two ways of resampling it agree, and different everywhere, so that a shift shows."""
    coarse = np.random.default_rng(0).integers(0, 256, (12, 10, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC).convert(mode)


def seen(image, folder, model="resnet18", pretrained=None, **task):
    spec = tiny_spec(task={"classes": ["a", "b"], **task}, model={"name": model, "pretrained": pretrained})
    preprocessing = first_run(spec).preprocessing
    image.save(folder / "image.png")
    (decoded,) = read_frames(folder / "image.png", preprocessing.canvas)
    return View(preprocessing)(torch.tensor(decoded.pixels)[None], torch.tensor([decoded.extent]))[0]


def test_oct_from_a_random_start_is_resized_bicubically_to_three_channels_in_the_half_range(tmp_path):
    image = picture(512, 496)
    resized = transforms.Resize((128, 128), transforms.InterpolationMode.BICUBIC)(image)
    expected = transforms.ToTensor()(resized).repeat(3, 1, 1) * 2 - 1
    torch.testing.assert_close(seen(image, tmp_path, pretrained=False, preset="oct"), expected, atol=4.1 / 255, rtol=0)


def test_colours_keep_their_channels(tmp_path):
    image = picture(224, 224, "RGB")
    torch.testing.assert_close(seen(image, tmp_path, preset="generic"), IMAGENET(transforms.ToTensor()(image)))


@pytest.mark.parametrize("shape", [(968, 1200), (900, 600), (500, 500)])
@pytest.mark.parametrize(("model", "short_side", "side"), [("resnet18", 256, 224), ("inception-v3", 342, 299)])
def test_the_papers_evaluation_crop(tmp_path, shape, model, short_side, side):
    image = picture(*shape)
    steps = [transforms.Resize(short_side), transforms.CenterCrop(side), transforms.Grayscale(3), transforms.ToTensor()]
    scale = IMAGENET if model == "resnet18" else transforms.Normalize(0.5, 0.5)
    expected = scale(transforms.Compose(steps)(image))
    error = (seen(image, tmp_path, model, preset="cephalogram", augmentation="paper") - expected).abs().mean()
    one_pixel_off = (expected - expected.roll((1, 1), (1, 2))).abs().mean()
    assert error < one_pixel_off * 0.75
