"""The command that verifies a hospital's audit log."""

import typer

app = typer.Typer()
