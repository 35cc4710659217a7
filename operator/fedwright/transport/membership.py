"""The hub's membership service, where members enrol and poll: its two listeners, and a member's calls to them."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import grpc
from pydantic import BaseModel, ValidationError

from fedwright import __version__
from fedwright.api.messages.membership import MEMBERSHIP_PROTOCOL
from fedwright.api.messages.protocol import Release, mismatch
from fedwright.common.errors import FedwrightError, SiteCode
from fedwright.transport.certificates import Credentials, Identity, is_due, issue
from fedwright.transport.channel import PROTOCOL_HEADER, RELEASE_HEADER, dial, heartbeat_options, peer_release
from fedwright.transport.faults import explain

REFUSED, MISMATCH = "RefusedByHub", SiteCode.PROTOCOL_MISMATCH.value

_SERVICE = "fedwright.Desk"  # members of every release call it by this name
_THREADS, _WAITING = 4, 200
_MAX_REQUEST = 1 << 16
_CODES = {REFUSED: grpc.StatusCode.PERMISSION_DENIED, MISMATCH: grpc.StatusCode.FAILED_PRECONDITION}

_Reply = TypeVar("_Reply", bound=BaseModel)


@dataclass(frozen=True)
class Caller:
    uri: str
    """Empty, like `certificate`, at the listener for enrolment."""
    certificate: bytes
    release: str
    mismatch: str | None


Handler = Callable[[bytes, Caller], BaseModel]
"""Refuses by raising a FedwrightError whose reason is `REFUSED` or `MISMATCH`. Any other means: try again."""


def listen(address: str, authority: Credentials, handlers: Mapping[str, Handler], *, mutual: bool) -> grpc.Server:
    """Each listener has threads of its own, so that strangers at the open one cannot crowd members out."""
    own = issue(authority, Identity("hub", "hub"))

    def configuration() -> grpc.ServerCertificateConfiguration:
        nonlocal own
        own = issue(authority, Identity("hub", "hub")) if is_due(own.certificate) else own
        return grpc.ssl_server_certificate_configuration([(own.key, own.certificate)], own.ca)

    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        name: grpc.unary_unary_rpc_method_handler(_serving(handler)) for name, handler in handlers.items()
    }
    server = grpc.server(
        ThreadPoolExecutor(_THREADS),
        [grpc.method_handlers_generic_handler(_SERVICE, methods)],
        options=[*heartbeat_options(), ("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", _MAX_REQUEST)],
        maximum_concurrent_rpcs=_WAITING,
    )
    server.add_secure_port(address, grpc.dynamic_ssl_server_credentials(configuration(), configuration, mutual))
    server.start()
    return server


def _serving(handler: Handler) -> Callable[[bytes, grpc.ServicerContext], bytes]:
    def serve(request: bytes, call: grpc.ServicerContext) -> bytes:
        known: Mapping[str, Any] = call.auth_context()
        uri, certificate = (b"".join(known.get(key, ())) for key in ("x509_subject_alternative_name", "x509_pem_cert"))
        theirs, ours = peer_release(call, "the hospital"), Release("the hub", __version__, MEMBERSHIP_PROTOCOL)
        caller = Caller(uri.decode(), certificate, theirs.version, mismatch(theirs, ours))
        try:
            return handler(request, caller).model_dump_json().encode()
        except FedwrightError as error:
            call.abort(_CODES.get(error.reason, grpc.StatusCode.UNAVAILABLE), str(error))
        except ValueError:
            call.abort(grpc.StatusCode.INVALID_ARGUMENT, "the request is malformed")

    return serve


class MembershipClient:
    """Any thread may call. Every failure is a FedwrightError with a fixed reason."""

    def __init__(self, address: str, name: str, credentials: Credentials, proxy: str | None) -> None:
        self._address, self._credentials = address, credentials
        self._channel = dial(address, name, credentials, proxy)

    def call(self, method: str, request: BaseModel, reply: type[_Reply], timeout: float = 15.0) -> _Reply:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(f"/{_SERVICE}/{method}")
        headers = ((PROTOCOL_HEADER, str(MEMBERSHIP_PROTOCOL)), (RELEASE_HEADER, __version__))
        try:
            answer = call(request.model_dump_json().encode(), timeout=timeout, metadata=headers)
            return reply.model_validate_json(answer)
        except ValidationError:
            raise FedwrightError("the hub's answer is malformed; tell its administrator", reason=MISMATCH) from None
        except grpc.RpcError as error:
            details = error.details() or error.code().name
            for reason, code in _CODES.items():
                if error.code() == code:
                    said = re.sub(r"[^ -~]", "?", details[:300])
                    raise FedwrightError(f"the hub says: {said}", reason=reason) from None
            raise explain(self._address, details, self._credentials) from None

    def close(self) -> None:
        self._channel.close()
