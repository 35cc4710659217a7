"""The commands of a model registry."""

import typer

app = typer.Typer()
