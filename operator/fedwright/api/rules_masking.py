"""Rules for secure aggregation."""

from fedwright.api.rule import Rule

MASKING_RULES: tuple[Rule, ...] = ()
