"""A site's end of the transport: it dials out, and hands each message to a Flower `ClientApp` in this process."""

import itertools
import logging
import queue
import time
from collections.abc import Iterator

import grpc
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedwright import __version__
from fedwright.api.protocol import PROTOCOL
from fedwright.errors import SiteCode, SiteError
from fedwright.transport import flower
from fedwright.transport.certificates import Credentials
from fedwright.transport.channel import PROTOCOL_HEADER, RELEASE_HEADER, SERVICE, open_channel
from fedwright.transport.wire import Head, Receiver, Sender, WireError

_NODE_ID = 2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0

log = logging.getLogger(__name__)


def serve(app: ClientApp, address: str, uid: str, credentials: Credentials, *, through_proxy: bool) -> bool:
    """Answer the server, redialling after any break, until it ends the experiment. Returns whether that succeeded."""
    flower.become_runtime()
    context = Context(flower.RUN_ID, _NODE_ID, {}, RecordDict(), {})
    pause, reported = _FIRST_PAUSE, ""
    while True:
        started = time.monotonic()
        try:
            with open_channel(address, uid, credentials, through_proxy=through_proxy) as channel:
                return _converse(app, context, channel)
        except WireError as error:
            raise SiteError(SiteCode.MESSAGE_REFUSED, str(error)) from error
        except EOFError:
            problem = "the server closed the stream"
        except grpc.RpcError as error:
            problem = error.details() or error.code().name
            if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                log.error("refused: %s", problem)
                raise SiteError(SiteCode.PROTOCOL_MISMATCH, problem) from error
        if problem != reported:
            log.info("redialling %s: %s", address, reported := problem)
        pause = _FIRST_PAUSE if time.monotonic() - started > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
        time.sleep(pause)


def _converse(app: ClientApp, context: Context, channel: grpc.Channel) -> bool:
    outbox: queue.SimpleQueue[Iterator[bytes] | None] = queue.SimpleQueue()
    headers = ((PROTOCOL_HEADER, str(PROTOCOL)), (RELEASE_HEADER, __version__))
    join: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(f"/{SERVICE}/Join")
    receiver = Receiver(join(itertools.chain.from_iterable(iter(outbox.get, None)), metadata=headers))
    sender = Sender(remember=False)
    try:
        while True:
            head, content = receiver.read()
            if head.finished:
                return head.succeeded
            try:
                message = Message(content, _NODE_ID, head.type, group_id=head.group)
            except ValueError:
                raise WireError("a message has no valid type") from None
            reply = app(message, context)
            if reply.has_error():
                outbox.put(sender.frames(Head(error=reply.error.reason)))
            else:
                outbox.put(sender.frames(Head(), reply.content))
    finally:
        outbox.put(None)
