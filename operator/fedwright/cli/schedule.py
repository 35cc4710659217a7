"""The commands of a FederatedSchedule."""

import typer

app = typer.Typer()
