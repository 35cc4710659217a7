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

if TYPE_CHECKING:
    from fedwright.inference.predict import Predictor


def predict_command(model: Path, images: list[Path], drawings: Path | None, device: DeviceChoice) -> None:
    card, files, messages = read_card(model), expand(images), console()
    answers = card.predictions
    if drawings:
        draw = answers.drawer()
        _make(drawings)
    if card.synthetic:
        messages.print("warning: this model was trained on synthetic scans, and means nothing clinically")
    if messages.is_terminal:
        for note in answers.notes():
            messages.print(note)
    columns = answers.columns()
    quiet = not messages.is_terminal or sys.stdout.isatty()  # on a terminal, the rows are the progress
    predicted = failed = 0
    reuse_freed_memory()
    with (
        decoding(files, card.preprocessing.canvas) as pictures,  # while torch is imported
        Progress(console=messages, transient=True, disable=quiet, redirect_stdout=False) as bar,
    ):
        task = bar.add_task("Predicting", total=len(files))
        predictor = _load(model, device)
        _write(["image", *map(spreadsheet_cell, columns)])
        for prediction in predictor.answer(pictures):
            cells = [""] * len(columns) if prediction.error else answers.cells(prediction)
            _write([spreadsheet_cell(prediction.image), *cells])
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


def _make(drawings: Path) -> None:
    try:
        drawings.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--draw: cannot make the folder {drawings}: {error.strerror}") from None


def _write(row: list[str]) -> None:
    line = io.StringIO()
    csv.writer(line).writerow(row)  # it quotes only the line breaks of its own ending, so that must have both
    print(line.getvalue().removesuffix("\r\n"))
