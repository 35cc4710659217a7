"""What an experiment settles once, before its first round: the model that it starts from and the one it must match."""

from flwr.app import Message

from fedwright.api.messages.protocol import OPT_OUTS, Ancestry, OptOuts, training_set
from fedwright.api.planning.plan import Run, TrialGroup
from fedwright.api.resources.promotion import Verdict
from fedwright.common.errors import InputError
from fedwright.common.text import sentences
from fedwright.promotion.recipe import spec_digest
from fedwright.promotion.registry import Index, Registry
from fedwright.promotion.stored_models import START_UNUSABLE, StoredModel, load_start, misfit, require_same_decoding
from fedwright.results.lineage import Lineage, joined
from fedwright.server.checkpoints.state import Beginning, Rival
from fedwright.server.session import Session
from fedwright.transport import records

_LOOK_BACK = 30
_FINDINGS = {
    "some": "that model or an ancestor trained on a patient who has since opted out at site {}",
    "unknown": "site {} has no record of whom that model trained on, so its opt-out list cannot be checked",
    "away": "site {} is away, so its opt-out list cannot be checked",
}


def begin(session: Session, groups: list[TrialGroup], registry: Registry | None) -> Beginning | Verdict:
    """Returns the verdict instead, if there is nothing new to train on."""
    launch, rule, run = session.launch, session.launch.spec.promotion, groups[0].first
    start = rival = parent = barred = None
    if registry and rule:
        index = registry.index()
        if rule.skip_unchanged and (skipped := _unchanged(session, registry, index)):
            return skipped
        if index.current:
            current = StoredModel.of(registry, registry.version(index.current, index))
            why = misfit(current.card, run) or current.card.outdated(session.summaries)
            scaling = run.scaling_of(current.card.preprocessing)
            trained_on = {} if why else current.lineage.trained_on
            rival = Rival(number=index.current, misfit=why, scaling=scaling, trained_on=trained_on)
            if why:
                session.warn(f"Version {index.current} can be neither started from nor compared with: {why}.")
            elif rule.warm_start:
                start, parent = current, index.current
                if why := _objection(session, current.lineage):
                    barred = f"it did not start from version {index.current}, because {why}"
                    start, parent = _successor(session, registry, index, run)
    if start is None and launch.spec.start_from:
        start = load_start(launch.spec, run.head, launch.base, launch.credentials)
        require_same_decoding(start, session.summaries)
        if why := _objection(session, start.lineage):
            if not rule:
                raise InputError(
                    f"spec.startFrom: training may not carry on from {start.url}, because {why}; remove startFrom, "
                    "or set startDespiteOptOut: true if the patients' consent allows it",
                    reason=START_UNUSABLE,
                )
            barred = barred or f"it did not start from {start.url}, because {why}"
            start = None
    beginning = Beginning(rival=rival, parent=parent, barred=barred)
    if start:
        lineage = start.lineage.model_copy(update={"started_from": start.url, "start_sha256": start.sha256})
        weights = session.checkpoints.put(start.weights, "start.safetensors")
        beginning = beginning.model_copy(
            update={"weights": weights, "group_norm": start.card.group_norm, "lineage": lineage}
        )
    beginning = beginning.model_copy(update={"scaling": run.scaling_of(start.card.preprocessing) if start else None})
    _warn(session, beginning)
    return beginning


def lineage_of(session: Session, folds: int | None) -> Lineage:
    """Of the model that the experiment stores."""
    earlier, summaries = session.beginning.lineage, session.summaries
    own = {site: [training_set(summaries[site].fingerprint, folds)] for site in session.sites if site in summaries}
    return earlier.model_copy(update={"trained_on": joined(earlier.trained_on, own)})


def _objection(session: Session, lineage: Lineage) -> str | None:
    """Why training may not carry on from a model. Only a site that may have an opt-out list is asked."""
    spec, federation, trained_on = session.launch.spec, session.federation, lineage.trained_on
    if spec.start_despite_opt_out:
        return None
    elsewhere = session.trained_elsewhere(trained_on)
    questions = {
        site.name: Ancestry(
            trained_on=trained_on.get(site.name, []), trained_elsewhere=elsewhere, traced=lineage.traced
        )
        for site in spec.sites
        if (site.member or site.data.opt_out) and (site.name in trained_on or elsewhere or not lineage.traced)
    }
    if not questions:
        return None

    def compose(site: str) -> Message:
        return federation.message(site, OPT_OUTS, records.content(questions[site]), 0)

    replies = federation.ask(sorted(questions), compose, OptOuts, least=0)
    found = {site: replies[site].answer.trained_on if site in replies else "away" for site in sorted(questions)}
    return next((said.format(site) for kind, said in _FINDINGS.items() for site in found if found[site] == kind), None)


def _successor(session: Session, registry: Registry, index: Index, run: Run) -> tuple[StoredModel | None, int | None]:
    """The latest version that works and only fell short of the current one, which may not be started from.

    A fresh start can need several runs to catch up, and would never do so if each began afresh.
    """
    later = [entry.number for entry in index.versions[index.current :][-_LOOK_BACK:] if entry.outcome == "HeldBack"]
    if version := next((each for each in reversed(registry.readable(later, index).values()) if each.works), None):
        model = StoredModel.of(registry, version)
        if not (
            misfit(model.card, run) or model.card.outdated(session.summaries) or _objection(session, model.lineage)
        ):
            return model, version.number
    return None, None


def _unchanged(session: Session, registry: Registry, index: Index) -> Verdict | None:
    if not index.versions or index.versions[-1].uid == session.launch.uid:
        return None
    spec, number = session.launch.spec, index.versions[-1].number
    if (last := registry.readable([number], index).get(number)) is None:
        return None
    now = {site: each.fingerprint for site, each in session.federation.descriptions.items()}
    then = {site: each.fingerprint for site, each in last.data.items()}
    if not (last.conclusive and last.spec_digest == spec_digest(spec) and now == then and len(now) == len(spec.sites)):
        return None
    if _objection(session, last.lineage):  # a patient whose files had gone before may have opted out since
        return None
    stays = f"Version {index.current} stays current." if index.current else "There is no current model."
    message = f"Nothing was trained: neither the spec nor any site's data has changed since version {last.number}."
    return Verdict(outcome="Skipped", message=f"{message} {stays}", current=index.current)


def _warn(session: Session, beginning: Beginning) -> None:
    spec, earlier = session.launch.spec, beginning.trained_on
    if beginning.barred:
        session.warn(f"{sentences([beginning.barred], 1)} Models that were stored earlier do not forget a patient.")
    if not beginning.lineage.traced:
        session.warn(
            "This model descends from a file that came without its result.json, so no site can check that its test "
            "patients were never trained on."
        )
    sites = set(session.sites)
    if (gone := sorted(earlier.keys() - sites)) and (new := sorted(sites - earlier.keys())):
        session.warn(
            f"Site {' and site '.join(gone)} trained earlier models and has left, and site {' and site '.join(new)} is "
            "new. If a hospital was only renamed, give it its old state volume, or its test patients may have been "
            "trained on."
        )
    if beginning.weights and spec.privacy.differential:
        session.warn("Epsilon counts this experiment only, not the training of the model that it started from.")
