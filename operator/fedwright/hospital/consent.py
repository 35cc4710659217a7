"""Whether the hospital has approved a request, by hand or by a standing approval. Pure functions."""

from collections.abc import Iterable, Iterator

from fedwright.api.planning.plan import models
from fedwright.api.resources.hospital import Policy, StandingApproval
from fedwright.api.resources.request import Ask, Consent, Ground, RequestSpec
from fedwright.common.errors import Problem
from fedwright.hospital.description import fewest_sites, most_epochs, most_rounds
from fedwright.hospital.terms import Terms


def _covers(standing: StandingApproval, ask: Ask, terms: Terms) -> bool:
    return (
        terms.dataset.name in standing.datasets
        and ask.namespace in standing.namespaces
        and (not standing.models or all(model.name in standing.models for model in models(terms.spec)))
        and (standing.share_local_model or not terms.site.share_local_model)
        and (standing.studies or not terms.spec.study)
        and fewest_sites(terms.spec) >= standing.min_sites
        and most_rounds(terms.spec) <= standing.max_rounds
        and most_epochs(terms.spec, terms.site) <= standing.max_local_epochs
    )


def standing_approvals(ask: Ask, terms: Terms, policy: Policy) -> list[tuple[str, str]]:
    """The basis and the end of each that covers the request."""
    numbered = enumerate(policy.approve)
    return [(f"policy.approve[{index}]", each.expires) for index, each in numbered if _covers(each, ask, terms)]


def _by_hand(ask: Ask, own: RequestSpec, others: Iterable[tuple[str, RequestSpec]]) -> Iterator[tuple[str, str]]:
    """The digest names one experiment, or one schedule, so another request's can be equal only for a schedule."""
    schedules = [(f" for the whole schedule, in {name}", spec) for name, spec in others if spec.whole_schedule]
    for where, spec in [("", own), *schedules]:
        if spec.decision == "Approve" and spec.digest == ask.digest and spec.expires:
            yield f"approved by {spec.by or 'hand'}{where}", spec.expires


def consent(
    ask: Ask,
    own: RequestSpec,
    others: Iterable[tuple[str, RequestSpec]],
    standing: list[tuple[str, str]],
    last: Consent | None,
    now: str,
) -> Consent | Problem | None:
    """The approval that holds, or else why one no longer does, or None if there has been none."""
    approvals = [*_by_hand(ask, own, others), *standing]
    for basis, expires in approvals:
        if now < expires:
            since = last.time if last and (last.digest, last.basis) == (ask.digest, basis) else now
            return Consent(digest=ask.digest, basis=basis, time=since, expires=expires)
    if approvals:
        return Problem(Ground.EXPIRED.value, f"The approval expired at {approvals[0][1]}; approve it again to go on.")
    if own.decision == "Approve" or (last and last.digest != ask.digest):
        return Problem(Ground.SPEC_CHANGED.value, "What was approved is not what the hub asks now; read it again.")
    return None
