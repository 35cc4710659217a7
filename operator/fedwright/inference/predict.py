"""Predicting on files, in batches, while the next files decode."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from fedwright.api.images import Canvas
from fedwright.data.decode import Decoded, Unreadable, read_frames
from fedwright.inference.model import Classifier
from fedwright.machine import usable_cpus
from fedwright.tasks import landmarks

_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 1 << 18, 1 << 22


@dataclass(frozen=True)
class Prediction:
    """One picture's prediction, or the reason why a file has none."""

    path: Path
    frame: int | None = None
    """Counted from 1, in a file of several."""
    label: str | None = None
    probabilities: dict[str, float] | None = None
    points: dict[str, tuple[float, float]] | None = None
    """From a landmark model: N, A and B, in the upright image's pixels."""
    anb: float | None = None
    """From a landmark model: the signed angle, in degrees."""
    error: str | None = None

    @property
    def image(self) -> str:
        return f"{self.path}#{self.frame}" if self.frame else str(self.path)


_Item = tuple[Path, int | None, Decoded | str]


def predict(model: Classifier, files: Iterable[Path]) -> Iterator[Prediction]:
    """Predictions in the order of `files`. A file that cannot be read gives one with `error`."""
    device = next(model.parameters()).device
    preprocessing = model.card.preprocessing
    size = max(1, (_GPU_BATCH_PIXELS if device.type == "cuda" else _CPU_BATCH_PIXELS) // preprocessing.size**2)
    items = _decode_ahead(files, preprocessing.canvas, 2 * size)
    while batch := list(itertools.islice(items, size)):
        answers = iter(_answer(model, [item for item in batch if isinstance(item[2], Decoded)], device))
        for path, frame, picture in batch:
            yield Prediction(path, frame, error=picture) if isinstance(picture, str) else next(answers)


def _decode_ahead(files: Iterable[Path], canvas: Canvas, ahead: int) -> Iterator[_Item]:
    def read(path: Path) -> list[_Item]:
        try:
            frames = read_frames(path, canvas)
        except Unreadable as error:
            return [(path, None, str(error))]
        return [(path, number if len(frames) > 1 else None, frame) for number, frame in enumerate(frames, 1)]

    with ThreadPoolExecutor(usable_cpus()) as pool:
        waiting: deque[Future[list[_Item]]] = deque()
        for path in files:
            waiting.append(pool.submit(read, path))
            if len(waiting) > ahead:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()


@torch.inference_mode()
def _answer(model: Classifier, items: list[_Item], device: torch.device) -> list[Prediction]:
    pictures = [picture for _, _, picture in items if isinstance(picture, Decoded)]
    if not pictures:
        return []
    pixels = torch.from_numpy(np.stack([picture.pixels for picture in pictures])).to(device)
    probabilities, output = model(pixels, torch.tensor([picture.extent for picture in pictures], device=device))
    classes, predictions = model.card.classes, []
    for (path, frame, _), picture, chances, own in zip(items, pictures, probabilities.cpu(), output.cpu(), strict=True):
        points = anb = None
        if model.card.head == "landmarks":
            found = picture.to_image(landmarks.predicted_points(own[None])[0].numpy())
            points = {name: (float(x), float(y)) for name, (x, y) in zip("NAB", found, strict=True)}
            anb = landmarks.predicted_angle(own[None]).item()
        by_class = dict(zip(classes, chances.tolist(), strict=True))
        predictions.append(Prediction(path, frame, classes[int(chances.argmax())], by_class, points, anb))
    return predictions
