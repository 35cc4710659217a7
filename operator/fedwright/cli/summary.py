"""The last lines of the commands that end with a stored model."""

import shlex
from pathlib import Path

from fedwright.api.summary import ModelSummary
from fedwright.cli.board import plain


def print_summary(summary: ModelSummary) -> None:
    for line in summary.lines:
        print(plain(line))


def print_fetched(folder: Path) -> None:
    from fedwright.results.publish import read_result
    from fedwright.results.summary import summarize_model
    from fedwright.storage.folder import FolderStorage

    if result := read_result(FolderStorage(folder)):
        print_summary(summarize_model(result))
    print_files(folder)


def print_files(folder: Path) -> None:
    """Only paths that exist: a finished folder may have lost files since."""
    model, report = folder / "model.safetensors", folder / "report.html"
    if model.exists():
        print(f"Model: {model}")
    else:
        print("The model is no longer in the folder. Restore it from a copy, or train again in another folder.")
    if report.exists():
        print(f"Report: {report}")
    else:
        print(f"The report is no longer in the folder. To rebuild it: {shlex.join(['fedwright', 'report', str(folder)])}")
