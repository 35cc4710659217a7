"""From a schedule's template to the experiment that is one run. Pure functions."""

from datetime import datetime

from pydantic import ValidationError

from fedwright.api.base import API_VERSION, GROUP
from fedwright.api.resources.experiment import KIND, ExperimentSpec
from fedwright.api.resources.schedule import TRIGGER, ScheduleStatus
from fedwright.api.rules.experiment import violations
from fedwright.common.errors import InputError
from fedwright.controller.runtime.conditions import spec_errors
from fedwright.controller.runtime.config import Config
from fedwright.controller.runtime.objects import SCHEDULE, Object, Owner, dig, digest, timestamp

DUE = f"{GROUP}/scheduled-time"
"""An annotation of a run that the clock started."""

_LABEL_LENGTH = 63


def label(owner: Owner) -> str:
    return owner.name[:_LABEL_LENGTH].rstrip("-.")


def run_name(owner: Owner, occasion: datetime | int) -> str:
    """The same for the same time, or the same number of a request, so that the API server refuses a second run.

    The digest keeps shortened names apart, and a re-created schedule's runs from the old one's.
    """
    middle = f"{occasion:%Y%m%d-%H%M}" if isinstance(occasion, datetime) else f"manual-{occasion}"
    suffix = f"-{middle}-{digest(owner.uid, length=6)}"
    return owner.name[: _LABEL_LENGTH - len(suffix)].rstrip("-.") + suffix


def _default_secret(spec: Object, config: Config) -> str | None:
    return None if dig(spec, "server", "serviceAccountName") else config.storage.secret_name or None


def settle(status: ScheduleStatus, owner: Owner, template: Object, config: Config) -> ScheduleStatus:
    """Record where the runs are stored. The chart's defaults count as they were when the template was last changed.

    Admission checked that change's author against them, and a `helm upgrade` must not change what hospitals approved.
    """
    if status.template_digest == digest(template) and status.storage_url:
        return status
    spec = template["spec"]
    url = (dig(spec, "storage", "url") or config.storage.url).rstrip("/")
    default = f"{url}/schedules/{owner.namespace}/{owner.name}" if url else None
    update = {
        "template_digest": digest(template),
        "storage_url": url or None,
        "storage_secret": dig(spec, "storage", "secretName") or _default_secret(spec, config),
        "registry": dig(spec, "promotion", "registry") or default,
    }
    return status.model_copy(update=update)


def run_spec(status: ScheduleStatus, template: Object, config: Config) -> Object:
    """The template as it was written, without this release's defaults, and with the storage that is on record."""
    spec: Object = template["spec"]
    if not status.storage_url:
        raise InputError(
            "spec.template.spec.storage: this cluster has no default bucket; set storage.url and storage.secretName",
            reason="InvalidTemplate",
        )
    if not status.storage_secret and (unchecked := _default_secret(spec, config)):
        raise InputError(
            f"the chart now gives runs the Secret {unchecked}, which this schedule was not admitted with; set "
            "spec.template.spec.storage.secretName, or server.serviceAccountName to go on without a Secret",
            reason="StorageChanged",
        )
    storage = {"url": status.storage_url} | ({"secretName": status.storage_secret} if status.storage_secret else {})
    spec = spec | {"storage": storage, "promotion": spec.get("promotion", {}) | {"registry": status.registry}}
    try:
        mistakes = violations(ExperimentSpec.model_validate(spec), cluster=True)
    except ValidationError as error:
        mistakes = spec_errors(error)
    if mistakes:
        raise InputError(". ".join(f"spec.template.{each}" for each in mistakes), reason="InvalidTemplate")
    return spec


def manifest(owner: Owner, template: Object, spec: Object, occasion: datetime | int, request: str | None) -> Object:
    """A run for a time of the clock or the number of a request. One run may serve both a time and a request."""
    marks = {DUE: timestamp(occasion) if isinstance(occasion, datetime) else None, TRIGGER: request}
    metadata = {
        "name": run_name(owner, occasion),
        "namespace": owner.namespace,
        "labels": (dig(template, "metadata", "labels") or {}) | {SCHEDULE: label(owner)},
        "annotations": (dig(template, "metadata", "annotations") or {}) | {k: v for k, v in marks.items() if v},
        "ownerReferences": [owner.reference | {"controller": True}],
    }
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}
