"""Asking the sites whether a stored model trained on a patient who has since opted out."""

from flwr.app import Message

from fedwright.api.messages.protocol import OPT_OUTS, Ancestry, OptOuts
from fedwright.results.lineage import Lineage
from fedwright.server.session import Session
from fedwright.transport import records

_FINDINGS = {
    "some": "that model or an ancestor trained on a patient who has since opted out at site {}",
    "unknown": "site {} has no record of whom that model trained on, so its opt-out list cannot be checked",
    "away": "site {} is away, so its opt-out list cannot be checked",
}


def objection(session: Session, lineage: Lineage) -> str | None:
    """Why training may not carry on from a model. Only a site that may have an opt-out list is asked."""
    spec, federation, trained_on = session.launch.spec, session.federation, lineage.trained_on
    if spec.start_despite_opt_out:
        return None
    elsewhere = sorted({name for site in trained_on.keys() - {s.name for s in spec.sites} for name in trained_on[site]})
    questions = {
        site.name: Ancestry(
            trained_on=trained_on.get(site.name, []), trained_elsewhere=elsewhere, traced=lineage.traced
        )
        for site in spec.sites
        if (site.member or site.data.opt_out) and (site.name in trained_on or elsewhere or not lineage.traced)
    }
    if not questions:
        return None

    def compose(site: str) -> list[Message]:
        return [federation.message(site, OPT_OUTS, records.content(questions[site]), 0)]

    replies = federation.ask(sorted(questions), compose, OptOuts, least=0)
    found = {site: replies[site].answer.trained_on if site in replies else "away" for site in sorted(questions)}
    return next((said.format(site) for kind, said in _FINDINGS.items() for site in found if found[site] == kind), None)
