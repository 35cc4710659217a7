"""Rules for differential privacy."""

from fedwright.api.rule import Rule

DIFFERENTIAL_RULES: tuple[Rule, ...] = ()
