"""What a launcher (the operator or `fedwright run`) hands to the programs that it starts.

`python -m fedwright.server FILE` reads a `ServerLaunch` as JSON, and `python -m fedwright.site FILE` a `SiteLaunch`.
"""

from pathlib import Path
from typing import Literal

from fedwright.api.base import Document
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.privacy import Cap


class Approval(Document):
    """A hospital's consent to one spec, as its audit log records it."""

    digest: str
    """Of the spec that was approved."""
    requester: str
    basis: str
    """Who approved, or which policy did."""
    time: str


class Launch(Document):
    format: Literal[1] = 1
    name: str
    uid: str
    spec: ExperimentSpec
    address: str
    """`host:port`: where the server listens, or where a site dials."""
    certificates: Path
    """A folder with `ca.crt`, `tls.crt` and `tls.key`."""
    parent: int | None = None
    """A process whose end also ends this one."""


class ServerLaunch(Launch):
    results: str
    """This experiment's own `s3://` prefix or folder."""
    credentials: Path | None = None
    """A folder with one file per key of the storage Secret."""
    scratch: Path
    """A writable folder that may be lost."""
    base: Path = Path()
    """The folder that a path in `model.weights` is relative to."""
    shared_patients: dict[str, int] | None = None
    """From a launcher that has compared the sites' pictures: how many patients each site leaves to another."""
    metrics_port: int | None = None
    """Where Prometheus may scrape."""
    members: dict[str, str] = {}
    """For each site at a member, the enrolment that its certificate must name. Empty admits nobody."""


class SiteLaunch(Launch):
    site: str
    data: Path | None
    """The folder that `data.path` names, or None for synthetic scans."""
    confine: Path | None = None
    """The root of the data claim, which `data` must not leave."""
    dataset: str
    """Names the data set on the state volume, so that its splits outlive the experiment. A safe folder name."""
    state: Path
    device: Literal["cpu", "cuda", "auto"]
    """`cuda` fails without a GPU; `auto` uses one if there is one."""
    index: int = 0
    """Which of several sites on one machine this is, so that they take different GPUs."""
    threads: int | None = None
    """The default follows the CPU quota."""
    through_proxy: bool = False
    """Whether there is a `proxy`. Only release 0.1 reads it, whose image a running experiment may still have."""
    proxy: str | None = None
    """The URL of the HTTP CONNECT proxy that a member dials through."""
    namespace: str | None = None
    """At a member, the experiment's namespace at the hub, by which the hub's proxy finds the server."""
    approval: Approval | None = None
    """Given at a member."""
    cap: Cap | None = None
    """The hospital's limit on the privacy that is spent on this data set."""
    pooled: list["SiteLaunch"] = []
    """For the process that trains the centralised arm: the sites whose data it pools."""
    termination_log: Path | None = None
    """Where to leave the `SiteCode` of a failure, for Kubernetes to read."""
