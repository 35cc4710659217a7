"""The resources of a consortium of clusters."""

from fedwright.api.kind import Kind

KINDS: tuple[Kind, ...] = ()
