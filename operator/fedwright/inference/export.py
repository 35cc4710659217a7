"""Writing a stored model as ONNX."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fedwright.api.model_card import ModelCard
from fedwright.common.errors import FedwrightError, InputError
from fedwright.data import synthetic
from fedwright.data.readers.decode import fit
from fedwright.data.readers.frame import Frame
from fedwright.data.readers.resize import HALVE_FROM
from fedwright.inference.model_file import read_card, write_out

if TYPE_CHECKING:
    from fedwright.inference.model import LoadedModel

FORMAT = 2
OPSET = 18
_PACKAGES = ("onnx", "onnxscript", "onnxruntime")
_BATCHES = (1, 5)  # neither is the batch that the model is traced with

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Exported:
    path: Path
    preprocessing: str
    """How to make the model's input from an image, in words."""
    output: str
    """The name of its main output."""
    difference: float
    """The largest difference in that output between onnxruntime and PyTorch, on the images that were tried."""


def export(model: Path, out: Path) -> Exported:
    if missing := [name for name in _PACKAGES if find_spec(name) is None]:
        raise InputError(f"exporting needs {', '.join(missing)}; in fedwright's clone, run: pip install '.[export]'")
    card = read_card(model)
    if out.suffix.lower() != ".onnx" or os.path.isdir(out):  # noqa: PTH112 - so no model or scan can be overwritten
        raise InputError(f"--out: {out} is not the name of an .onnx file; give one such as model.onnx")

    from fedwright.inference.model import load_model

    loaded = load_model(model)
    data = _convert(loaded)
    output, difference = next(iter(verify(data, loaded).items()))
    write_out(out, data)
    return Exported(out, describe(card), output, difference)


def describe(card: ModelCard) -> str:
    canvas = card.preprocessing.canvas
    side, crop = canvas.size, canvas.crop
    steps = ["Turn the image upright", f"convert it to 8-bit {'grey' if canvas.channels == 1 else 'RGB'}"]
    if window := canvas.window:
        steps.insert(1, f"show grey of more than 8 bits through the window {window.center:g} +/- {window.width / 2:g}")
    if crop:
        steps.append(
            f"keep {crop.left:g} to {crop.right:g} of its width and {crop.top:g} to {crop.bottom:g} of its height"
        )
    how = f"by averaging 2 x 2 pixels while both sides are at least {HALVE_FROM:g} times the new ones, then bicubic"
    if canvas.fit == "stretch":
        steps.append(f"resize it to {side} x {side} ({how}, antialiased)")
    else:
        steps.append(
            f"resize its long side to {side} ({how}, antialiased), centre it on a black {side} x {side} square"
        )
    text = f"{', '.join(steps)}, and pass it as `pixels`, uint8 [batch, {canvas.channels}, {side}, {side}]."
    if card.preprocessing.center_crop:
        text += " `extents`, float32 [batch, 2], are the shares of the square's width and height that the image fills."
    return (
        f"{text} The model scales and normalises the values itself. {card.predictions.output_advice} "
        "docs/predict.md has code that gives `fedwright predict`'s answers."
    )


def verify(data: bytes, model: "LoadedModel") -> dict[str, float]:
    """The largest difference in each output. Raises unless all of the ONNX model's are `model`'s."""
    import onnxruntime

    card, batches = model.card, [_inputs(model.card, batch) for batch in _BATCHES]
    answers = [_answers(model, inputs) for inputs in batches]
    with _converting(card):
        session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
        runs = [session.run(list(answers[0]), inputs) for inputs in batches]
        outputs = dict(zip(answers[0], map(np.concatenate, zip(*runs, strict=True)), strict=True))
    differences = {}
    for name, found in outputs.items():
        expected = np.concatenate([each[name] for each in answers])
        gaps = np.abs(found - expected) if found.shape == expected.shape else np.array(np.inf)
        differences[name] = float(gaps.max())
        if not np.all(gaps <= card.predictions.tolerance(name, expected)):
            raise FedwrightError(
                f"in onnxruntime, the exported model's output `{name}` differs from PyTorch's by {gaps.max():.2g}, so "
                "nothing was written; upgrade torch, onnxscript and onnxruntime, or use `fedwright predict`"
            )
    return differences


def _convert(model: "LoadedModel") -> bytes:
    import torch

    card, inputs = model.card, _inputs(model.card, 2)
    batch = torch.export.Dim("batch")
    with _converting(card):
        program = torch.onnx.export(
            model,
            tuple(map(torch.from_numpy, inputs.values())),
            input_names=list(inputs),
            output_names=list(_answers(model, inputs)),
            dynamic_shapes=tuple({0: batch} for _ in inputs),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with this machine's paths
        words = describe(card)
        program.model.doc_string = words
        program.model.metadata_props.update(
            card.metadata(), format=str(FORMAT), classes=json.dumps(card.classes), preprocessing=words
        )
        data: bytes = program.model_proto.SerializeToString()
    return data


def _inputs(card: ModelCard, batch: int) -> Arrays:
    """Generated scans, since the file must be checked where there is no real one."""
    scans = synthetic.scans(2, batch * synthetic.SCANS_PER_PATIENT, "export")[:: synthetic.SCANS_PER_PATIENT]
    pictures = [fit(Frame(scan.draw()), card.preprocessing.canvas) for scan in scans]
    inputs = {"pixels": np.stack([picture.pixels for picture in pictures])}
    if card.preprocessing.center_crop:
        inputs["extents"] = np.array([picture.extent for picture in pictures], np.float32)
    return inputs


def _answers(model: "LoadedModel", inputs: Arrays) -> Arrays:
    import torch

    with torch.no_grad():
        return {name: out.numpy() for name, out in model(*map(torch.from_numpy, inputs.values())).items()}


@contextmanager
def _converting(card: ModelCard) -> Iterator[None]:
    """Keep the converters' advice to their developers off the terminal, and shorten their errors."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:  # the tracer, the translator and the runtime each have errors of their own
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise FedwrightError(f"{card.model} cannot be exported to ONNX ({cause}); use `fedwright predict`") from error
    finally:
        logging.disable(disabled)
