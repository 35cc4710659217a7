"""An approved request's Job, made by the same builders as the hub's, from the hospital's settings alone."""

from datetime import datetime

from fedwright.api.messages.launch import Approval, SiteLaunch
from fedwright.api.messages.membership import Offer
from fedwright.api.resources.request import Ask, Consent, Ground
from fedwright.common.errors import FedwrightError, Problem
from fedwright.controller.hospital.membership import Membership
from fedwright.controller.runtime.config import Runtime
from fedwright.controller.runtime.objects import Object, dig, digest
from fedwright.controller.workloads.child_objects import ChildObjects
from fedwright.controller.workloads.diagnose import container
from fedwright.controller.workloads.observe import SiteView
from fedwright.controller.workloads.pods import launch_data
from fedwright.controller.workloads.site_manifests import dataset_name, site_launch, state_claim_name
from fedwright.hospital.terms import OWN_SITE, Terms
from fedwright.privacy.audit import FILE_NAME, Head
from fedwright.transport.certificates import renewals


def launch_of(ask: Ask, terms: Terms, consent: Consent, membership: Membership) -> SiteLaunch:
    approval = Approval(digest=consent.digest, requester=ask.requester, basis=consent.basis, time=consent.time)
    return site_launch(ask.experiment, ask.uid, terms.spec, terms.site, membership.address).model_copy(
        update={
            "device": "cuda" if terms.job.gpus else "cpu",
            "approval": approval,
            "cap": terms.dataset.cap,
            "namespace": ask.namespace,
            "through_proxy": bool(membership.proxy),
            "proxy": membership.proxy,
        }
    )


def run_job(
    objects: ChildObjects,
    offer: Offer,
    terms: Terms,
    consent: Consent,
    membership: Membership,
    runtime: Runtime,
    age: tuple[datetime, datetime],
) -> SiteView:
    ask, dataset = offer.ask, terms.dataset.model_dump(mode="json", exclude_unset=True)
    route = membership.key, membership.address, membership.proxy
    variant = digest(ask.digest, offer.attempt, dataset, terms.job.gpus, route, renewals(*age))

    def files() -> dict[str, str]:
        return launch_data(launch_of(ask, terms, consent, membership), membership.site_credentials(ask.uid))

    try:
        return objects.run(terms.job, runtime, ask.uid, variant, files)
    except FedwrightError as error:
        problem = Problem(Ground.HUB_REFUSED.value, f"The Job has no certificate yet: {error}.")
        return SiteView(OWN_SITE, "Blocked", problem=problem)


def whereabouts(ask: Ask, terms: Terms) -> dict[str, str | None]:
    """Fields of the request's status."""
    return {
        "state_claim": state_claim_name(terms.job),
        "results": f"experiments/{ask.uid}/results",
        "audit_log": f"datasets/{dataset_name(terms.site.data)}/{FILE_NAME}",
    }


def audit_head(pods: list[Object], known: str | None) -> str | None:
    texts = [known, *(dig(container(pod), "state", "terminated", "message") for pod in pods)]
    heads = [head for text in texts if (head := Head.find(text or ""))]
    return str(max(heads)) if heads else None
