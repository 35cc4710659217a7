"""Every kind of resource."""

from fedwright.api.codegen.crd import EXPERIMENT
from fedwright.api.resources import consortium, schedule

RESOURCE_KINDS = {kind.name: kind for kind in (EXPERIMENT, schedule.SCHEDULE, *consortium.RESOURCE_KINDS)}
