"""The gRPC service's names, and a mutual-TLS channel to it."""

import os
import re
from typing import NamedTuple

import grpc

from fedwright.api.messages.protocol import RELEASE_PATTERN, Release
from fedwright.transport.certificates import Credentials, Identity, server_name

SERVICE = "fedwright.Hub"  # servers and sites of every release call it by this name
PROTOCOL_HEADER, RELEASE_HEADER = "fedwright-protocol", "fedwright-release"
HEARTBEAT_VARIABLE, _HEARTBEAT_SECONDS = "FEDWRIGHT_HEARTBEAT_SECONDS", 20


def heartbeat_options() -> list[tuple[str, int | str]]:
    """Pings keep a firewall from dropping a quiet stream during a long round, and expose a frozen peer."""
    milliseconds = round(1000 * float(os.environ.get(HEARTBEAT_VARIABLE) or _HEARTBEAT_SECONDS))
    return [
        ("grpc.keepalive_time_ms", milliseconds),
        ("grpc.keepalive_timeout_ms", milliseconds),
        ("grpc.http2.ping_timeout_ms", milliseconds),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.max_ping_strikes", 0),  # each end may have a heartbeat of its own
    ]


class Route(NamedTuple):
    """How a member reaches a server at its hub. The default is for a server in the same cluster, or on this machine."""

    proxy: str | None = None
    """The URL of an HTTP CONNECT proxy."""
    namespace: str | None = None
    """The experiment's, by which the hub's proxy finds the server."""


DIRECT = Route()


def open_channel(address: str, uid: str, credentials: Credentials, route: Route = DIRECT) -> grpc.Channel:
    """A channel that accepts only the server of experiment `uid`."""
    return dial(address, server_name(uid, route.namespace), credentials, route.proxy)


def dial(address: str, name: str, credentials: Credentials, proxy: str | None) -> grpc.Channel:
    """A channel that accepts only a certificate for `name`. It ignores any proxy that the environment names."""
    options = [
        *heartbeat_options(),
        ("grpc.ssl_target_name_override", name),
        ("grpc.enable_http_proxy", int(bool(proxy))),
        *([("grpc.http_proxy", proxy)] if proxy else []),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]
    # Before enrolment there is a key without a certificate, at which gRPC would abort the process.
    own = (credentials.key, credentials.certificate) if credentials.certificate else (None, None)
    tls = grpc.ssl_channel_credentials(credentials.ca, *own)
    return grpc.secure_channel(address, tls, options)


def peer_is(call: grpc.ServicerContext, identity: Identity) -> bool:
    known = call.auth_context()
    names: list[object] = list(known.get("x509_subject_alternative_name", ()))
    enrolments: list[object] = list(known.get("x509_common_name", ()))
    if identity.enrolment is not None and enrolments != [identity.enrolment.encode()]:
        return False
    return names == [identity.uri.encode()]


def peer_release(call: grpc.ServicerContext, who: str) -> Release:
    """What a caller says that it runs. A malformed claim is not repeated."""
    headers = dict(call.invocation_metadata())
    version, protocol = (str(headers.get(name, "")) for name in (RELEASE_HEADER, PROTOCOL_HEADER))
    number = int(protocol) if re.fullmatch(r"[0-9]{1,6}", protocol) else None
    return Release(who, version if re.fullmatch(RELEASE_PATTERN, version) else "?", number)
