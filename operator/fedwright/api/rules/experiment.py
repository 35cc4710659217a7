"""What a spec must satisfy beyond its fields' own types. Each rule is stated once, in CEL and in Python."""

from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.rules.data import DATA_RULES
from fedwright.api.rules.kinds import KIND_RULES
from fedwright.api.rules.placement import MEMBERS_RULES, PLACEMENT_RULES
from fedwright.api.rules.privacy import DIFFERENTIAL_RULES, MASKING_RULES
from fedwright.api.rules.promotion import PROMOTION_RULES
from fedwright.api.rules.search import SEARCH_RULES
from fedwright.api.rules.study import STUDY_RULES
from fedwright.api.rules.training import TRAINING_RULES

RULES = (
    *KIND_RULES,
    *DATA_RULES,
    *TRAINING_RULES,
    *STUDY_RULES,
    *SEARCH_RULES,
    *PLACEMENT_RULES,
    *MEMBERS_RULES,
    *MASKING_RULES,
    *DIFFERENTIAL_RULES,
    *PROMOTION_RULES,
)


def violations(spec: ExperimentSpec, *, cluster: bool) -> list[str]:
    """Everything that is wrong with a spec, each as `spec.sites[0].data: what is wrong, and the fix`."""
    elsewhere = "local" if cluster else "cluster"
    return [violation for rule in RULES if rule.where != elsewhere for violation in rule.broken(spec)]
