"""The commands of a model registry."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedwright.cli.options import AsJson, Endpoint, KubeContext, Namespace

if TYPE_CHECKING:
    from fedwright.results.lineage import Version
    from fedwright.tasks.interface.spec import Metric

app = typer.Typer()

RegistryName = Annotated[
    str, typer.Argument(metavar="REGISTRY", help="A registry's folder or s3:// URL, or a FederatedSchedule's name.")
]


@app.command()
def versions(
    registry: RegistryName,
    latest: Annotated[int, typer.Option(min=0, metavar="N", help="How many versions to show; 0 shows all.")] = 30,
    as_json: AsJson = False,
    namespace: Namespace = None,
    context: KubeContext = None,
    endpoint: Endpoint = None,
) -> None:
    """List a registry's models, and the moves of its pointer."""
    from fedwright.outputs import registry as reach

    index, records, lost = reach.versions(reach.Address(registry, namespace, context, endpoint), latest)
    for number in lost:
        print(f"Version {number} is left out: its record is missing, damaged or from a newer release.", file=sys.stderr)
    if as_json:
        listed = [each.model_dump(mode="json", exclude={"data": {"__all__": {"histogram"}}}) for each in records]
        print(json.dumps(index.model_dump(mode="json") | {"versions": listed}, indent=2))
        return
    main = _gate_metrics(records[-1:])[0]
    worst = f"{'lowest' if main.higher_is_better else 'highest'} {main.name}".upper()
    head = ["", "VERSION", "FINISHED (UTC)", "GATE", "FROM", "AGAINST", worst, "EXPERIMENT"]
    _table([head, *(["*" if each.number == index.current else "", *_row(each, main)] for each in records)])
    tests = [(site, test) for each in records for site, test in each.sites.items()]
    if silent := sorted({site for site, test in tests if test.withheld and not test.patients}):
        print(f"{worst} is without {' and '.join(silent)} wherever counts were withheld (data.minCount).")
    print(f"\nCurrent: version {index.current}" if index.current else "\nThere is no current model.")
    for move in index.history[-latest:]:
        who = f"by hand ({move.by})" if move.by_hand else f"by the gate ({move.by})"
        reason = f": {move.reason!r}" if move.reason else ""
        print(f"  {_time(move.time)}  {move.previous or 'none'} -> {move.version}  {who}{reason}")


@app.command()
def promote(
    registry: RegistryName,
    version: Annotated[int, typer.Argument(metavar="VERSION", help="A number that `fedwright versions` lists.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the registry's history.")] = "",
    namespace: Namespace = None,
    context: KubeContext = None,
    endpoint: Endpoint = None,
) -> None:
    """Make a version the current model, also an older or a held-back one."""
    from fedwright.outputs import registry as reach

    before, now = reach.promote(reach.Address(registry, namespace, context, endpoint), version, reason)
    if before == now.number:
        print(f"Version {now.number} is already the current model.")
        return
    print(f"Version {now.number} is now the current model" + (f", in place of version {before}." if before else "."))
    for why in now.reasons:
        print(f"The gate had held it back: {why}.")


@app.command()
def pull(
    registry: RegistryName,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for model.safetensors and version.json.")],
    version: Annotated[int | None, typer.Argument(metavar="[VERSION]", help="By default, the current one.")] = None,
    namespace: Namespace = None,
    context: KubeContext = None,
    endpoint: Endpoint = None,
) -> None:
    """Download a registry's current model, or another version."""
    from fedwright.outputs import registry as reach

    record = reach.pull(reach.Address(registry, namespace, context, endpoint), out, version)
    print(f"Version: {record.number}")
    print(f"Model: {out / 'model.safetensors'}")


def _row(version: "Version", main: "Metric") -> list[str]:
    return [
        str(version.number),
        _time(version.finished),
        "promoted" if version.outcome == "Promoted" else "held back",
        str(version.parent or "-"),
        str(version.judged_against or "-"),
        _worst(version, main),
        version.experiment,
    ]


def _gate_metrics(versions: list["Version"]) -> list["Metric"]:
    """The gate's defaults for the task kind whose figures these versions have, or else for the default kind."""
    from fedwright.api.resources.promotion import METRICS
    from fedwright.tasks import KINDS

    names = {name for each in versions for test in each.sites.values() for name in test.candidate or ()}
    defaults = [kind.spec.gate_metrics for kind in KINDS.values()]
    return [METRICS[name] for name in next((each for each in defaults if names.issuperset(each)), defaults[0])]


def _worst(version: "Version", main: "Metric") -> str:
    """Each site counts with the first of its kind's figures that is defined there."""
    metrics, figures = _gate_metrics([version]), []
    for candidate in (test.candidate for test in version.sites.values() if test.candidate):
        known = [(value, each) for each in metrics if (value := candidate.get(each.name)) is not None]
        figures += [(value, "" if each == main else f" ({each.title})") for value, each in known[:1]]
    worst = min if metrics[0].higher_is_better else max
    return "{:.3f}{}".format(*worst(figures)) if figures else "-"


def _time(iso: str) -> str:
    return iso[:16].replace("T", " ")


def _table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
