"""Checking an experiment's data on this machine, through the code that its sites would run."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import computed_field

from fedwright.api.base import Document
from fedwright.api.catalog import TIMM_PREFIX
from fedwright.api.images import DataSummary
from fedwright.api.load import load_experiment
from fedwright.api.planning.plan import models, plan, require_buildable
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.task import Head
from fedwright.common.errors import EXIT_BAD_INPUT, FedwrightError, InputError
from fedwright.common.text import printable
from fedwright.data.across_sites import review, shared_warnings, targets_of
from fedwright.data.exclude import OptedOut
from fedwright.local.contact_sheet import ContactSheet
from fedwright.local.folder import OutputFolder, claim
from fedwright.local.launcher import open_dataset
from fedwright.local.memory import memory_warnings
from fedwright.local.shared_patients import keep_apart
from fedwright.promotion.stored_models import check_start, require_same_decoding
from fedwright.tasks import kind_of


class Problem(Document):
    """Something that would stop a run."""

    site: str | None
    reason: str
    message: str
    bad_input: bool


class SiteCheck(Document):
    data: DataSummary
    """In full, whatever `data.minCount` keeps from the hub."""
    head: Head
    opted_out: OptedOut | None = None
    notes: list[str]
    """What was left out or joined, and why. They name files, so they must stay at the site."""


class Checked(Document):
    format: Literal[1] = 1
    name: str
    classes: list[str]
    sites: dict[str, SiteCheck]
    """The sites whose data could be read."""
    warnings: list[str]
    problems: list[Problem]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not self.problems


def check(
    file: Path, out: Path | None, only: str | None, on_site: Callable[[str], None], contact_sheet: Path | None = None
) -> Checked:
    sheet = ContactSheet(contact_sheet) if contact_sheet else None
    experiment = load_experiment(file, only)
    spec, base = experiment.spec, file.resolve().parent
    names = [site.name for site in spec.sites]
    if only is not None and only not in names:
        raise InputError(f"--site: {file} has no site {only}; use one of {', '.join(names)}")
    sites: dict[str, SiteCheck] = {}
    problems: list[Problem] = []
    targets = targets_of(spec.task)
    warnings = targets.spec_warnings(spec)

    @contextmanager
    def noting(site: str | None) -> Iterator[None]:
        try:
            yield
        except FedwrightError as error:
            message, bad_input = printable(str(error)), error.exit_status == EXIT_BAD_INPUT
            problems.append(Problem(site=site, reason=error.reason, message=message, bad_input=bad_input))

    with _state(out, spec, base) as folder:
        if only is None:
            warnings += memory_warnings(spec)
            with suppress(FedwrightError):  # it is met again below, with its site
                datasets = [open_dataset(experiment, name, base, folder.state(name), folder.uid) for name in names]
                warnings += shared_warnings(keep_apart(datasets))
        for name in [only] if only else names:
            on_site(name)
            with noting(name):
                dataset = open_dataset(experiment, name, base, folder.state(name), folder.uid)
                data = dataset.check()
                notes = [*map(printable, data.notes)]
                sites[name] = SiteCheck(data=data.summary, head=dataset.head, opted_out=data.opted_out, notes=notes)
                if sheet:
                    sheet.add(name, data)
                folds = (spec.study and spec.study.folds) or 0
                for index in range(folds):
                    data.fold(index, folds)
                if withheld := data.summary_to_send(spec.site(name).data.min_count, folds).withheld:
                    warnings.append(targets.withheld_warning(name, withheld))
                if data.opted_out and not data.opted_out.patients:
                    warnings.append(f"Site {name} has no patient who is on its opt-out list.")
    if sheet:
        sheet.write()
    if only is None:
        with noting(None):
            _require_models(spec, base)
        if "://" not in (spec.start_from or ""):
            with noting(None):
                if start := check_start(spec, base, None):
                    require_same_decoding(start, {name: site.data for name, site in sites.items()})
    if sites:
        with noting(None):
            for group in plan(spec, targets.agreed_head({name: site.head for name, site in sites.items()})):
                require_buildable(group.first, warm=bool(spec.start_from or spec.promotion))
    with noting(None):
        warnings += review(spec, {name: site.data for name, site in sites.items()})
    classes = kind_of(spec.task).spec.outputs(spec.task)
    return Checked(name=experiment.metadata.name, classes=classes, sites=sites, warnings=warnings, problems=problems)


def _require_models(spec: ExperimentSpec, base: Path) -> None:
    for model in models(spec):
        if model.name.startswith(TIMM_PREFIX):  # worth the seconds that importing timm takes
            from fedwright.models.build import hub_repository

            hub_repository(model.name)
        if model.weights and "://" not in model.weights and not (base / model.weights).is_file():
            raise InputError(f"spec.model.weights: there is no file {base / model.weights}; correct the path")


@contextmanager
def _state(out: Path | None, spec: ExperimentSpec, base: Path) -> Iterator[OutputFolder]:
    """A run's folder, or one that is thrown away with the splits that were dealt in it."""
    if out is None:
        with tempfile.TemporaryDirectory(prefix="fedwright-check-") as scratch:
            yield OutputFolder(Path(scratch), "check")
    else:
        with claim(out, spec, base) as folder:
            yield folder
