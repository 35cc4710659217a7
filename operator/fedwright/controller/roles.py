"""Which controllers an operator runs, in each of the chart's roles."""

from functools import partial

from fedwright.api.messages.membership import HubCard
from fedwright.api.resources import schedule
from fedwright.api.resources.experiment import KIND
from fedwright.api.resources.hospital import HOSPITAL
from fedwright.api.resources.member import MEMBER
from fedwright.api.resources.request import REQUEST
from fedwright.common.errors import InputError
from fedwright.controller.experiments import ttl
from fedwright.controller.experiments.reconcile import ExperimentReconciler
from fedwright.controller.hospital.link import Link
from fedwright.controller.hospital.membership import Membership
from fedwright.controller.hospital.request import RequestReconciler
from fedwright.controller.hospital.slots import Slots
from fedwright.controller.hub.directory import MemberDirectory
from fedwright.controller.hub.member import reconcile_member
from fedwright.controller.hub.service import MembershipService
from fedwright.controller.runtime.authority import load_authority
from fedwright.controller.runtime.config import Hospital
from fedwright.controller.runtime.controllers import Context, Controller, Role
from fedwright.controller.schedules.reconcile import ScheduleReconciler


def role_of(context: Context) -> Role:
    kube, config = context.kube, context.config
    if config.hospital:
        return _at_a_hospital(context, config.hospital)
    authority, directory = load_authority(kube, config), MemberDirectory(context.cache) if config.hub_address else None
    children = ("Deployment", "Job", "Pod", "Secret", "Service")
    experiments = Controller(KIND, partial(ExperimentReconciler, kube, config, authority, directory), children)
    schedules = Controller(schedule.KIND, partial(ScheduleReconciler, kube, config), (KIND,))
    controllers = [ttl.expiring(experiments, context), schedules]
    if not directory:
        return Role(controllers)
    card = HubCard(address=config.hub_address, ca=authority.ca.decode()).encode()
    members = Controller(MEMBER, lambda _: partial(reconcile_member, kube, directory, card))
    return Role([*controllers, members], (MembershipService(context, authority, directory).serve,))


def _at_a_hospital(context: Context, hospital: Hospital) -> Role:
    try:
        link = Link(context, Membership(context.kube, context.config, hospital))
    except InputError as error:
        raise SystemExit(str(error)) from None
    requests = Controller(REQUEST, partial(RequestReconciler, context, link, Slots(link)), ("Job", "Pod", "Secret"))
    return Role([Controller(HOSPITAL, lambda _: link.reconcile), requests], (link.serve,))
