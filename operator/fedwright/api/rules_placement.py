"""Rules for where pods run."""

from fedwright.api.rule import Rule

PLACEMENT_RULES: tuple[Rule, ...] = ()
