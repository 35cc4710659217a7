"""What the hub asks of one member, from the experiments as they are stored. Pure functions."""

import json
from collections.abc import Iterable
from datetime import datetime, timedelta

from fedwright.api.messages.membership import MAX_OFFERS, Offer
from fedwright.api.resources.request import ELSEWHERE, HUB_FIELDS, Ask
from fedwright.api.rules.placement import SHARED_FIELDS
from fedwright.controller.experiments.correction import is_corrected
from fedwright.controller.hub.directory import is_granted
from fedwright.controller.runtime.objects import Object, dig, is_leaving, timestamp, training_uid

_NEWS = timedelta(hours=1)
"""How long an outcome is offered, for a member that was away."""


def ask_of(experiment: Object, site: str) -> Ask:
    """From the fields that the researcher wrote, so that a new release's defaults never change a digest."""
    metadata, spec = experiment["metadata"], experiment["spec"]
    sites = [
        {key: each[key] for key in SHARED_FIELDS if key in each}
        | {"data": each["data"] if each["name"] == site else {"dataset": ELSEWHERE}}
        for each in spec["sites"]
    ]
    shared = {key: value for key, value in spec.items() if key not in HUB_FIELDS} | {"sites": sites}
    owners = metadata.get("ownerReferences") or []
    schedule: Object = next((owner for owner in owners if owner["kind"] == "FederatedSchedule"), {})
    return Ask(
        namespace=metadata["namespace"],
        experiment=metadata["name"],
        uid=training_uid(experiment),
        schedule=schedule.get("name"),
        schedule_uid=schedule.get("uid"),
        site=site,
        spec=json.dumps(shared, sort_keys=True),
    )


def offer_to(member: Object, experiment: Object, now: datetime) -> Offer | None:
    name, status = member["metadata"]["name"], experiment.get("status", {})
    site = next((site["name"] for site in experiment["spec"]["sites"] if site.get("member") == name), None)
    if not site or not is_granted(member, experiment["metadata"]["namespace"]) or is_leaving(experiment):
        return None
    # `results` is set once the spec has passed every rule.
    if not status.get("results") or is_corrected(experiment):
        return None
    if status.get("completionTime", timestamp(now)) < timestamp(now - _NEWS):
        return None
    is_dropped = any((each["name"], each["state"]) == (site, "Dropped") for each in status.get("sites", []))
    if is_dropped or status["phase"] == "Failed":
        stage = "Ended"
    else:
        stage = "Succeeded" if status["phase"] == "Succeeded" else "Running" if status.get("approved") else "Asking"
    try:
        known = {key: status[key] for key in ("attempt", "protocol", "release") if key in status}
        return Offer.model_validate({"ask": ask_of(experiment, site), "attempt": 0, "stage": stage} | known)
    except ValueError:  # a forged owner reference must not keep the member from its other experiments
        return None


def offers_to(member: Object, experiments: Iterable[Object], now: datetime) -> list[Offer]:
    """Oldest first, so that hospitals with one GPU each start the same experiment."""
    ordered = sorted(experiments, key=lambda obj: (dig(obj, "metadata", "creationTimestamp"), obj["metadata"]["uid"]))
    offers = [offer for experiment in ordered if (offer := offer_to(member, experiment, now))]
    return sorted(offers, key=lambda offer: offer.is_over)[:MAX_OFFERS]
