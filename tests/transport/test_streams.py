"""Streams that break, stall or carry nonsense."""

import threading
import time

import pytest
from flwr.app import Message

from fedwright.api.messages.protocol import MALFORMED
from fedwright.common.errors import SiteCode
from fedwright.transport import records
from fedwright.transport.channel import HEARTBEAT_VARIABLE
from tests.support.federation import wait_for
from tests.support.firewall import Firewall

NORTH = 2


def question(text="{}", kind="train", **tensors):
    return Message(records.content(text, **tensors), NORTH, kind)


def text_of(reply):
    return reply.content["body"]["json"]


class Slow:
    """A site's answer that waits to be let go."""

    def __init__(self):
        self.asked, self.go = [], threading.Event()

    def __call__(self, content):
        self.asked.append(content["body"]["json"])
        self.go.wait(60)
        return content


def test_a_site_is_back_while_it_still_works_and_the_message_is_sent_again(lab, join):
    slow = Slow()
    with lab.hub() as grid, Firewall(lab.address) as firewall:
        site = join(answer=slow, address=firewall.address)
        ids = grid.push_messages([question("one")])
        wait_for(lambda: slow.asked)
        for streams in (2, 3, 4):
            firewall.cut()
            wait_for(lambda streams=streams: grid.streams_opened(NORTH) == streams, 30)
        slow.go.set()
        assert [text_of(reply) for reply in wait_for(lambda: grid.pull_messages(ids))] == ["one"]
        grid.finish(True)
        assert site.result(30) is True
    assert slow.asked == ["one", "one"]


def test_a_stale_reply_is_not_taken_for_the_next(lab, join):
    slow = Slow()
    with lab.hub() as grid:
        join(answer=slow)
        stale = grid.push_messages([question("stale")])
        wait_for(lambda: slow.asked)
        grid.withdraw(stale)
        fresh = grid.push_messages([question("fresh")])
        slow.go.set()
        assert [text_of(reply) for reply in wait_for(lambda: grid.pull_messages(stale + fresh))] == ["fresh"]


def test_an_upload_past_the_limit_is_refused_and_the_site_goes_on(lab, join):
    with lab.hub() as grid:
        join()
        grid.upload_limit = 1000
        large, small = grid.send_and_receive([question(weights=bytes(size)) for size in (3 << 20, 1000)], timeout=30)
    assert (large.error.reason, records.bytes_of(small.content, "weights")) == (MALFORMED, bytes(1000))


def test_a_kind_of_message_that_a_site_does_not_know_is_refused(lab, join):
    with lab.hub() as grid:
        join()
        unknown, known = grid.send_and_receive([question(kind="query.files"), question()], timeout=30)
    assert (unknown.error.reason, known.has_error()) == (SiteCode.MESSAGE_REFUSED, False)


@pytest.mark.slow
@pytest.mark.parametrize(("heartbeat", "dropped"), [("1", False), ("60", True)])
def test_heartbeats_keep_a_firewall_from_dropping_a_long_round(lab, join, monkeypatch, heartbeat, dropped):
    monkeypatch.setenv(HEARTBEAT_VARIABLE, heartbeat)
    slow = Slow()
    with lab.hub() as grid, Firewall(lab.address, idle=3) as firewall:
        site = join(answer=slow, address=firewall.address)
        ids = grid.push_messages([question()])
        wait_for(lambda: slow.asked)
        time.sleep(7)
        slow.go.set()
        wait_for(lambda: grid.pull_messages(ids))
        grid.finish(True)
        assert site.result(30) is True
    assert (firewall.idle_drops > 0) == dropped
