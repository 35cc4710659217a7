"""What a spec must satisfy beyond its fields' own types. Each rule is stated once, in CEL and in Python."""

from fedwright.api.experiment import ExperimentSpec
from fedwright.api.rules_data import DATA_RULES
from fedwright.api.rules_differential import DIFFERENTIAL_RULES
from fedwright.api.rules_masking import MASKING_RULES
from fedwright.api.rules_members import MEMBERS_RULES
from fedwright.api.rules_operating_point import OPERATING_POINT_RULES
from fedwright.api.rules_placement import PLACEMENT_RULES
from fedwright.api.rules_promotion import PROMOTION_RULES
from fedwright.api.rules_search import SEARCH_RULES
from fedwright.api.rules_study import STUDY_RULES
from fedwright.api.rules_training import TRAINING_RULES

RULES = (
    *DATA_RULES,
    *OPERATING_POINT_RULES,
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
