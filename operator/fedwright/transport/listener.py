"""The server's one listener: sites' streams and the launcher's calls, each admitted by its certificate alone."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import grpc

from fedwright import __version__
from fedwright.api.messages.progress import Progress
from fedwright.api.messages.protocol import PROTOCOL, Release, mismatch
from fedwright.common.errors import FedwrightError
from fedwright.transport.certificates import Credentials, Identity
from fedwright.transport.channel import SERVICE, heartbeat_options, peer_is, peer_release
from fedwright.transport.grid import StreamGrid
from fedwright.transport.wire import MAX_HEAD

DROPPED = "it was dropped from the experiment"
_SPARE_THREADS = 8
_OPTIONS = [
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_HEAD),
    ("grpc.http2.bdp_probe", 0),
]
# Left to size its windows, gRPC buffers most of every site's upload at once. At 100 ms, the first of these fills a
# site's 250 Mbit/s and the second the server's 5 Gbit/s.
_WINDOW, _ALL_WINDOWS = 3 << 20, 64 << 20


class Listener:
    def __init__(
        self, uid: str, grid: StreamGrid, progress: Callable[[], Progress], members: Mapping[str, str] | None = None
    ) -> None:
        self._uid, self._grid, self._progress = uid, grid, progress
        self._sites = [Identity(uid, "site", name, enrolment=(members or {}).get(name)) for name in grid.sites]

    def listen(self, address: str, credentials: Credentials) -> grpc.Server:
        handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            "Join": grpc.stream_stream_rpc_method_handler(self._join),
            "Progress": grpc.unary_unary_rpc_method_handler(self._report),
            "Drop": grpc.unary_unary_rpc_method_handler(self._drop),
        }
        window = min(_WINDOW, _ALL_WINDOWS // len(self._sites))
        # A site that reconnects holds two threads while its old stream ends.
        server = grpc.server(
            ThreadPoolExecutor(2 * len(self._grid.sites) + _SPARE_THREADS),
            [grpc.method_handlers_generic_handler(SERVICE, handlers)],
            options=[*heartbeat_options(), *_OPTIONS, ("grpc.http2.lookahead_bytes", window)],
        )
        pair = (credentials.key, credentials.certificate)
        try:
            server.add_secure_port(address, grpc.ssl_server_credentials([pair], credentials.ca, True))
        except RuntimeError as error:
            raise FedwrightError(f"the server cannot listen on {address}; is the port taken?") from error
        server.start()
        return server

    def _join(self, frames: Iterator[bytes], call: grpc.ServicerContext) -> Iterator[bytes]:
        site = next((identity.site for identity in self._sites if peer_is(call, identity)), None)
        if site is None:
            call.abort(grpc.StatusCode.PERMISSION_DENIED, "this certificate names no site of this experiment")
        if why := mismatch(peer_release(call, "the site"), Release("the server", __version__, PROTOCOL)):
            self._grid.turn_away(site, why, for_good=False)
            call.abort(grpc.StatusCode.FAILED_PRECONDITION, why)
        stream = self._grid.open_stream(site, call.cancel)
        try:
            if call.add_callback(lambda: self._grid.close_stream(site, stream)) is not False:
                yield from self._grid.converse(site, stream, frames)
        except grpc.RpcError:
            pass  # the site went away, and gets the message again when it is back
        finally:
            self._grid.close_stream(site, stream)

    def _report(self, request: bytes, call: grpc.ServicerContext) -> bytes:
        self._require_operator(call)
        return self._progress().model_copy(update={"connected": self._grid.connected}).model_dump_json().encode()

    def _drop(self, request: bytes, call: grpc.ServicerContext) -> bytes:
        self._require_operator(call)
        if (site := request.decode(errors="replace")) in self._grid.sites:
            self._grid.turn_away(site, DROPPED, for_good=True)
        return b""

    def _require_operator(self, call: grpc.ServicerContext) -> None:
        if not peer_is(call, Identity(self._uid, "operator")):
            call.abort(grpc.StatusCode.PERMISSION_DENIED, "only this experiment's operator may call this")
