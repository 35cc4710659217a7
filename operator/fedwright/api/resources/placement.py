"""Where a pod runs, and with what."""

from typing import Annotated, Literal

from pydantic import Field

from fedwright.api.base import Document, ObjectName
from fedwright.api.resources.affinity import Affinity, Spread, Text

LabelValue = Annotated[str, Field(max_length=63, pattern=r"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$")]
Quantity = int | float | str

WHOLE_GPU = "nvidia.com/gpu"
# Only GPUs. Any other extended resource would hand a pod a node's devices, which no admission policy of ours checks.
GPU_PATTERN = r"nvidia\.com/(gpu|mig)([-._][-A-Za-z0-9_.]*[A-Za-z0-9])?"


class Toleration(Document):
    """A Kubernetes toleration."""

    key: Text | None = None
    """The taint's key."""
    operator: Literal["Equal", "Exists"] | None = None
    """How the taint's value is matched."""
    value: Text | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect."""
    toleration_seconds: int | None = None
    """How long a NoExecute taint is tolerated."""


class Amounts(Document):
    """Kubernetes quantities."""

    cpu: Quantity | None = None
    """Cores, such as `2` or `500m`."""
    memory: Quantity | None = None
    """Memory, such as `8Gi`."""
    ephemeral_storage: Quantity | None = Field(None, alias="ephemeral-storage")
    """Scratch space, such as `4Gi`."""


class Resources(Document):
    """A container's resources. GPUs are asked for with `gpus`."""

    requests: Amounts | None = None
    """What the scheduler reserves."""
    limits: Amounts | None = None
    """What the container may use. Threads follow the CPU limit."""


class PullSecret(Document):
    """A registry's credentials."""

    name: ObjectName
    """A Secret in the same namespace."""


class Placement(Document):
    """Where a pod runs, and with what: never its image, command or volumes. Ignored by `fedwright run`."""

    node_selector: dict[Text, Text] = Field({}, max_length=32)
    """Labels that the node must have."""
    tolerations: list[Toleration] = Field([], max_length=32)
    """Taints that the pod tolerates."""
    resources: Resources | None = None
    """The container's CPU and memory."""
    labels: dict[Text, LabelValue] = Field({}, max_length=32)
    """For the pod and its Job or Deployment, over those of the experiment itself."""
    annotations: dict[Text, Annotated[str, Field(max_length=4096)]] = Field({}, max_length=32)
    """For the pod and its Job or Deployment, over those of the experiment itself."""
    affinity: Affinity | None = None
    """Nodes to run on, and pods to be near or away from."""
    topology_spread_constraints: list[Spread] = Field([], max_length=8)
    """How pods are spread over nodes or zones."""
    priority_class_name: ObjectName | None = None
    """The pod's PriorityClass."""
    runtime_class_name: ObjectName | None = None
    """The pod's RuntimeClass, instead of the chart's `runtime.gpuRuntimeClass`."""
    scheduler_name: ObjectName | None = None
    """A scheduler other than the default one."""
    image_pull_secrets: list[PullSecret] = Field([], max_length=4)
    """Added to the chart's `runtime.pullSecrets`."""


class SitePlacement(Placement):
    """Where a site's pod runs, and on which kind of GPU."""

    gpu_resource: Annotated[str, Field(max_length=74, pattern=f"^{GPU_PATTERN}$")] | None = None
    """What `gpus: 1` asks for instead of `nvidia.com/gpu`: a MIG slice such as `nvidia.com/mig-1g.10gb`, or
    `nvidia.com/gpu.shared`."""


class ServerPlacement(Placement):
    """Where the server's pod runs, and as whom. Ignored by `fedwright run`."""

    service_account_name: ObjectName | None = None
    """For workload identity: the account whose cloud role opens the bucket, instead of the chart's default Secret.
    The pod still gets no token for the Kubernetes API."""
