"""Rules for sites in other clusters."""

from fedwright.api.rule import Rule

MEMBERS_RULES: tuple[Rule, ...] = ()
