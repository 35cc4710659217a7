"""Every table of good and bad specs, together."""

from tests.support import cluster_specs
from tests.support.rule_tables import (
    differential,
    kinds,
    masking,
    members,
    operating_point,
    placement,
    promotion,
    strategies,
)

_TABLES = (cluster_specs, kinds, placement, members, masking, differential, promotion, operating_point, strategies)
BAD = [case for table in _TABLES for case in table.BAD]
GOOD = [case for table in _TABLES for case in table.GOOD]
