"""The report's tables of data, privacy, cost and provenance."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from statistics import median

import yaml

from fedwright.api.base import API_VERSION
from fedwright.api.images import SPLITS
from fedwright.api.resources.experiment import KIND
from fedwright.api.resources.privacy import Spent
from fedwright.results.report import wording
from fedwright.results.report.parts import Table, from_records
from fedwright.results.report.process import megabytes
from fedwright.results.runs import method_of
from fedwright.results.schema import RunResult
from fedwright.tasks.interface.report import Report


def data(view: Report) -> Table:
    splits = () if view.crossed else SPLITS
    rows = []
    for site, each in view.result.data.items():
        own = view.data_columns(each)
        cells = [f"{count:,}" for count in (*map(each.size, splits), each.unreadable, each.duplicates)]
        rows.append([site, f"{each.patients:,}", f"{each.images:,}", *(cell for _, cell in own), *cells])
    head = ["Site", "Patients", "Images", *(heading for heading, _ in own), *map(str.title, splits)]
    note = "All but patients are counts of images. Unreadable files and duplicates were left out."
    return Table("Each site’s data", [*head, "Unreadable", "Duplicates"], rows, note)


def privacy(view: Report) -> Table:
    return Table(
        "Privacy spent",
        ["Site", "ε per image", "ε per patient", "δ", "Noise multiplier", "Steps"],
        [[site.name, *_spent(view.result.privacy.get(site.name))] for site in view.result.spec.sites],
        "Bounds are rounded up, and are as of each site’s last answer. A site that was lost after that "
        "is still within the experiment’s ε. result.json also has the sample rates, for any accountant to check.",
    )


def _spent(spent: Spent | None) -> list[str]:
    if spent is None:
        return ["no update arrived", *["–"] * 4]
    noise = min((part.noise_multiplier for part in spent.history), default=None)
    return [
        _bound(spent.epsilon),
        "no bound" if spent.patient_epsilon is None else _bound(spent.patient_epsilon),
        f"{spent.delta:g}",
        "–" if noise is None else f"{noise:.2f}",
        f"{sum(part.steps for part in spent.history):,}",
    ]


def _bound(epsilon: float) -> str:
    return f"{Context(3, ROUND_CEILING).create_decimal(repr(epsilon)):,f}"


def cost(view: Report) -> Iterator[Table]:
    records = []
    for method in view.methods:
        runs = view.of(method)
        rounds = [each for run in runs for each in run.rounds]
        records.append(
            {
                "Model": method.model,
                "Training": wording.training(method),
                "Rounds": _median((len(run.rounds) for run in runs), 0),
                "Chosen round": _median((run.best_round for run in runs), 0),
                "Seconds": _median((each.seconds for each in rounds), 2),
                "Whole round, s": _median((each.wall_seconds for each in rounds), 2),
                "MB to sites": _median((megabytes(each.bytes_sent) for each in rounds), 1),
                "MB from sites": _median((megabytes(each.bytes_received) for each in rounds), 1),
            }
        )
    note = "Medians. Seconds run from dispatch to aggregation; the whole round adds evaluation and the checkpoint."
    yield from_records("Per round", records, note, labels=2)

    featured = [(run, each) for run in view.of(view.featured) for each in run.rounds]
    records = []
    for site in view.sites:
        environment = view.result.environments.get(site)
        trained = [(run, each.train_seconds[site]) for run, each in featured if site in each.train_seconds]
        epochs = (seconds / count for run, seconds in trained if (count := _local_epochs(run, site)))
        records.append(
            {
                "Site": site,
                "Device": environment.device if environment else wording.NONE,
                "Number format": environment.precision if environment else wording.NONE,
                "Epoch, s": _median(epochs, 2),
                "Training a round, s": _median((seconds for _, seconds in trained), 2),
                "Evaluating, s": _median((each.evaluate_seconds.get(site) for _, each in featured), 2),
            }
        )
    yield replace(from_records("Per site", records, f"Medians for {wording.recipe(view.featured)}."), labels=3)


def searches(view: Report) -> Iterator[Table]:
    first, *_ = view.metrics.values()
    records = [
        {"Model": run.model, "Training": wording.training(method_of(run)), view.unit.title(): str(run.fold + 1)}
        | {"Trials": str(len(run.trials))}
        | {f"Validation {first.title}": wording.number(trial.validation.figure(first.name), view.digits)}
        | {field.rpartition(".")[2]: f"{value:.4g}" for field, value in trial.values.items()}
        for run in view.result.runs
        for trial in run.trials
        if trial.chosen and trial.values
    ]
    if records:
        note = "Chosen on validation data alone. result.json has every trial."
        yield from_records("The settings that the search chose", records, note, labels=3, folded=True)


def provenance(view: Report) -> Table:
    def versions(site: str) -> str:
        environment = view.result.environments.get(site)
        return (
            ", ".join(f"{name} {each}" for name, each in environment.versions.items()) if environment else wording.NONE
        )

    rows = [[site, each.fingerprint, versions(site)] for site, each in view.result.data.items()]
    note = "A fingerprint changes when any image, label or split does."
    return Table("Data and software", ["Site", "Data fingerprint", "Versions"], rows, note, labels=3)


def spec(view: Report) -> str:
    result = view.result
    given = result.spec.model_dump(mode="json", exclude_defaults=True)
    return _yaml({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": result.name}, "spec": given})


def settings(run: RunResult) -> str:
    return _yaml(run.model_dump(mode="json", include={"settings"})["settings"])


def _local_epochs(run: RunResult, site: str) -> int | None:
    steps = run.settings.get("steps")
    return steps.get(site, {}).get("localEpochs") if isinstance(steps, dict) else None


def _yaml(content: object) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _median(values: Iterable[float | None], digits: int) -> str:
    known = [value for value in values if value is not None]
    return wording.number(median(known) if known else None, digits)
