"""Rules for warm starts and the promotion gate."""

from fedwright.api.rule import Rule

PROMOTION_RULES: tuple[Rule, ...] = ()
