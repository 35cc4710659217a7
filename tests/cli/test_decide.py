"""Which request a hospital's command means."""

import uuid

import pytest

from fedwright.api.resources.request import Ask, RequestStatus
from fedwright.cli.decide import choose
from fedwright.common.errors import InputError


def request(namespace, phase, experiment="amd"):
    ask = Ask(namespace=namespace, experiment=experiment, uid=str(uuid.uuid4()), site="east", spec="{}")
    return RequestStatus(ask=ask, requester=ask.requester, phase=phase)


def test_a_namesake_does_not_hold_up_a_stop_and_is_never_approved_by_mistake():
    known = {"request-a": request("lab", "AwaitingApproval"), "request-b": request("research", "Running")}
    assert choose("amd", known, is_stop=True) == "request-b"
    assert choose("lab/amd", known, is_stop=False) == "request-a"
    with pytest.raises(InputError, match=r"request-a \(lab/amd, AwaitingApproval\), request-b"):
        choose("amd", known, is_stop=False)


def test_a_requests_own_name_comes_first_and_one_that_is_over_last():
    known = {"request-a": request("lab", "Succeeded"), "request-b": request("lab", "AwaitingApproval")}
    known["request-c"] = request("lab", "Running", "request-a")
    assert [choose(name, known, is_stop=True) for name in ("amd", "request-a", "x")] == ["request-b", "request-a", None]
