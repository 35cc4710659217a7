"""Enrolling, polling and signing, over real TLS."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from fedwright import __version__
from fedwright.api.messages.membership import Token
from fedwright.api.messages.protocol import Release
from fedwright.common.errors import FedwrightError, InputError
from fedwright.controller.hub.member import member_status
from fedwright.transport import membership as desk
from fedwright.transport.certificates import LIFETIME, Identity, certified_key, certify, is_due
from tests.support.cluster_specs import changed
from tests.support.membership import EARLIER, SPEC, TheHospital


def refusal(hospital):
    hospital.link.exchange()
    assert hospital.link.fault.reason == "RefusedByHub" and hospital.link.offers == {}
    return str(hospital.link.fault)


def member(hub):
    return hub.directory.member("east-hospital")


def test_a_token_enrols_one_key_and_the_hub_keeps_neither(hub):
    token = hub.invite()
    first = TheHospital(hub, token)
    first.settle()
    assert first.link.is_connected and member(hub)["status"]["enrolment"]["key"] == first.membership.key
    assert "used already" in refusal(TheHospital(hub, token))
    assert Token.parse(token).secret not in json.dumps([*hub.api.objects.values()])
    restarted = TheHospital(hub, token, first.api)
    restarted.settle()
    assert restarted.link.is_connected


def test_an_enrolment_whose_answer_was_lost_is_repeated(hub):
    token = hub.invite()
    hospital = TheHospital(hub, token)
    [before] = hospital.api.resources("Secret")
    hospital.settle()
    hospital.api.merge(before)
    again = TheHospital(hub, token, hospital.api)
    assert not again.membership.credentials.certificate
    again.settle()
    assert again.link.is_connected


def test_an_expired_replaced_or_forged_token_is_refused(hub):
    expired = hub.invite(expires=EARLIER)
    assert "expired" in refusal(TheHospital(hub, expired))
    valid = hub.invite()
    for token in (expired, valid[:-64] + "0" * 64, valid.replace("east-hospital", "west-hospital")):
        assert "unknown" in refusal(TheHospital(hub, token))


@pytest.mark.parametrize("damage", [lambda t: t[:-1], lambda t: t[:30] + t[60:], lambda t: ""])
def test_a_damaged_token_is_bad_input(hub, damage):
    with pytest.raises(InputError, match="damaged"):
        Token.parse(damage(hub.invite()))


def test_a_removed_member_stays_out_when_its_name_is_invited_again(hub, east):
    experiment = hub.ask()
    east.decide(experiment)
    assert east.state(experiment) == ("Pending", None)
    hub.api.delete(member(hub))
    assert "no longer a member" in refusal(east)
    assert east.state(experiment) == ("Ended", None) and not east.jobs
    TheHospital(hub, hub.invite()).settle()
    assert "no longer a member" in refusal(east)


def test_a_new_enrolment_locks_the_old_key_out(hub, east):
    token = hub.invite()
    east.settle()
    assert east.link.is_connected
    TheHospital(hub, token).settle()
    assert "no longer a member" in refusal(east)


def test_only_a_granted_running_experiment_that_names_the_member_is_signed_for(hub, east):
    others = [
        hub.ask("theirs", changed({"sites.0.member": "west-hospital"}, SPEC)),
        hub.ask("ungranted", namespace="elsewhere"),
        hub.ask("undecided", status={"approved": False}),
    ]
    for experiment in others:
        with pytest.raises(FedwrightError, match="no running experiment"):
            east.membership.site_credentials(experiment["metadata"]["uid"])
    east.settle()
    assert [offer.ask.experiment for offer in east.link.offers.values()] == ["undecided"]
    own = east.membership.site_credentials(hub.ask()["metadata"]["uid"])
    assert own.key != east.membership.credentials.key


def test_a_hospital_learns_nothing_of_the_hubs_volumes_nodes_or_bucket(hub, east):
    assert "hub-" not in json.dumps(east.status(hub.ask()))


def test_an_old_certificate_is_renewed_and_stored(hub, east):
    own, identity = east.membership, Identity(member(hub)["metadata"]["uid"], "member", "east-hospital")
    old = certify(hub.authority, identity, certified_key(own.credentials.certificate), LIFETIME / 3)
    own._keep(old.decode())
    [stored] = east.api.resources("Secret")
    east.settle()
    assert is_due(old) and not is_due(own.credentials.certificate) and east.link.is_connected
    assert east.api.resources("Secret")[0]["data"]["tls.crt"] != stored["data"]["tls.crt"]


def test_another_protocol_is_named_at_both_ends(hub, east, monkeypatch):
    monkeypatch.setattr(desk, "peer_release", lambda call, who: Release(who, "9.9.9", 99))
    east.link.exchange()
    status = member_status(member(hub), hub.directory, "card", datetime.now(UTC))
    assert (east.link.fault.reason, status.phase) == ("ProtocolMismatch", "Incompatible")
    for message in (str(east.link.fault), status.message):
        assert f"9.9.9 (protocol 99) and the hub {__version__}" in message and "upgrade the hub to 9.9.9" in message


def test_last_contact_is_coarse_until_the_member_falls_silent(hub, east):
    def after(seconds, *, calls):
        now = start + timedelta(seconds=seconds)
        if calls:
            hub.directory.record(member(hub), replace(hub.directory.contact(member(hub)), time=now))
        status = member_status(member(hub), hub.directory, "card", now)
        hub.api.write_status(member(hub), status.model_dump(mode="json", exclude_none=True))
        return status

    start = datetime.now(UTC)
    first = after(0, calls=True)
    assert (first.phase, first.datasets, after(590, calls=True)) == ("Connected", ["oct"], first)
    later = after(610, calls=True)
    assert later.last_contact > first.last_contact and after(640, calls=True) == later
    silent = after(710, calls=False)
    assert silent.phase == "Silent" and silent.last_contact > later.last_contact and after(9999, calls=False) == silent
