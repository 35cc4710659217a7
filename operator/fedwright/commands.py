"""The Python API: what the commands do, as functions. Each imports its work only when it is called."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from fedwright.api.messages.progress import Progress
    from fedwright.common.devices import DeviceChoice
    from fedwright.draft.spec import Draft
    from fedwright.inference.export import Exported
    from fedwright.inference.predict import Predictor
    from fedwright.local.check import Checked
    from fedwright.local.launcher import Finished
    from fedwright.local.threshold import Thresholded
    from fedwright.tasks.interface.prediction import Prediction

StrPath = str | PathLike[str]
Preset = Literal["oct", "cephalogram", "generic"]


def init(folders: StrPath | Iterable[StrPath], *, out: StrPath | None = None, preset: Preset | None = None) -> "Draft":
    """Draft a spec with one site for each data folder, and write it to `out` if that is given and does not exist."""
    from fedwright.draft.spec import draft

    return draft(_paths(folders), _optional(out), preset)


def check(
    file: StrPath,
    *,
    out: StrPath | None = None,
    site: str | None = None,
    contact_sheet: StrPath | None = None,
    on_site: Callable[[str], None] = lambda site: None,
) -> "Checked":
    """Check the sites' data without training. A wrong spec raises; faults of the data are returned as `problems`."""
    from fedwright.local.check import check

    return check(Path(file), _optional(out), site, on_site, _optional(contact_sheet))


def run(
    file: StrPath,
    out: StrPath,
    *,
    on_progress: Callable[["Progress"], None] = lambda _: None,
    device: "DeviceChoice" = "auto",
) -> "Finished":
    """Run an experiment on this machine, or resume it if `out` holds part of it."""
    from fedwright.local.launcher import run

    return run(Path(file), Path(out), on_progress, device)


def load(model: StrPath, *, device: "DeviceChoice" = "auto") -> "Predictor":
    """Load a model file, or a result folder's, to predict with many times."""
    from fedwright.inference.predict import Predictor

    return Predictor(Path(model), device)


def predict(
    model: "StrPath | Predictor", images: StrPath | Iterable[StrPath], *, device: "DeviceChoice" = "auto"
) -> Iterator["Prediction"]:
    """Predict on files and the images below folders, in order. An unreadable file gives a prediction with `error`."""
    from fedwright.inference.files import expand

    files = expand(_paths(images))
    return (load(model, device=device) if isinstance(model, str | PathLike) else model).predict(files)


def fit_threshold(
    model: StrPath,
    file: StrPath,
    *,
    site: str,
    out: StrPath,
    sensitivity: float | None = None,
    specificity: float | None = None,
    state: StrPath | None = None,
    device: "DeviceChoice" = "auto",
) -> "Thresholded":
    """Copy a model to `out` with a threshold fitted on one site's validation patients. `file` is the spec."""
    from fedwright.local.threshold import fit_threshold

    return fit_threshold(Path(model), Path(file), site, Path(out), _optional(state), sensitivity, specificity, device)


def export(model: StrPath, out: StrPath) -> "Exported":
    """Write a model as ONNX, once onnxruntime has given the same answers as PyTorch."""
    from fedwright.inference.export import export

    return export(Path(model), Path(out))


def report(result: StrPath, *, out: StrPath | None = None) -> Path:
    """Rebuild the report, `metrics.csv` and the figures from a result, and return the report's path."""
    from fedwright.outputs.rebuild import rebuild

    return rebuild(Path(result), _optional(out))


def fetch(
    name: str,
    *,
    out: StrPath | None = None,
    namespace: str | None = None,
    context: str | None = None,
    endpoint: str | None = None,
    secret: str | None = None,
) -> Path:
    """Download the results of a cluster's experiment, or those at an `s3://` URL, into `out`, and return that.

    By default it is a folder named as the experiment, or as the URL's last part.
    """
    from fedwright.outputs.cluster import locate
    from fedwright.outputs.download import download

    location = locate(name, namespace, context, secret)
    return download(location, Path(out or (location.url if "/" in name else name).rpartition("/")[2]), endpoint)


def _paths(given: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | PathLike) else [Path(path) for path in given]


def _optional(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)
