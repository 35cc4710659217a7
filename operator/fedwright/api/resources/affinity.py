"""Kubernetes' affinity and topology spread, without the fields that reach into other namespaces."""

from typing import Annotated, Literal

from pydantic import Field

from fedwright.api.base import Document

Text = Annotated[str, Field(max_length=317)]


class Requirement(Document):
    """A test of one label."""

    key: Text
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    """The test. `Gt` and `Lt` are for nodes only."""
    values: list[Text] = Field([], max_length=64)
    """What the label's value is compared with."""


class NodeTerm(Document):
    """Nodes that pass every test."""

    match_expressions: list[Requirement] = Field(min_length=1, max_length=16)
    """The tests."""


class RequiredNodes(Document):
    """The nodes that the pod may run on."""

    node_selector_terms: list[NodeTerm] = Field(min_length=1, max_length=16)
    """A node must match one."""


class PreferredNodes(Document):
    """Nodes that the pod should run on."""

    weight: int = Field(ge=1, le=100)
    """How much it counts."""
    preference: NodeTerm
    """The nodes."""


class NodeAffinity(Document):
    """Which nodes."""

    required_during_scheduling_ignored_during_execution: RequiredNodes | None = None
    """What must hold."""
    preferred_during_scheduling_ignored_during_execution: list[PreferredNodes] = Field([], max_length=16)
    """What should hold."""


class LabelSelector(Document):
    """Pods in the same namespace."""

    match_labels: dict[Text, Text] = Field({}, max_length=16)
    """Labels that they have."""
    match_expressions: list[Requirement] = Field([], max_length=16)
    """Tests that they pass."""


class PodTerm(Document):
    """Other pods, and what counts as near them."""

    label_selector: LabelSelector
    """The pods."""
    topology_key: Text
    """The node label that near nodes share."""


class PreferredPods(Document):
    """A wish about other pods."""

    weight: int = Field(ge=1, le=100)
    """How much it counts."""
    pod_affinity_term: PodTerm
    """The pods."""


class PodAffinity(Document):
    """Which other pods."""

    required_during_scheduling_ignored_during_execution: list[PodTerm] = Field([], max_length=16)
    """What must hold."""
    preferred_during_scheduling_ignored_during_execution: list[PreferredPods] = Field([], max_length=16)
    """What should hold."""


class Affinity(Document):
    """A Kubernetes affinity."""

    node_affinity: NodeAffinity | None = None
    """The nodes to run on."""
    pod_affinity: PodAffinity | None = None
    """The pods to be near."""
    pod_anti_affinity: PodAffinity | None = None
    """The pods to keep away from."""


class Spread(Document):
    """A Kubernetes topology spread constraint."""

    max_skew: int = Field(ge=1, le=10**6)
    """By how many pods two domains may differ."""
    topology_key: Text
    """The node label whose values are the domains."""
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    """Whether it must hold."""
    label_selector: LabelSelector
    """The pods that are counted."""
    match_label_keys: list[Text] = Field([], max_length=16)
    """Counts only pods that share these labels with this one, such as `fedwright.io/uid` for one experiment's."""
