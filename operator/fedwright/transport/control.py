"""The launcher's calls to a server, made under the identity `operator`."""

import grpc

from fedwright.api.messages.progress import Progress
from fedwright.transport.certificates import Credentials
from fedwright.transport.channel import SERVICE, open_channel


class Control:
    def __init__(self, address: str, uid: str, credentials: Credentials) -> None:
        self._channel = open_channel(address, uid, credentials)

    def progress(self, timeout: float = 2.0) -> Progress | None:
        """The server's progress, or None while it cannot be reached."""
        reply = self._call("Progress", b"", timeout)
        return None if reply is None else Progress.model_validate_json(reply)

    def drop(self, site: str, timeout: float = 2.0) -> bool:
        """End a site's stream and refuse it from now on. False if the server could not be reached."""
        return self._call("Drop", site.encode(), timeout) is not None

    def close(self) -> None:
        self._channel.close()

    def _call(self, method: str, request: bytes, timeout: float) -> bytes | None:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(f"/{SERVICE}/{method}")
        try:
            return call(request, timeout=timeout)
        except grpc.RpcError:
            return None
