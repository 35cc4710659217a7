"""All that follows from an ask and the FederatedSite, whatever anyone decides."""

import logging
from dataclasses import dataclass, field

from fedwright.api.resources.hospital import HospitalSpec
from fedwright.api.resources.request import Ask, Ground
from fedwright.common.errors import Problem
from fedwright.hospital.consent import standing_approvals
from fedwright.hospital.description import summary
from fedwright.hospital.terms import Refused, Terms, check_policy, read_terms

_log = logging.getLogger(__name__)


@dataclass
class Review:
    terms: Terms | None = None
    dataset: str | None = None
    summary: str | None = None
    refusal: Problem | None = None
    standing: list[tuple[str, str]] = field(default_factory=list)


def review(ask: Ask, hospital: HospitalSpec, member: str, hub: str) -> Review:
    seen = Review()
    try:
        seen.terms = terms = read_terms(ask, hospital, member)
        seen.dataset, seen.summary = terms.dataset.name, summary(ask, terms, hub)
        check_policy(terms, hospital)
        seen.standing = standing_approvals(ask, terms, hospital.policy)
    except Refused as refused:
        seen.refusal = Problem(refused.ground.value, str(refused))
    except Exception:  # a spec that made the reconcile fail would keep a running Job from being stopped
        _log.exception("cannot read the spec of %s", ask.requester)
        seen.refusal = Problem(Ground.SPEC_REFUSED.value, "This release cannot read the spec; its log says why.")
    return seen
