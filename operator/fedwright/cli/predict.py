"""`fedwright predict`."""

import csv
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rich.progress import Progress

from fedwright.cli.progress import console
from fedwright.common.devices import DeviceChoice
from fedwright.common.errors import InputError
from fedwright.common.machine import importing, reuse_freed_memory
from fedwright.common.text import spreadsheet_cell
from fedwright.inference.files import decoding, expand
from fedwright.inference.model_file import read_card
from fedwright.tasks.cephalometry.draw import draw

if TYPE_CHECKING:
    from fedwright.inference.predict import Prediction, Predictor

_LANDMARK_COLUMNS = ["anb", "N_x", "N_y", "A_x", "A_y", "B_x", "B_y"]


def predict_command(model: Path, images: list[Path], drawings: Path | None, device: DeviceChoice) -> None:
    card, files, messages = read_card(model), expand(images), console()
    if drawings:
        _prepare(drawings, card.head == "landmarks")
    if card.synthetic:
        messages.print("warning: this model was trained on synthetic scans, and means nothing clinically")
    if messages.is_terminal and (threshold := card.calibration.threshold) is not None:
        healthy = card.classes[card.calibration.healthy]
        messages.print(f"This model predicts {healthy} only where p_{healthy} is above {1 - threshold:.6g}.")
    header = ["image", "prediction", *(f"p_{name}" for name in card.classes)]
    header += _LANDMARK_COLUMNS if card.head == "landmarks" else []
    quiet = not messages.is_terminal or sys.stdout.isatty()  # on a terminal, the rows are the progress
    predicted = failed = 0
    reuse_freed_memory()
    with (
        decoding(files, card.preprocessing.canvas) as pictures,  # while torch is imported
        Progress(console=messages, transient=True, disable=quiet, redirect_stdout=False) as bar,
    ):
        task = bar.add_task("Predicting", total=len(files))
        predictor = _load(model, device)
        _write(header)
        for prediction in predictor.classify(pictures):
            row = _row(prediction)
            _write(row + [""] * (len(header) - len(row)))
            bar.advance(task, (prediction.frame or 1) == 1)
            if prediction.error:
                failed += 1
                messages.print(f"warning: {prediction.image} has no prediction: {prediction.error}")
                continue
            predicted += 1
            if drawings:
                draw(prediction, drawings)
    sys.stdout.flush()
    if not predicted:
        raise InputError("none of the images has a prediction; see the reasons above")
    if failed:
        messages.print(f"warning: {failed:,} of {predicted + failed:,} rows are empty")


def _load(model: Path, device: DeviceChoice) -> "Predictor":
    with importing():
        import torch

        from fedwright.inference.predict import Predictor

        torch.set_num_threads(1)  # a batch per core: threads that share one wait for each other after every layer
        return Predictor(model, device)


def _prepare(drawings: Path, has_points: bool) -> None:
    if not has_points:
        raise InputError("--draw: this model has the class head, so there are no points to draw; leave the option out")
    try:
        drawings.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--draw: cannot make the folder {drawings}: {error.strerror}") from None


def _write(row: list[str]) -> None:
    line = io.StringIO()
    csv.writer(line).writerow(row)  # it quotes only the line breaks of its own ending, so that must have both
    print(line.getvalue().removesuffix("\r\n"))


def _row(prediction: "Prediction") -> list[str]:
    row = [spreadsheet_cell(prediction.image)]
    if prediction.label is not None and prediction.probabilities:
        row += [spreadsheet_cell(prediction.label), *(f"{value:.6f}" for value in prediction.probabilities.values())]
    if prediction.points:
        row += [f"{prediction.anb:.1f}", *(f"{value:.1f}" for point in prediction.points.values() for value in point)]
    return row
