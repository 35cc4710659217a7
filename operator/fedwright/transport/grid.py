"""A Flower `Grid` whose nodes are the sites' open streams.

A message waits for its site: if the stream breaks before the reply, it is sent again on the next one.
"""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from flwr.app import Error, Message, RecordDict
from flwr.serverapp import Grid

from fedwright.api.messages.protocol import MALFORMED, SPOOL_FAILED
from fedwright.common.errors import SiteCode
from fedwright.transport import flower, records
from fedwright.transport.wire import Head, Receiver, Sender, WireError

IN_MEMORY = 160 << 20
"""What all sites' uploads may take together. Larger ones wait on disk, so memory does not grow with the sites."""
_FIRST_NODE = 2  # Flower reserves 1 for the server


@dataclass(eq=False)
class Stream:
    cancel: Callable[[], object]


@dataclass
class _Node:
    site: str
    waiting: dict[str, Message] = field(default_factory=dict)
    stream: Stream | None = None
    streams_opened: int = 0
    dropped: bool = False


class Links:
    """What a server knows of its sites' connections beyond Flower's `Grid`. These answers hold for any other grid."""

    upload_limit = 0
    """The most bytes of tensors that a reply may carry. It is checked before any of them is read."""
    traffic: tuple[int, int] | None = None
    """The bytes sent and received so far."""
    turned_away: Mapping[str, str] = {}
    """Sites that cannot take part, and why."""

    def site_of(self, node_id: int) -> str | None:
        """The site that a node's certificate names."""
        return None

    def streams_opened(self, node_id: int) -> int:
        return 0

    def withdraw(self, message_ids: Iterable[str]) -> None:
        """Give up on messages. A reply that still comes is stale, and is thrown away."""

    def wait(self, timeout: float) -> None:
        """Sleep, though no longer than until a reply arrives or a site comes or goes, where that can be told."""
        time.sleep(timeout)


def links_of(grid: Grid) -> Links:
    return grid if isinstance(grid, Links) else Links()


class StreamGrid(Grid, Links):
    def __init__(self, sites: list[str], spool: Path) -> None:
        flower.become_runtime()
        self._nodes = {node_id: _Node(site) for node_id, site in enumerate(sites, _FIRST_NODE)}
        self._spool = spool
        self._replies: dict[str, Message] = {}
        self._changed = threading.Condition()
        self._news = False
        self._ids = itertools.count()
        self._succeeded: bool | None = None
        self._run = flower.Run.create_empty(flower.RUN_ID)
        self.traffic: tuple[int, int] = (0, 0)
        self.turned_away: dict[str, str] = {}

    @property
    def run(self) -> flower.Run:
        return self._run

    def set_run(self, run: flower.Run) -> None:
        self._run = run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, group_id=group_id, ttl=ttl)

    def get_node_ids(self) -> list[int]:
        return [node_id for node_id, node in self._nodes.items() if node.stream is not None]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        batch = {str(next(self._ids)): message for message in messages}
        with self._changed:
            for message_id, message in batch.items():
                self._nodes[message.metadata.dst_node_id].waiting[message_id] = message
            self._changed.notify_all()
        return list(batch)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        with self._changed:
            return [self._replies.pop(message_id) for message_id in message_ids if message_id in self._replies]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        ids = self.push_messages(messages)
        with self._changed:
            self._changed.wait_for(lambda: all(message_id in self._replies for message_id in ids), timeout)
            replies = self.pull_messages(ids)
            self.withdraw(ids)
        return replies

    def withdraw(self, message_ids: Iterable[str]) -> None:
        with self._changed:
            for message_id in message_ids:
                self._replies.pop(message_id, None)
                for node in self._nodes.values():
                    node.waiting.pop(message_id, None)

    def wait(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._news, timeout)
            self._news = False

    @property
    def sites(self) -> list[str]:
        return [node.site for node in self._nodes.values()]

    @property
    def connected(self) -> list[str]:
        return [self._nodes[node_id].site for node_id in self.get_node_ids()]

    def site_of(self, node_id: int) -> str:
        return self._nodes[node_id].site

    def streams_opened(self, node_id: int) -> int:
        return self._nodes[node_id].streams_opened

    def turn_away(self, site: str, why: str, *, for_good: bool) -> None:
        with self._changed:
            node, ended = self._node(site), None
            if not node.dropped:
                self.turned_away[site] = why
            if for_good:
                node.dropped, node.stream, ended = True, None, node.stream
            self._announce()
        if ended:
            ended.cancel()

    def finish(self, succeeded: bool) -> None:
        """Tell every site, now or whenever it connects, that the experiment is over."""
        with self._changed:
            self._succeeded = succeeded
            self._announce()

    def open_stream(self, site: str, cancel: Callable[[], object]) -> Stream:
        """A site's new stream. Its older one is cancelled, or a site that kept redialling would hold every thread."""
        with self._changed:
            node, stream = self._node(site), Stream(cancel)
            ended = node.stream
            if not node.dropped:
                node.stream, node.streams_opened = stream, node.streams_opened + 1
                self.turned_away.pop(site, None)
            self._announce()
        if ended:
            ended.cancel()
        return stream

    def close_stream(self, site: str, stream: Stream) -> None:
        with self._changed:
            if (node := self._node(site)).stream is stream:
                node.stream = None
            self._announce()

    def converse(self, site: str, stream: Stream, incoming: Iterator[bytes]) -> Iterator[bytes]:
        """The frames for a site's stream: each waiting message, once the one before it is answered."""
        node, sender = self._node(site), Sender(remember=True)
        receiver = Receiver(incoming, self._spool, IN_MEMORY // len(self._nodes))
        while True:
            with self._changed:
                self._changed.wait_for(lambda: node.waiting or node.stream is not stream or self._succeeded is not None)
                if self._succeeded is not None or node.stream is not stream:
                    break
                message_id, message = next(iter(node.waiting.items()))
            sent, read = 0, receiver.bytes_read
            head = Head(type=message.metadata.message_type, group=message.metadata.group_id)
            for frame in sender.frames(head, message.content):
                sent += len(frame)
                yield frame
            try:
                outcome = self._read_reply(site, receiver)
            except EOFError:
                return
            with self._changed:
                self.traffic = (self.traffic[0] + sent, self.traffic[1] + receiver.bytes_read - read)
                if node.stream is stream and node.waiting.pop(message_id, None) is not None:
                    self._replies[message_id] = Message(outcome, reply_to=message)
                    self._announce()
            if isinstance(outcome, Error) and outcome.reason in (MALFORMED, SPOOL_FAILED):
                return  # the rest of the stream cannot be told apart from the broken reply
            del outcome, message  # a spooled file goes with its last reference
        if self._succeeded is not None or node.dropped:
            yield from sender.frames(Head(finished=True, succeeded=bool(self._succeeded)))

    def _read_reply(self, site: str, receiver: Receiver) -> RecordDict | Error:
        try:
            head, content = receiver.read(self.upload_limit)
        except WireError:
            return Error(0, MALFORMED)
        except OSError:
            return Error(0, SPOOL_FAILED)
        if head.error is not None:
            return Error(0, head.error if head.error in list(SiteCode) else SiteCode.INTERNAL.value)
        return records.sign(content, site)

    def _node(self, site: str) -> _Node:
        return next(node for node in self._nodes.values() if node.site == site)

    def _announce(self) -> None:
        self._news = True
        self._changed.notify_all()
