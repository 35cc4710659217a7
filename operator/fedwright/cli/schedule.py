"""The commands of a FederatedSchedule."""

from typing import Annotated

import typer

from fedwright.cli.options import KubeContext, Namespace

app = typer.Typer()


@app.command()
def trigger(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A FederatedSchedule.")],
    namespace: Namespace = None,
    context: KubeContext = None,
) -> None:
    """Start a schedule's run now, and print its name."""
    from fedwright.cli.trigger import trigger_command

    trigger_command(name, namespace, context)
