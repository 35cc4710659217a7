"""Where a pod runs, and with what."""

from typing import Annotated, Literal

from pydantic import Field

from fedwright.api.base import Document

Text = Annotated[str, Field(max_length=317)]
Quantity = int | float | str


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


class Placement(Document):
    """Where a pod runs, and with what. Ignored by `fedwright run`."""

    node_selector: dict[Text, Text] = Field({}, max_length=32)
    """Labels that the node must have."""
    tolerations: list[Toleration] = Field([], max_length=32)
    """Taints that the pod tolerates."""
    resources: Resources | None = None
    """The container's CPU and memory."""
