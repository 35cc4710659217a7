"""Recurring retraining."""

from functools import partial

from fedwright.api.resources import experiment, schedule
from fedwright.controller.runtime.controllers import Context, Controller
from fedwright.controller.schedules.reconcile import Reconciler


def controllers(context: Context) -> list[Controller]:
    return [Controller(schedule.KIND, partial(Reconciler, context.kube, context.config), (experiment.KIND,))]
