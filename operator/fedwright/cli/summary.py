"""The last lines of the commands that end with a stored model."""

from pathlib import Path

from fedwright.api.resources.model_summary import ModelSummary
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
    print(f"Model: {folder / 'model.safetensors'}")
    print(f"Report: {folder / 'report.html'}")
