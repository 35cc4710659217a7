"""Fitting a threshold for one site on its validation patients. The result is a copy of the model, which stays there."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from fedwright.api.images import SPLITS
from fedwright.api.load import Experiment, load_experiment
from fedwright.api.messages.protocol import training_set
from fedwright.api.model_card import UNHASHED, ModelCard, with_hash
from fedwright.common.devices import DeviceChoice
from fedwright.common.errors import InputError
from fedwright.data.dataset import SiteData
from fedwright.data.splits.assignments import SPLITS_FILE
from fedwright.inference.model_file import model_file, read_card, write_out
from fedwright.local.launcher import open_dataset
from fedwright.local.states import states_of
from fedwright.storage.state_volume import Volume
from fedwright.tasks.interface.prediction import Threshold


@dataclass(frozen=True)
class Thresholded(Threshold):
    path: Path
    """The copy of the model that has it."""


def fit_threshold(
    model: Path,
    file: Path,
    site: str,
    out: Path,
    state: Path | None,
    sensitivity: float | None,
    specificity: float | None,
    device: DeviceChoice,
) -> Thresholded:
    card, experiment = read_card(model), load_experiment(file, site)
    if site not in (names := [each.name for each in experiment.spec.sites]):
        raise InputError(f"--site: the spec has no site {site}; use one of {', '.join(names)}")
    fit = card.predictions.threshold_fitter(experiment.spec.task, site, sensitivity, specificity)
    if card.site not in (None, site):
        raise InputError(f"--site: this is site {card.site}'s own model; give site {site}'s")
    if out.suffix != ".safetensors" or os.path.lexists(out):
        raise InputError(f"--out: {out} must be a new .safetensors file, such as {site}.safetensors")
    dataset = _dataset_folder(state or states_of(os.path.realpath(model)) / site, site)
    data, rows = _validation(card, experiment, site, file.resolve().parent, dataset)
    if why := card.outdated({site: data.summary}):
        raise InputError(f"{model} does not suit the data: {why}")

    from fedwright.inference.predict import Predictor

    fitted = fit(Predictor(model, device).counter(data, rows))
    own = card.model_copy(update={"format": 2, "sha256": UNHASHED, "calibration": fitted.calibration})
    tensors = safetensors.numpy.load(model_file(model).read_bytes())
    write_out(out, with_hash(safetensors.numpy.save(tensors, own.metadata())))
    return Thresholded(path=out, **vars(fitted))


def _dataset_folder(state: Path, site: str) -> Path:
    """Splits that were dealt afresh could put training or test patients among the validation ones."""
    found = [*state.glob(SPLITS_FILE), *sorted(state.glob(f"datasets/*/{SPLITS_FILE}"))]
    if not found:
        raise InputError(
            f"{state} has no {SPLITS_FILE}, so site {site}'s validation patients are unknown; give the site's state "
            "volume with --state"
        )
    if len(found) > 1:
        raise InputError(
            f"--state: {state} has several data sets; give one of {', '.join(str(f.parent) for f in found)}"
        )
    folder = found[0].parent.resolve()
    if folder.parent.name != "datasets":
        raise InputError(f"--state: {state} is not on a site's state volume, where a data set is datasets/<name>")
    return folder


def _validation(
    card: ModelCard, experiment: Experiment, site: str, base: Path, dataset: Path
) -> tuple[SiteData, np.ndarray]:
    """The site's data, and the rows of it that validated the stored model: in a study, the first fold's."""
    spec, state, uid = experiment.spec, dataset.parents[1], "threshold"
    data = open_dataset(experiment, site, base, state, uid, dataset.name).data(card.preprocessing.canvas)
    folds = spec.study.folds if spec.study else None
    if folds and not Volume(state, uid).trained_file(training_set(data.summary.fingerprint, folds)).exists():
        raise InputError(
            f"site {site}'s data is not what the study ran on, so its folds cannot be dealt again; restore the data, "
            "or train a model without study.folds"
        )
    splits = data.fold(0, folds) if folds else data.splits
    return data, np.flatnonzero(splits == SPLITS.index("validation"))
