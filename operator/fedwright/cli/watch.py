"""The command that follows a cluster's experiment."""

import typer

app = typer.Typer()
