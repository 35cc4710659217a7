"""From the hub's ask to the spec that would run here, or to why it may not. Pure functions."""

import json
import re
from dataclasses import dataclass

from pydantic import ValidationError

from fedwright.api.catalog import PLUGIN_PREFIX
from fedwright.api.planning.plan import models
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.hospital import MIN_COUNT, Dataset, HospitalSpec
from fedwright.api.resources.placement import SitePlacement
from fedwright.api.resources.request import ELSEWHERE, HUB_FIELDS, Ask, Ground
from fedwright.api.resources.sites import Site
from fedwright.api.rules.experiment import RULES
from fedwright.api.rules.placement import MEMBERS_RULES, SHARED_FIELDS

OWN_SITE = "hospital"
"""What Jobs and the state claim are named after. The hub's name for the site would let it choose a volume."""


class Refused(Exception):
    def __init__(self, ground: Ground, message: str) -> None:
        super().__init__(message)
        self.ground = ground


@dataclass(frozen=True)
class Terms:
    spec: ExperimentSpec
    """The hub's training, on the hospital's data."""
    site: Site
    """This hospital's entry in `spec`."""
    dataset: Dataset
    job: Site
    """All that the Job is built from, none of which is the hub's."""


def read_terms(ask: Ask, hospital: HospitalSpec, member: str) -> Terms:
    asked = _parse(ask)
    own = next((site for site in asked.sites if (site.name, site.member) == (ask.site, member)), None)
    if own is None:
        raise Refused(Ground.SPEC_REFUSED, "The spec does not name this hospital.")
    dataset = next((each for each in hospital.datasets if each.name == own.data.dataset), None)
    if dataset is None:
        raise Refused(Ground.DATASET_UNKNOWN, f"The FederatedSite {member} has no data set {own.data.dataset}.")
    data = dataset.data.model_dump(exclude_unset=True)
    data.setdefault("minCount", MIN_COUNT)
    given = asked.model_dump(exclude_unset=True)
    sites = [
        {key: site[key] for key in SHARED_FIELDS if key in site}
        | {"data": data if site["name"] == ask.site else {"dataset": ELSEWHERE}}
        for site in given["sites"]
    ]
    shared = {key: value for key, value in given.items() if key not in HUB_FIELDS}
    spec = ExperimentSpec.model_validate(shared | {"sites": sites})
    _check_rules(spec, asked.sites.index(own), dataset)
    chosen = hospital.model_dump(exclude_unset=True, include={*SitePlacement.model_fields, "gpus", "state"})
    # Synthetic scans need no volume, but the audit log and the results do.
    held = {key: value for key, value in data.items() if key != "synthetic"}
    return Terms(spec, spec.site(ask.site), dataset, Site.model_validate(chosen | {"name": OWN_SITE, "data": held}))


def check_policy(terms: Terms, hospital: HospitalSpec) -> None:
    privacy, policy, cap = terms.spec.privacy, hospital.policy, terms.dataset.cap
    for model in (terms.spec.model, *models(terms.spec)):
        if model.name.startswith(PLUGIN_PREFIX) and model.name not in policy.plugins:
            raise Refused(Ground.PLUGIN_REFUSED, f"The model {model.name} is not in policy.plugins.")
    if policy.require.secure_aggregation and not privacy.secure_aggregation:
        raise Refused(Ground.NEEDS_MASKING, "It does not use secure aggregation, which policy.require demands.")
    if (policy.require.differential or cap) and not privacy.differential:
        rule = "the data set's cap" if cap else "policy.require"
        raise Refused(Ground.NEEDS_DIFFERENTIAL, f"It does not use differential privacy, which {rule} demands.")
    if cap and (asked := privacy.differential) and (asked.epsilon > cap.epsilon or asked.delta > cap.delta):
        figures = f"epsilon {asked.epsilon:g} and delta {asked.delta:g}"
        raise Refused(Ground.PAST_CAP, f"It asks for {figures}, and the cap is {cap.epsilon:g} and {cap.delta:g}.")


def _parse(ask: Ask) -> ExperimentSpec:
    try:
        return ExperimentSpec.model_validate_json(ask.spec)
    except ValidationError as error:
        first = error.errors()[0]
        where = json.dumps(".".join(map(str, first["loc"]))[:100])
        text = f"This release does not accept the spec's field {where} ({first['type']}); a later one may."
        raise Refused(Ground.SPEC_REFUSED, text) from None


def _check_rules(spec: ExperimentSpec, index: int, dataset: Dataset) -> None:
    """The hub should have checked them, and may not have."""
    for rule in (rule for rule in RULES if rule.where != "local" and rule not in MEMBERS_RULES):
        for violation in rule.broken(spec):
            text, is_ours = re.subn(rf"^spec\.sites\[{index}\]\.data", f"datasets[{dataset.name}].data", violation)
            raise Refused(Ground.DATASET_UNFIT if is_ours else Ground.SPEC_REFUSED, f"{text}.")
