"""Which controllers an operator runs."""

from functools import partial

from fedwright.api.experiment import KIND
from fedwright.controller import schedules
from fedwright.controller.authority import load_authority
from fedwright.controller.controllers import Context, Controller, Duties
from fedwright.controller.reconcile import Reconciler


def duties(context: Context) -> Duties:
    authority = load_authority(context.kube, context.config)
    children = ("Deployment", "Job", "Pod", "Secret", "Service")
    experiments = Controller(KIND, partial(Reconciler, context.kube, context.config, authority), children)
    return Duties([experiments, *schedules.controllers(context)])
