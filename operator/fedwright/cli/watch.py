"""The command that follows a cluster's experiment."""

from typing import Annotated

import typer

from fedwright.cli.options import KubeContext, Namespace

app = typer.Typer()


@app.command()
def watch(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A FederatedExperiment.")],
    namespace: Namespace = None,
    context: KubeContext = None,
) -> None:
    """Follow a cluster's experiment, site by site, until it ends. The exit status is 1 if it fails."""
    from fedwright.cli.follow import watch_command

    watch_command(name, namespace, context)
