"""A site's end of the transport: it dials out, and hands each message to a Flower `ClientApp` in this process."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue

import grpc
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedwright import __version__
from fedwright.api.messages.protocol import PROTOCOL
from fedwright.common.errors import SiteCode, SiteError
from fedwright.transport import flower
from fedwright.transport.certificates import Credentials
from fedwright.transport.channel import DIRECT, PROTOCOL_HEADER, RELEASE_HEADER, SERVICE, Route, open_channel
from fedwright.transport.faults import explain
from fedwright.transport.wire import Head, Receiver, Sender, WireError

_NODE_ID = 2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0

_Parts = tuple[Head, RecordDict | None]

log = logging.getLogger(__name__)


def serve(app: ClientApp, address: str, uid: str, credentials: Credentials, route: Route = DIRECT) -> bool:
    """Answer the server, redialling after any break, until it ends the experiment. Returns whether that succeeded."""
    flower.become_runtime()
    context = Context(flower.RUN_ID, _NODE_ID, {}, RecordDict(), {})
    dial = partial(open_channel, address, uid, credentials, route)
    with closing(_Dialler(dial, partial(explain, address, credentials=credentials))) as dialler:
        while isinstance(event := dialler.events.get(), _Question):
            if parts := event.parts:
                event.replies.put(_answer(app, context, *parts))
    if isinstance(event, Exception):
        raise event
    return event


def _answer(app: ClientApp, context: Context, head: Head, content: RecordDict) -> _Parts:
    try:
        reply = app(Message(content, _NODE_ID, head.type, group_id=head.group), context)
    except ValueError:  # Flower's word for a type of message that is invalid, or that the app has no handler for
        return Head(error=SiteCode.MESSAGE_REFUSED.value), None
    return (Head(error=reply.error.reason), None) if reply.has_error() else (Head(), reply.content)


@dataclass
class _Question:
    parts: tuple[Head, RecordDict] | None
    """None once its stream has broken."""
    replies: SimpleQueue[_Parts | None]


class _Dialler:
    """Dials in a thread of its own, so that a site in the middle of a long round is back at once after a break."""

    def __init__(self, dial: Callable[[], grpc.Channel], explain: Callable[[str], object]) -> None:
        self.events: SimpleQueue[_Question | bool | Exception] = SimpleQueue()
        """Questions, and in the end the experiment's outcome or an error."""
        self._dial, self._explain = dial, explain
        self._channel: grpc.Channel | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if self._channel:
            self._channel.close()

    def _run(self) -> None:
        try:
            self.events.put(self._redial())
        except Exception as error:
            self.events.put(error)

    def _redial(self) -> bool:
        pause, reported = _FIRST_PAUSE, ""
        while True:
            started = time.monotonic()
            try:
                with self._dial() as self._channel:
                    return not self._closed.is_set() and self._converse(self._channel)
            except WireError as error:
                raise SiteError(SiteCode.MESSAGE_REFUSED, str(error)) from error
            except EOFError:
                problem = "the server closed the stream"
            except grpc.RpcError as error:
                problem = error.details() or error.code().name
                if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                    log.error("refused: %s", problem)
                    raise SiteError(SiteCode.PROTOCOL_MISMATCH, problem) from error
                if error.code() == grpc.StatusCode.UNAVAILABLE:
                    problem = str(self._explain(problem))
            if problem != reported:
                log.info("redialling: %s", reported := problem)
            pause = _FIRST_PAUSE if time.monotonic() - started > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
            self._closed.wait(pause)

    def _converse(self, channel: grpc.Channel) -> bool:
        outbox: SimpleQueue[Iterator[bytes] | None] = SimpleQueue()
        replies: SimpleQueue[_Parts | None] = SimpleQueue()
        headers = ((PROTOCOL_HEADER, str(PROTOCOL)), (RELEASE_HEADER, __version__))
        join: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(f"/{SERVICE}/Join")
        call = join(itertools.chain.from_iterable(iter(outbox.get, None)), metadata=headers)
        receiver, sender = Receiver(call), Sender(remember=False)
        try:
            if not call.add_callback(lambda: replies.put(None)):
                replies.put(None)
            while True:
                head, content = receiver.read()
                if head.finished:
                    return head.succeeded
                self.events.put(question := _Question((head, content), replies))
                reply, question.parts = replies.get(), None
                if reply is None:
                    next(call, None)  # raises the stream's error, if it ended with one
                    raise EOFError
                outbox.put(sender.frames(*reply))
        finally:
            outbox.put(None)
