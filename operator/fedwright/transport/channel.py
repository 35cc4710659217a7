"""The gRPC service's names, and a mutual-TLS channel to it."""

import os

import grpc

from fedwright.transport.certificates import Credentials, server_name

SERVICE = "fedwright.Hub"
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


def open_channel(address: str, uid: str, credentials: Credentials, *, through_proxy: bool) -> grpc.Channel:
    """A channel that accepts only the server of experiment `uid`. `through_proxy` lets it follow `https_proxy`."""
    options = [
        *heartbeat_options(),
        ("grpc.ssl_target_name_override", server_name(uid)),
        ("grpc.enable_http_proxy", int(through_proxy)),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]
    tls = grpc.ssl_channel_credentials(credentials.ca, credentials.key, credentials.certificate)
    return grpc.secure_channel(address, tls, options)
