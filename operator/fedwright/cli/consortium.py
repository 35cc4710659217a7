"""The commands of a consortium: inviting hospitals, and answering requests."""

import typer

app = typer.Typer()
