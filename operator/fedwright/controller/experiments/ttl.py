"""Deletes an experiment once its time to live has passed. Its results and the sites' volumes stay."""

from dataclasses import replace
from datetime import UTC, datetime

from fedwright.api.resources import schedule
from fedwright.controller.runtime.controllers import Context, Controller, Reconcile
from fedwright.controller.runtime.objects import Object, dig, is_leaving, is_owned_by


def seconds_to_live(experiment: Object, default: int | None, now: datetime) -> float | None:
    """None while it is unfinished or about to be retried, and for a schedule's run, which history limits govern."""
    ttl = experiment["spec"].get("ttlSecondsAfterFinished", default)
    status, metadata = experiment.get("status", {}), experiment["metadata"]
    is_final = status.get("completionTime") and status.get("observedGeneration") == metadata["generation"]
    is_a_run = any(owner["kind"] == schedule.KIND for owner in metadata.get("ownerReferences") or [])
    if ttl is None or not is_final or is_a_run or is_leaving(experiment):
        return None
    return max(0.0, float(ttl) - (now - datetime.fromisoformat(status["completionTime"])).total_seconds())


def expiring(controller: Controller, context: Context) -> Controller:
    def reconciler(first: Object) -> Reconcile:
        inner = controller.reconciler(first)

        def reconcile(experiment: Object, children: list[Object]) -> float | None:
            delay = inner(experiment, children)
            left = seconds_to_live(experiment, context.config.ttl_seconds_after_finished, datetime.now(UTC))
            # Its sites are first let tidy their volumes, and the last child's removal brings another pass.
            if left == 0 and not any(is_owned_by(child, dig(experiment, "metadata", "uid")) for child in children):
                context.kube.delete(experiment, if_unchanged=True)
            return min((each for each in (delay, left or None) if each is not None), default=None)

        return reconcile

    return replace(controller, reconciler=reconciler)
