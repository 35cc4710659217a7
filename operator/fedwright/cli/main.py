"""The commands and their options. Each imports its work only when it runs, so that `--help` is instant."""

import io
import logging
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
import typer.core

from fedwright import __version__, commands
from fedwright.cli import audit, consortium, promote
from fedwright.cli.options import AsJson, Device, Endpoint, KubeContext, Namespace
from fedwright.common.errors import EXIT_BAD_INPUT, EXIT_FAILED, FedwrightError

typer.core.HAS_RICH = False  # or else typer escapes "[required]" for rich, even in plain help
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
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output folder.")] = Path("fedwright-demo"),
    device: Device = "auto",
) -> None:
    """Train on synthetic scans, and write a report."""
    run(Path(__file__).with_name("quickstart.yaml"), out, device)


@app.command()
def init(
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...", help="Each site's data folder.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a new file, not standard output.")] = None,
    preset: Annotated[commands.Preset | None, typer.Option(help="The kind of image, if the data do not say.")] = None,
) -> None:
    """Look at data folders, and draft a spec for them."""
    draft = commands.init(folders, out=out, preset=preset)
    if out is None:
        print(draft.text, end="", flush=True)
    for line in draft.to_confirm:
        print(f"confirm: {line}", file=sys.stderr)
    for line in draft.to_do:
        print(f"to do: {line}", file=sys.stderr)
    if out is not None:
        print(f"Wrote {out}. Read it, then run: {shlex.join(['fedwright', 'check', str(out)])}", file=sys.stderr)


@app.command()
def check(
    file: SpecFile,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Check only this site's data.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use and fill this run's splits and image cache.")
    ] = None,
    contact_sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a PNG of some images, as the model will see them.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a spec and its sites' data, without training."""
    from fedwright.cli.check import check_command

    check_command(file, out, site, as_json, contact_sheet)


@app.command()
def run(
    file: SpecFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output folder, for checkpoints and results.")],
    device: Device = "auto",
) -> None:
    """Run an experiment on this machine, or resume it."""
    from fedwright.cli.run import run_command

    run_command(file, out, device)


@app.command()
def predict(
    model: ModelFile,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Image files, or folders of them.")],
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw a landmark model's points and angle into this folder.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Predict on images, as CSV on standard output."""
    from fedwright.cli.predict import predict_command

    predict_command(model, images, draw, device)


@app.command()
def threshold(
    model: ModelFile,
    file: SpecFile,
    site: Annotated[str, typer.Option(metavar="NAME", help="The site whose validation patients to use.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The new .safetensors file to write.")],
    sensitivity: Annotated[float | None, typer.Option(metavar="SHARE", help="Such as 0.95.")] = None,
    specificity: Annotated[float | None, typer.Option(metavar="SHARE", help="Instead of --sensitivity.")] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The site's state volume. By default, that of MODEL's run.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Copy a model with a threshold fitted on one site's validation patients."""
    fitted = commands.fit_threshold(
        model, file, site=site, out=out, sensitivity=sensitivity, specificity=specificity, state=state, device=device
    )
    print(f"On {fitted.images:,} validation images of {fitted.patients:,} patients:")
    for name, rates in (("before", fitted.before), ("after", fitted.after)):
        rule = "no threshold" if rates.threshold is None else f"threshold {rates.threshold:.4g}"
        print(f"  {name + ':':7} {rule}, sensitivity {rates.sensitivity:.3f}, specificity {rates.specificity:.3f}")
    print("The threshold was fitted on these images, so new patients may fare worse.")
    for warning in fitted.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(f"Model: {fitted.path}")


@app.command()
def export(
    model: ModelFile, out: Annotated[Path, typer.Option(metavar="FILE", help="The .onnx file to write.")]
) -> None:
    """Write a model as ONNX, checked against onnxruntime."""
    exported = commands.export(model, out)
    print(f"Model: {exported.path}")
    print(f"Input: {exported.preprocessing}")
    print(f"In onnxruntime, its {exported.output} differ from PyTorch's by at most {exported.difference:.0e}.")


@app.command()
def report(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A result.json, or the folder that holds it.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write here, not beside the result.")] = None,
) -> None:
    """Rebuild the report, metrics.csv and the figures."""
    print(f"Report: {commands.report(result, out=out)}")


@app.command()
def fetch(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A FederatedExperiment that has succeeded, or its results' s3:// URL.")
    ],
    namespace: Namespace = None,
    context: KubeContext = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, a folder named NAME.")] = None,
    endpoint: Endpoint = None,
    secret: Annotated[str | None, typer.Option(metavar="NAME", help="The Secret with the bucket's keys.")] = None,
) -> None:
    """Download a cluster experiment's results from its bucket."""
    from fedwright.cli.summary import print_fetched

    print_fetched(commands.fetch(name, out=out, namespace=namespace, context=context, endpoint=endpoint, secret=secret))


@app.command()
def models(
    classes: Annotated[int, typer.Option(min=2, max=100, help="Count parameters for this many classes.")] = 2,
    as_json: AsJson = False,
) -> None:
    """List the models that a spec can name."""
    from fedwright.cli.models import models_command

    models_command(classes, as_json)


@app.command()
def watch(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A FederatedExperiment.")],
    namespace: Namespace = None,
    context: KubeContext = None,
) -> None:
    """Follow a cluster's experiment, site by site, until it ends. The exit status is 1 if it fails."""
    from fedwright.cli.watch import watch_command

    watch_command(name, namespace, context)


@app.command()
def trigger(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A FederatedSchedule.")],
    namespace: Namespace = None,
    context: KubeContext = None,
) -> None:
    """Start a schedule's run now, and print its name."""
    from fedwright.cli.trigger import trigger_command

    trigger_command(name, namespace, context)


for group in (promote, consortium, audit):
    app.add_typer(group.app)


def _use_utf8() -> None:
    """Names of files are UTF-8 whatever the locale. Python can be told so only as it starts."""
    if sys.getfilesystemencoding() != "utf-8" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONUTF8": "1"})


def main() -> None:
    _use_utf8()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    device_warnings = logging.StreamHandler()
    device_warnings.setFormatter(logging.Formatter("warning: %(message)s"))
    logging.getLogger("fedwright.common.devices").addHandler(device_warnings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # CSV, YAML and JSON are UTF-8 whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app()
    except FedwrightError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:  # a full disk behind standard output, or a path that the system itself refuses
        print(f"error: {error.filename or 'cannot write'}: {error.strerror or error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT if error.filename else EXIT_FAILED)
