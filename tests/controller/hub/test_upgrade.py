"""Hub and hospitals never upgrade together."""

from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from fedwright import __version__
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.status import ExperimentStatus
from fedwright.controller.hospital import link, request
from fedwright.controller.hub.member import member_status
from fedwright.controller.hub.remote import has_enough, member_view
from fedwright.transport import membership as desk
from tests.support.membership import SPEC

OLD = {"release": "0.1.0", "protocol": 1}


@contextmanager
def hospital_of_the_first_release():
    with pytest.MonkeyPatch.context() as patch:
        for module in (link, request):
            patch.setattr(module, "PROTOCOL", 1)
        patch.setattr(desk, "__version__", "0.1.0")
        yield


def seen_at_the_hub(hub, experiment):
    spec, status = ExperimentSpec.model_validate(SPEC), ExperimentStatus.model_validate(experiment["status"])
    view = member_view(spec.sites[0], experiment, status, hub.directory, datetime.now(UTC))
    return view, has_enough(spec, {"east": view}, is_running=False)


def test_an_older_member_stays_enrolled_and_takes_part_after_its_upgrade(hub, east):
    experiment = hub.ask(status={"approved": False})
    with hospital_of_the_first_release():
        east.settle()
    [member] = hub.api.resources("FederatedMember")
    status = member_status(member, hub.directory, "card", datetime.now(UTC))
    view, starts = seen_at_the_hub(hub, experiment)
    assert east.link.is_connected and not east.link.requests() and not starts and not view.problem.final
    assert status.phase == "Incompatible"
    for message in (status.message, view.problem.message):
        assert "runs fedwright 0.1.0" in message and f"upgrade the hospital to {__version__}" in message
    east.decide(experiment)
    east.settle()
    assert seen_at_the_hub(hub, experiment)[1]
    assert member_status(member, hub.directory, "card", datetime.now(UTC)).phase == "Connected"


def test_a_running_experiment_goes_on_through_the_upgrade_of_either_end(hub, east):
    experiment = hub.ask(status=OLD)
    with hospital_of_the_first_release():  # the hub is upgraded
        east.decide(experiment)
        east.settle()
        [job] = east.jobs
        assert not seen_at_the_hub(hub, experiment)[0].problem
    east.settle()  # and now the hospital
    assert east.jobs == [job] and not seen_at_the_hub(hub, experiment)[0].problem


def test_a_newer_member_waits_for_its_hub_or_uses_the_hubs_image(hub, east):
    east.decide(experiment := hub.ask(status=OLD | {"approved": False}))
    status = east.status(experiment)
    assert (status["phase"], status["reason"]) == ("Queued", "ProtocolMismatch")
    assert f"the hub 0.1.0 (protocol 1); upgrade the hub to {__version__}" in status["message"]
    view, starts = seen_at_the_hub(hub, experiment)
    assert not starts and not view.problem.final
    east.offer(image="registry/runtime:0.1.0")
    assert east.state(experiment) == ("Approved", None)
