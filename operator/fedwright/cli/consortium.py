"""The commands of a consortium: inviting hospitals, and answering requests."""

from typing import Annotated

import typer

from fedwright.cli.options import KubeContext, Namespace

app = typer.Typer()

Request = Annotated[str, typer.Argument(metavar="REQUEST", help="A FederatedRequest's name, or its experiment's.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. By default, your login name.")]


@app.command()
def invite(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The hospital's name as a member.")],
    grant: Annotated[
        list[str] | None, typer.Option(metavar="NAMESPACE", help="Let this namespace ask it. Repeat for more.")
    ] = None,
    hours: Annotated[float, typer.Option(min=0.001, max=720, help="How long the token holds.")] = 72,
    context: KubeContext = None,
) -> None:
    """At the hub: print a one-time token for a hospital to join."""
    from fedwright.cli.invite import invite_command

    invite_command(name, grant or [], hours, context)


@app.command()
def approve(
    request: Request,
    days: Annotated[float, typer.Option(min=0.0001, max=3650, help="How long the approval holds.")] = 30,
    schedule: Annotated[bool, typer.Option("--schedule", help="Also its schedule's runs, while unchanged.")] = False,
    digest: Annotated[
        str | None, typer.Option(metavar="SHA256", help="Approve without asking, if this is still its digest.")
    ] = None,
    by: By = None,
    namespace: Namespace = None,
    context: KubeContext = None,
) -> None:
    """At a hospital: read a request, and approve it."""
    from fedwright.cli.decide import Decision

    Decision(request, by, namespace, context).approve(days, schedule, digest)


@app.command()
def deny(request: Request, by: By = None, namespace: Namespace = None, context: KubeContext = None) -> None:
    """At a hospital: refuse a request."""
    from fedwright.cli.decide import Decision

    Decision(request, by, namespace, context).refuse("Deny")


@app.command()
def stop(request: Request, by: By = None, namespace: Namespace = None, context: KubeContext = None) -> None:
    """At a hospital: end a request's Job now."""
    from fedwright.cli.decide import Decision

    Decision(request, by, namespace, context).refuse("Stop")
