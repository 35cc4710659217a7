"""`fedwright check`."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from fedwright.api.load import load_experiment
from fedwright.commands import check
from fedwright.common.errors import EXIT_BAD_INPUT, EXIT_FAILED
from fedwright.tasks import kind_of

if TYPE_CHECKING:
    from fedwright.local.check import SiteCheck
    from fedwright.tasks.interface.targets import Targets

_NOTES_SHOWN = 10
_ENDINGS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


def check_command(file: Path, out: Path | None, site: str | None, as_json: bool, sheet: Path | None) -> None:
    task = load_experiment(file, site).spec.task  # a wrong spec is refused before the slower imports

    from fedwright.cli.progress import console

    for number in _ENDINGS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _end)
    with console().status("Checking") as status:
        checked = check(
            file,
            out=out,
            site=site,
            contact_sheet=sheet,
            on_site=lambda name: status.update(f"Reading site {name}'s images"),
        )
    if sheet and checked.sites:
        print(f"Contact sheet: {sheet}", file=sys.stderr)
    if as_json:
        print(checked.model_dump_json())
    else:
        for name, found in checked.sites.items():
            print(*_describe(name, found, kind_of(task).targets(task)), "", sep="\n", flush=True)
    for warning in checked.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    for problem in checked.problems:
        print(f"error: {f'site {problem.site}: ' if problem.site else ''}{problem.message}", file=sys.stderr)
    if checked.problems:
        raise typer.Exit(EXIT_BAD_INPUT if any(each.bad_input for each in checked.problems) else EXIT_FAILED)
    if not as_json:
        print(f"Site {site} is ready to train." if site else f"Experiment {checked.name} is ready to train.")


def _end(*_: object) -> None:
    """Unwind, so that the decoded images are removed. A closing terminal sends a second signal, which must wait."""
    for number in _ENDINGS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _describe(name: str, site: "SiteCheck", targets: "Targets") -> list[str]:
    data = site.data
    real = f"images with {targets.annotations}" if data.annotated else "images"
    kind = "synthetic images" if data.synthetic else real
    duplicates = "duplicate" if data.duplicates == 1 else "duplicates"
    names = [name.strip() for name in targets.counted]
    width = max(map(len, names))
    lines = [
        f"Site {name}: {data.images:,} {kind} of {data.patients:,} patients",
        f"  Left out: {data.unreadable:,} unreadable, {data.duplicates:,} {duplicates}",
        f"  Pictures filed under several patients, who then count as one: {data.shared_pictures:,}",
    ]
    if gone := site.opted_out:
        joined = f", and {gone.joined:,} more by a shared picture" if gone.joined else ""
        lines.append(
            f"  Patients on the opt-out list: {gone.patients:,}{joined}. Their files, left out: {gone.files:,}"
        )
    lines.append(f"  {'':{width}}" + "".join(f"{split:>12}" for split in data.splits))
    for index, label in enumerate(names):
        lines.append(f"  {label:{width}}" + "".join(f"{counts[index]:>12,}" for counts in data.splits.values()))
    lines += [f"  {line}" for line in [*targets.describe(data), *site.notes[:_NOTES_SHOWN]]]
    if len(site.notes) > _NOTES_SHOWN:
        lines.append(f"  and {len(site.notes) - _NOTES_SHOWN:,} more notes, which --json lists")
    return lines
