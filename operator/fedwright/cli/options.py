"""Options that several commands share."""

from typing import Annotated

import typer

from fedwright.common.devices import DeviceChoice

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Device = Annotated[DeviceChoice, typer.Option(help="auto takes a GPU that works, and otherwise the CPU.")]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", metavar="NAME", help="By default, the context's.")]
KubeContext = Annotated[str | None, typer.Option("--context", metavar="NAME", help="A context of your kubeconfig.")]
Endpoint = Annotated[
    str | None, typer.Option(metavar="URL", help="The store's address from here, if the cluster uses another.")
]
