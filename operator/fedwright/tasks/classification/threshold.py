"""Fitting a threshold for one site on its validation patients. The result is a copy of the model, which stays there."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from fedwright.api.images import SPLITS
from fedwright.api.load import Experiment, load_experiment
from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.messages.protocol import training_set
from fedwright.api.model_card import UNHASHED, ModelCard, with_hash
from fedwright.api.resources.task import OperatingPoint, class_key
from fedwright.common.devices import DeviceChoice
from fedwright.common.errors import InputError
from fedwright.common.files import write_atomically
from fedwright.data.dataset import SiteData
from fedwright.inference.model_file import model_file, read_card
from fedwright.local.launcher import data_folder
from fedwright.local.states import states_of
from fedwright.site.dataset import SiteDataset
from fedwright.storage.state_volume import Volume
from fedwright.tasks.classification.calibration import Calibration, caveat, healthy_class, own_threshold
from fedwright.tasks.classification.counts import Evaluation

_SPLITS_FILE = "splits.json"


@dataclass(frozen=True)
class Rates:
    """Of the validation images, for the healthy class against all others."""

    threshold: float | None
    sensitivity: float
    specificity: float


@dataclass(frozen=True)
class Thresholded:
    path: Path
    images: int
    patients: int
    before: Rates
    after: Rates
    """On the images that the threshold was fitted to, so new patients may fare worse."""
    warnings: list[str]


def fit_threshold(
    model: Path,
    file: Path,
    site: str,
    out: Path,
    state: Path | None,
    point: OperatingPoint | None,
    device: DeviceChoice,
) -> Thresholded:
    card, experiment = read_card(model), load_experiment(file, site)
    _require_fit(card, experiment, site)
    if out.suffix != ".safetensors" or os.path.lexists(out):
        raise InputError(f"--out: {out} must be a new .safetensors file, such as {site}.safetensors")
    dataset = _dataset_folder(state or states_of(os.path.realpath(model)) / site, site)
    data, rows = _validation(card, experiment, site, file.resolve().parent, dataset)
    if why := card.outdated({site: data.summary}):
        raise InputError(f"{model} does not suit the data: {why}")
    point = point or experiment.spec.task.operating_point

    from fedwright.inference.predict import Predictor

    count = Predictor(model, device).counter(data, rows)
    stored = card.calibration.model_copy(update={"healthy": healthy_class(card.classes)})
    before = count(stored)
    if (threshold := own_threshold(before, stored, point)) is None:
        raise InputError(
            f"site {site}'s validation patients are all {card.classes[stored.healthy]} or none are, so no threshold "
            "can be fitted; keep the model's own"
        )
    own = stored.model_copy(
        update={
            "threshold": threshold,
            "threshold_site": site,
            "operating_point": point,
            "patients": before.patients.total,
        }
    )
    _write(model_file(model), card.model_copy(update={"format": 2, "sha256": UNHASHED, "calibration": own}), out)
    doubt = point and caveat([before], point, own.healthy)
    return Thresholded(
        path=out,
        images=before.images.total,
        patients=before.patients.total,
        before=_rates(before, stored),
        after=_rates(count(own), own),
        warnings=[f"New patients may fall short of {point}: {doubt}."] if doubt else [],
    )


def operating_point(sensitivity: float | None, specificity: float | None) -> OperatingPoint | None:
    if sensitivity is None and specificity is None:
        return None
    if sensitivity is not None and specificity is not None:
        raise InputError("one threshold meets one target; give either a sensitivity or a specificity")
    try:
        return OperatingPoint(sensitivity=sensitivity, specificity=specificity)
    except ValidationError as error:
        raise InputError(f"the {error.errors()[0]['loc'][0]} must lie between 0 and 1, such as 0.95") from None


def _require_fit(card: ModelCard, experiment: Experiment, site: str) -> None:
    spec = experiment.spec
    if site not in (names := [each.name for each in spec.sites]):
        raise InputError(f"--site: the spec has no site {site}; use one of {', '.join(names)}")
    if card.head == "landmarks":
        raise InputError("a landmark model has no threshold to fit: its class is the one that the ANB angle falls in")
    if card.site not in (None, site):
        raise InputError(f"--site: this is site {card.site}'s own model; give site {site}'s")
    if [*map(class_key, card.classes)] != [*map(class_key, spec.task.classes)]:
        raise InputError(f"the model's classes are {', '.join(card.classes)}; give the spec that it was trained with")


def _dataset_folder(state: Path, site: str) -> Path:
    """Splits that were dealt afresh could put training or test patients among the validation ones."""
    found = [*state.glob(_SPLITS_FILE), *sorted(state.glob(f"datasets/*/{_SPLITS_FILE}"))]
    if not found:
        raise InputError(
            f"{state} has no {_SPLITS_FILE}, so site {site}'s validation patients are unknown; give the site's state "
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
    spec, state = experiment.spec, dataset.parents[1]
    launch = SiteLaunch(
        name=experiment.metadata.name,
        uid="threshold",
        spec=spec,
        address="",
        certificates=state,
        site=site,
        data=data_folder(spec, site, base),
        dataset=dataset.name,
        state=state,
        device="cpu",
    )
    data, folds = SiteDataset(launch).data(card.preprocessing.canvas), spec.study.folds if spec.study else None
    if folds and not Volume(state, launch.uid).trained_file(training_set(data.summary.fingerprint, folds)).exists():
        raise InputError(
            f"site {site}'s data is not what the study ran on, so its folds cannot be dealt again; restore the data, "
            "or train a model without study.folds"
        )
    splits = data.fold(0, folds) if folds else data.splits
    return data, np.flatnonzero(splits == SPLITS.index("validation"))


def _write(source: Path, card: ModelCard, out: Path) -> None:
    data = with_hash(safetensors.numpy.save(safetensors.numpy.load(source.read_bytes()), card.metadata()))
    try:
        write_atomically(out, data)
    except OSError as error:
        raise InputError(f"--out: cannot write {out}: {error.strerror}; choose another place") from None


def _rates(counts: Evaluation, calibration: Calibration) -> Rates:
    confusion, healthy = np.array(counts.images.confusion), calibration.healthy
    well, ill = confusion[healthy], np.delete(confusion, healthy, axis=0).sum(axis=0)
    return Rates(calibration.threshold, float(1 - ill[healthy] / ill.sum()), float(well[healthy] / well.sum()))
