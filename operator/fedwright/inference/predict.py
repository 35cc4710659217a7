"""Predicting on files, in batches."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from fedwright.common.devices import DeviceChoice, choose_device
from fedwright.common.machine import usable_cpus
from fedwright.common.text import printable
from fedwright.data.readers.decode import Decoded
from fedwright.inference.files import Picture, decoding, in_order
from fedwright.inference.model import load_model
from fedwright.inference.tuning import tune
from fedwright.tasks.interface.prediction import Prediction
from fedwright.tasks.interface.scoring import Calibration, Tally

if TYPE_CHECKING:
    from fedwright.data.dataset import SiteData

_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 1 << 18, 1 << 22


class Predictor:
    """A loaded model. It computes in float32."""

    def __init__(self, model: Path, device: DeviceChoice = "auto") -> None:
        self._device = choose_device(device)
        self._model = load_model(model).to(self._device)
        self.card = self._model.card
        """Its classes, preprocessing and calibration."""
        self._predictions = self.card.predictions
        size, on_cpu = self.card.preprocessing.size, self._device.type == "cpu"
        self._batch = max(1, (_CPU_BATCH_PIXELS if on_cpu else _GPU_BATCH_PIXELS) // size**2)
        if on_cpu:
            tune(self._model, size)

    def predict(self, files: list[Path]) -> Iterator[Prediction]:
        with decoding(files, self.card.preprocessing.canvas) as pictures:
            yield from self.answer(pictures)

    def answer(self, pictures: Iterator[Picture]) -> Iterator[Prediction]:
        """Cores that torch's own threads leave free take batches of their own."""
        threads = torch.get_num_threads()

        def work(batch: list[Picture]) -> list[Prediction]:
            torch.set_num_threads(threads)  # OpenMP keeps the number per thread
            outputs = iter(self._outputs([picture for _, picture in batch if isinstance(picture, Decoded)]))
            return [
                self._prediction(path, picture, next(outputs))
                if isinstance(picture, Decoded)
                else Prediction(path, error=printable(picture))
                for path, picture in batch
            ]

        version = self.card.decoding
        usable = ((path, each.for_model(version) if isinstance(each, Decoded) else each) for path, each in pictures)
        batches = iter(lambda: list(itertools.islice(usable, self._batch)), [])
        return in_order(work, batches, 1 if self._device.type == "cuda" else max(1, usable_cpus() // threads))

    @torch.inference_mode()
    def counter(self, data: "SiteData", rows: np.ndarray) -> Callable[[Calibration], Tally]:
        """Run the network once on some of a site's images. The result counts its predictions under any calibration."""
        outputs = []
        for batch in np.split(rows, range(self._batch, len(rows), self._batch)):
            inputs = (torch.from_numpy(each) for each in (data.pixels[data.rows[batch]], data.extents[batch]))
            with self._exact():
                outputs.append(self._model.outputs(*(each.to(self._device) for each in inputs)).cpu())
        targets = {name: torch.from_numpy(each[rows]) for name, each in data.targets.items()}

        def count(calibration: Calibration) -> Tally:
            accumulator = self._model.objective.accumulator(calibration)
            accumulator.add(torch.cat(outputs), targets, data.patients[rows])
            return accumulator.tally()

        return count

    def _exact(self) -> AbstractContextManager[object]:
        """Without TF32, so that every device answers alike."""
        on_gpu = self._device.type == "cuda"
        return torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if on_gpu else nullcontext()

    @torch.inference_mode()
    def _outputs(self, pictures: list[Decoded]) -> list[dict[str, np.ndarray]]:
        if not pictures:
            return []
        pixels = torch.from_numpy(np.stack([picture.pixels for picture in pictures])).to(self._device)
        extents = torch.tensor([picture.extent for picture in pictures], device=self._device)
        with self._exact():
            columns = {name: tensor.cpu().numpy() for name, tensor in self._model(pixels, extents).items()}
        return [{name: column[row] for name, column in columns.items()} for row in range(len(pictures))]

    def _prediction(self, path: Path, picture: Decoded, outputs: dict[str, np.ndarray]) -> Prediction:
        if not all(np.isfinite(output).all() for output in outputs.values()):
            return Prediction(path, picture.frame, error="the model's output is not a number; is the model damaged?")
        return self._predictions.read(path, picture, outputs)
