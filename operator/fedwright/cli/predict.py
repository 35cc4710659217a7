"""`fedwright predict`."""

import csv
import itertools
import sys
from pathlib import Path

import torch
from rich.progress import Progress

from fedwright.cli.progress import console
from fedwright.data.find import image_files
from fedwright.errors import InputError
from fedwright.inference.draw import draw
from fedwright.inference.model import load_model
from fedwright.inference.predict import Prediction, predict
from fedwright.machine import reuse_freed_memory, usable_cpus
from fedwright.text import spreadsheet_cell

_LANDMARK_COLUMNS = ["anb", "N_x", "N_y", "A_x", "A_y", "B_x", "B_y"]


def predict_command(model_file: Path, images: list[Path], drawings: Path | None) -> None:
    reuse_freed_memory()
    torch.set_num_threads(usable_cpus())
    files = [file for image in images for file in _files(image)]
    model = load_model(model_file).to("cuda" if torch.cuda.is_available() else "cpu")
    card, messages = model.card, console()
    if drawings:
        _prepare(drawings, card.head == "landmarks")
    if card.synthetic:
        messages.print("warning: this model was trained on synthetic scans, and means nothing clinically")

    header = ["image", "prediction", *(f"p_{name}" for name in card.classes)]
    header += _LANDMARK_COLUMNS if card.head == "landmarks" else []
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(header)
    quiet = not messages.is_terminal or sys.stdout.isatty()  # on a terminal, the rows are the progress
    predicted = 0
    with Progress(console=messages, transient=True, disable=quiet, redirect_stdout=False) as bar:
        task = bar.add_task("Predicting", total=len(files))
        for prediction in predict(model, files):
            row = _row(prediction)
            table.writerow(row + [""] * (len(header) - len(row)))
            bar.advance(task, (prediction.frame or 1) == 1)
            if prediction.error:
                messages.print(f"warning: {prediction.image} has no prediction: {prediction.error}")
                continue
            predicted += 1
            if drawings and prediction.frame is None:
                draw(prediction, _free_name(drawings, prediction.path))
    if not predicted:
        raise InputError("none of the images could be read")


def _files(image: Path) -> list[Path]:
    if not image.exists():
        raise InputError(f"there is no file or folder {image}; check the path")
    files = image_files(image) if image.is_dir() else [image]
    if not files:
        raise InputError(f"the folder {image} holds no image; check the path")
    return files


def _prepare(drawings: Path, has_points: bool) -> None:
    if not has_points:
        raise InputError("--draw: this model has the class head, so there are no points to draw; leave the option out")
    try:
        drawings.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--draw: cannot make the folder {drawings}: {error.strerror}") from None


def _free_name(folder: Path, image: Path) -> Path:
    """Never an existing file: it may be another folder's image of the same name, or a radiograph itself."""
    names = (f"{image.stem}-anb{f'-{number}' * (number > 1)}.png" for number in itertools.count(1))
    return next(folder / name for name in names if not (folder / name).exists())


def _row(prediction: Prediction) -> list[str]:
    row = [spreadsheet_cell(prediction.image)]
    if prediction.label is not None and prediction.probabilities:
        row += [spreadsheet_cell(prediction.label), *(f"{value:.6f}" for value in prediction.probabilities.values())]
    if prediction.points:
        row += [f"{prediction.anb:.1f}", *(f"{value:.1f}" for point in prediction.points.values() for value in point)]
    return row
