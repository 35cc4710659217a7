"""The FederatedSchedule resource."""

from fedwright.api.kind import Kind

KINDS: tuple[Kind, ...] = ()
