"""The commands and their options. Each imports its work only when it runs, so that `--help` is instant."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from fedwright import __version__
from fedwright.errors import FedwrightError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

SpecFile = Annotated[Path, typer.Argument(metavar="FILE", help="A FederatedExperiment, as YAML.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model.safetensors, or the folder that holds it.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fedwright {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the release.")] = False,
) -> None:
    """Train one medical image classifier across hospitals while every image stays home."""


@app.command()
def demo(out: Annotated[Path, typer.Option(metavar="DIR", help="The output folder.")] = Path("fedwright-demo")) -> None:
    """Train on synthetic scans, and write a report."""
    run(Path(__file__).with_name("quickstart.yaml"), out)


@app.command()
def run(
    file: SpecFile, out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for results and state.")]
) -> None:
    """Run an experiment on this machine, or resume it."""
    from fedwright.cli.run import run_command

    run_command(file, out)


@app.command()
def predict(
    model: ModelFile,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Image files, or folders of them.")],
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw a landmark model's points and angle into this folder.")
    ] = None,
) -> None:
    """Classify images, as CSV on standard output."""
    from fedwright.cli.predict import predict_command

    predict_command(model, images, draw)


@app.command()
def models(
    classes: Annotated[int, typer.Option(min=2, max=100, help="Count parameters for this many classes.")] = 2,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the models that a spec can name."""
    from fedwright.cli.models import models_command

    models_command(classes, as_json)


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except FedwrightError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
