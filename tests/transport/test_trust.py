"""Who may call the server, and whom a site takes for its server."""

import datetime
import threading
from contextlib import ExitStack, closing

import grpc
import pytest
from flwr.app import Message

from fedwright import __version__
from fedwright.api.messages.progress import Progress
from fedwright.api.messages.protocol import PROTOCOL
from fedwright.common.errors import FedwrightError, SiteCode, SiteError
from fedwright.server.federation import Federation
from fedwright.transport import node, records
from fedwright.transport.certificates import Credentials, Identity, create_authority, issue
from fedwright.transport.channel import PROTOCOL_HEADER, SERVICE, open_channel
from fedwright.transport.control import Control
from fedwright.transport.grid import StreamGrid
from fedwright.transport.listener import Listener
from fedwright.transport.wire import Head
from tests.support.federation import UID, wait_for

NORTH = 2
CURRENT = ((PROTOCOL_HEADER, str(PROTOCOL)),)
REFUSED_BY_TLS, DENIED = grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.PERMISSION_DENIED


def dial(lab, credentials, method="Join", request=b""):
    """The first answer to a call, or the status that it is refused with."""
    with open_channel(lab.address, UID, credentials) as channel:
        try:
            return next(channel.stream_stream(f"/{SERVICE}/{method}")(iter([request]), metadata=CURRENT, timeout=30))
        except grpc.RpcError as error:
            return error.code()


def foreign(lab):
    signed = issue(create_authority(), Identity(UID, "site", "north"))
    return Credentials(lab.authority.ca, signed.certificate, signed.key)


STRANGERS = {
    "no certificate": (lambda lab: Credentials(lab.authority.ca, None, None), REFUSED_BY_TLS),
    "a foreign authority": (foreign, REFUSED_BY_TLS),
    "an expired certificate": (
        lambda lab: issue(lab.authority, Identity(UID, "site", "north"), -datetime.timedelta(minutes=1)),
        REFUSED_BY_TLS,
    ),
    "the server's certificate": (lambda lab: lab.credentials("server"), REFUSED_BY_TLS),
    "another experiment": (lambda lab: issue(lab.authority, Identity("other", "site", "north")), DENIED),
    "an unlisted site": (lambda lab: lab.credentials("site", "west"), DENIED),
    "the operator": (lambda lab: lab.credentials("operator"), DENIED),
}


@pytest.mark.parametrize("who", STRANGERS)
def test_only_a_listed_site_of_this_experiment_joins(lab, who):
    credentials, status = STRANGERS[who]
    with lab.hub() as grid:
        grid.finish(True)
        assert dial(lab, credentials(lab)) == status
        assert Head.model_validate_json(dial(lab, lab.credentials("site", "north"))).succeeded


@pytest.mark.parametrize("method", ["Progress", "Drop"])
def test_only_this_experiments_operator_reads_progress_and_drops(lab, method):
    with lab.hub() as grid:
        for credentials in (lab.credentials("site", "north"), issue(lab.authority, Identity("other", "operator"))):
            assert dial(lab, credentials, method, b"south") == DENIED
        assert not grid.turned_away
        assert isinstance(dial(lab, lab.credentials("operator"), method, b"south"), bytes)


@pytest.mark.parametrize("identity", [Identity(UID, "site", "south"), Identity("other", "server"), None])
def test_a_site_accepts_only_its_own_server(lab, tmp_path, identity):
    posing = issue(lab.authority, identity) if identity else issue(create_authority(), Identity(UID, "server"))
    grid = StreamGrid(["north"], tmp_path)
    grid.finish(True)
    listener = Listener(UID, grid, Progress).listen(
        lab.address, Credentials(lab.authority.ca, posing.certificate, posing.key)
    )
    try:
        assert dial(lab, lab.credentials("site", "north")) == REFUSED_BY_TLS
    finally:
        listener.stop(0).wait()


def test_a_reply_is_from_the_site_in_the_certificate_whatever_it_claims(lab, join):
    with lab.hub() as grid:
        join("north", lambda content: records.sign(content, "south"))
        (reply,) = grid.send_and_receive([Message(records.content("{}"), NORTH, "train")], timeout=30)
    assert (records.sender_of(reply.content), reply.metadata.src_node_id) == ("north", NORTH)


def test_a_dropped_site_is_cut_off_in_mid_round_and_stays_out(lab, join):
    asked, dropped = threading.Event(), threading.Event()

    def answer(content):
        asked.set()
        dropped.wait(30)
        return content

    with lab.hub() as grid, closing(Control(lab.address, UID, lab.credentials("operator"))) as control:
        site = join("north", answer)
        ids = grid.push_messages([Message(records.content("{}"), NORTH, "train")])
        assert asked.wait(30)
        assert control.drop("north", 30)
        dropped.set()
        assert site.result(30) is False
        assert join("north").result(30) is False
        assert (grid.pull_messages(ids), control.progress(30).connected) == ([], [])
        with pytest.raises(FedwrightError, match="site north: it was dropped") as caught:
            Federation(grid, lab.spec).gather()
    assert caught.value.reason == "SiteDropped"


def test_another_protocol_is_refused_at_both_ends_naming_both_releases(lab, join, monkeypatch):
    monkeypatch.setattr(node, "PROTOCOL", 99)
    monkeypatch.setattr(node, "__version__", "9.9.9")
    with lab.hub() as grid:
        with pytest.raises(SiteError) as at_site:
            join().result(30)
        with pytest.raises(FedwrightError) as at_server:
            Federation(grid, lab.spec).gather()
    for caught in (at_site, at_server):
        assert caught.value.reason == SiteCode.PROTOCOL_MISMATCH
        assert f"9.9.9 (protocol 99) and the server {__version__} (protocol {PROTOCOL})" in str(caught.value)


def test_a_site_that_keeps_opening_streams_starves_nobody(lab):
    silence = threading.Event()
    with lab.hub() as grid, ExitStack() as stack:
        stack.callback(silence.set)
        grid.push_messages([Message(records.content("{}"), NORTH, "train")])
        channel = stack.enter_context(open_channel(lab.address, UID, lab.credentials("site", "north")))
        calls = []
        for _ in range(30):
            calls.append(
                channel.stream_stream(f"/{SERVICE}/Join")(iter(silence.wait, True), metadata=CURRENT, timeout=30)
            )
            next(calls[-1])
        wait_for(lambda: sum(call.is_active() for call in calls) == 1)
        assert b'"connected":["north"]' in dial(lab, lab.credentials("operator"), "Progress")


@pytest.mark.parametrize(("admitted", "joins"), [("key", True), ("another key", False), ("", False)])
def test_a_members_site_joins_only_under_its_current_enrolment(lab, tmp_path, admitted, joins):
    grid = StreamGrid(["north"], tmp_path)
    grid.finish(True)
    listener = Listener(UID, grid, Progress, {"north": admitted}).listen(lab.address, lab.credentials("server"))
    try:
        assert (dial(lab, issue(lab.authority, Identity(UID, "site", "north", enrolment="key"))) != DENIED) == joins
        assert dial(lab, lab.credentials("site", "north")) == DENIED
    finally:
        listener.stop(0).wait()
