"""How an experiment's sites at members are. A member says only fixed words, and the messages are the hub's own."""

from collections.abc import Mapping
from datetime import datetime

from fedwright.api.messages.membership import Report
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.request import Ground, RequestPhase
from fedwright.api.resources.sites import Site
from fedwright.api.resources.status import ExperimentStatus, Reason, SiteState
from fedwright.common.errors import Problem, SiteCode
from fedwright.controller.hub.directory import MemberDirectory, is_granted, key_of, too_old
from fedwright.controller.hub.offers import ask_of
from fedwright.controller.runtime.objects import Object, training_uid
from fedwright.controller.workloads.diagnose import site_failure, site_subject
from fedwright.controller.workloads.observe import SiteView

_STATES: dict[RequestPhase, SiteState] = {
    "AwaitingApproval": "AwaitingApproval",
    "Ended": "AwaitingApproval",
    "Approved": "Approved",
    "Queued": "Queued",
    "Denied": "Denied",
    "Stopped": "Failed",
    "Failed": "Failed",
    "Pending": "Pending",
    "Blocked": "Blocked",
    "Running": "Starting",
    "Restarting": "Restarting",
    "Finished": "Finished",
    "Succeeded": "Finished",
}
_WORDS: dict[str, str] = {
    Ground.DENIED: "its hospital denied the request",
    Ground.STOPPED: "its hospital stopped the run",
    Ground.EXPIRED: "its hospital's approval has expired; ask for a new one",
    Ground.SPEC_CHANGED: "the spec has changed since its hospital approved; ask for a new approval",
    Ground.SPEC_REFUSED: "its hospital's release of fedwright does not accept this spec; ask it for the details",
    Ground.DATASET_UNKNOWN: "its hospital does not offer this data set; `kubectl get fmem` lists those that it does",
    Ground.DATASET_UNFIT: "its hospital's settings for the data set do not fit task; ask it for the details",
    Ground.PLUGIN_REFUSED: "its hospital does not allow this plugin/ model",
    Ground.NEEDS_MASKING: "its hospital requires privacy.secureAggregation",
    Ground.NEEDS_DIFFERENTIAL: "its hospital requires privacy.differential",
    Ground.PAST_CAP: "epsilon or delta is past its hospital's cap for the data set; ask for less",
    Ground.HUB_REFUSED: "its hospital could not get a certificate for it from the hub",
    Reason.GPU_UNAVAILABLE: "no GPU is free at its hospital",
    Reason.UNSCHEDULABLE: "no node at its hospital fits it",
    Reason.OOM_KILLED: "it was killed for lack of memory at its hospital",
}
_UNDECIDED = ("AwaitingApproval", "Queued", "Denied", "Failed", "Dropped")


def enrolment_of(site: Site, namespace: str, directory: MemberDirectory) -> str:
    """Empty unless this namespace may use the site's member now."""
    member = directory.member(site.member or "")
    return key_of(member) if is_granted(member, namespace) else ""


def member_view(
    site: Site, experiment: Object, status: ExperimentStatus, directory: MemberDirectory, now: datetime
) -> SiteView:
    subject, member = site_subject(site.name), directory.member(site.member or "")
    namespace, uid = experiment["metadata"]["namespace"], training_uid(experiment)
    old = next((each for each in status.sites if each.name == site.name), None)
    if not member or not enrolment_of(site, namespace, directory):
        # One message for all causes, so that a namespace learns nothing of members that it has not been granted.
        fix = f"ask the hub's administrator to enrol {site.member} and grant it to the namespace {namespace}"
        if status.approved and not (old and old.reason == Reason.MEMBER_UNAVAILABLE):
            text = f"its member was removed, and is locked out; {fix}"
            return SiteView(site.name, "Failed", problem=subject.problem(Reason.MEMBER_REMOVED, text, final=True))
        text = f"its member cannot be asked; {fix}"
        return SiteView(site.name, "Blocked", problem=subject.problem(Reason.MEMBER_UNAVAILABLE, text))
    contact, view = directory.contact(member), SiteView(site.name, "AwaitingApproval")
    if contact and contact.reports is not None:
        report = contact.reports.get(uid)
        if report and (report.digest, report.attempt) == (ask_of(experiment, site.name).digest, status.attempt):
            view = _reported(site.name, report, uid)
    elif old and old.reason != Reason.MEMBER_UNAVAILABLE and (status.approved or old.state != "Pending"):
        # A new operator has not heard from the member yet, and goes by what the last one wrote.
        problem = Problem(old.reason, old.message or "") if old.reason else None
        view = SiteView(site.name, "Starting" if old.state == "Connected" else old.state, problem=problem)
    if contact and (why := too_old(contact, status.release, status.protocol)):
        return SiteView(site.name, view.state, problem=subject.problem(SiteCode.PROTOCOL_MISMATCH, why))
    if directory.is_silent(member, now) and not (view.problem and view.problem.final):
        text = f"its member {site.member} has stopped calling the hub; ask its hospital"
        return SiteView(site.name, view.state, problem=subject.problem(Reason.MEMBER_SILENT, text))
    return view


def _reported(site: str, report: Report, uid: str) -> SiteView:
    state, reason = _STATES[report.phase], report.reason or ""
    final = state in ("Denied", "Failed")
    if reason in [*SiteCode]:
        return SiteView(site, state, problem=site_failure(site, SiteCode(reason), uid, None, final=final))
    if reason in _WORDS or reason in [*Reason]:
        text = _WORDS.get(reason, "its Job does not run; its hospital's FederatedRequest says why")
        return SiteView(site, state, problem=site_subject(site).problem(reason, text, final=final))
    problem = site_failure(site, SiteCode.INTERNAL, uid, None, final=True) if final else None
    return SiteView(site, state, problem=problem)


def has_enough(spec: ExperimentSpec, views: Mapping[str, SiteView], *, is_running: bool) -> bool:
    """Whether Jobs may run. `views` holds the members' sites and all that were dropped.

    A member that has lost touch with the operator starts nothing, but ends nothing either: it may still be training.
    """

    def is_missing(view: SiteView) -> bool:
        reason = view.problem and view.problem.reason
        is_away = not is_running and reason in (Reason.MEMBER_SILENT, SiteCode.PROTOCOL_MISMATCH)
        return view.state in _UNDECIDED or reason == Reason.MEMBER_UNAVAILABLE or is_away

    return len(spec.sites) - sum(map(is_missing, views.values())) >= (spec.min_sites or len(spec.sites))
