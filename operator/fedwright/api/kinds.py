"""Every kind of resource."""

from fedwright.api import consortium, schedule
from fedwright.api.crd import EXPERIMENT

KINDS = {kind.name: kind for kind in (EXPERIMENT, *schedule.KINDS, *consortium.KINDS)}
