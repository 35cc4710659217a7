"""The least transport that carries any Flower message over mutual TLS, so that a workflow's own cost is what shows."""

import itertools
import json
import queue
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

from fedwright.transport import flower
from fedwright.transport.certificates import Credentials
from fedwright.transport.channel import open_channel
from fedwright.transport.wire import CHUNK

_KINDS = {kind.__name__: kind for kind in (ArrayRecord, ConfigRecord, MetricRecord)}


def _frames(head: dict, content: RecordDict) -> Iterator[bytes]:
    blobs = []

    def pack(value: Array | bytes) -> dict:
        if isinstance(value, Array):
            return {"dtype": value.dtype, "shape": value.shape, "stype": value.stype, **pack(value.data)}
        blobs.append(value)
        return {"blob": len(value)}

    records = {name: [type(record).__name__, dict(record)] for name, record in content.items()}
    yield json.dumps(head | {"records": records}, default=pack).encode()
    yield from (blob[start : start + CHUNK] for blob in blobs for start in range(0, len(blob), CHUNK))


def _read(first: bytes, frames: Iterator[bytes]) -> tuple[dict, RecordDict]:
    def unpack(value: dict) -> object:
        if "blob" not in value:
            return value
        data = b"".join([next(frames) for _ in range(0, value["blob"], CHUNK)])
        return Array(value["dtype"], tuple(value["shape"]), value["stype"], data) if "dtype" in value else data

    head = json.loads(first, object_hook=unpack)
    return head, RecordDict({name: _KINDS[kind](values) for name, (kind, values) in head["records"].items()})


class LeanGrid(Grid):
    run = flower.Run.create_empty(flower.RUN_ID)

    def __init__(self, address: str, credentials: Credentials) -> None:
        flower.become_runtime()
        self._boxes: dict[int, tuple[queue.SimpleQueue, queue.SimpleQueue]] = {}
        self._nodes = itertools.count(2)
        handler = grpc.method_handlers_generic_handler(
            "lean", {"Join": grpc.stream_stream_rpc_method_handler(self._join)}
        )
        self._server = grpc.server(ThreadPoolExecutor(16), [handler])
        tls = grpc.ssl_server_credentials([(credentials.key, credentials.certificate)], credentials.ca, True)
        self._server.add_secure_port(address, tls)
        self._server.start()

    def _join(self, frames: Iterator[bytes], call: grpc.ServicerContext) -> Iterator[bytes]:
        node = next(self._nodes)
        questions, answers = self._boxes[node] = queue.SimpleQueue(), queue.SimpleQueue()
        for message in iter(questions.get, None):
            head = {"node": node, "type": message.metadata.message_type, "group": message.metadata.group_id}
            yield from _frames(head, message.content)
            answers.put(Message(_read(next(frames), frames)[1], reply_to=message))

    def get_node_ids(self) -> list[int]:
        return list(self._boxes)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        asked = [(self._boxes[message.metadata.dst_node_id], message) for message in messages]
        for (questions, _), message in asked:
            questions.put(message)
        return [answers.get() for (_, answers), _ in asked]

    def create_message(self, content, message_type, dst_node_id, group_id, ttl=None) -> Message:
        return Message(content, dst_node_id, message_type, group_id=group_id, ttl=ttl)

    set_run = push_messages = pull_messages = None  # SecAgg+ calls none of them


def serve(app: ClientApp, address: str, uid: str, credentials: Credentials) -> None:
    flower.become_runtime()
    context, outbox = Context(flower.RUN_ID, 0, {}, RecordDict(), {}), queue.SimpleQueue()
    join = open_channel(address, uid, credentials).stream_stream("/lean/Join")
    frames = join(itertools.chain.from_iterable(iter(outbox.get, None)), wait_for_ready=True)
    for first in frames:
        head, content = _read(first, frames)
        context.node_id = head["node"]
        reply = app(Message(content, head["node"], head["type"], group_id=head["group"]), context)
        outbox.put(_frames({}, reply.content))
