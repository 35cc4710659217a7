"""A TCP relay on this machine that misbehaves as a hospital's firewall does."""

import select
import socket
import threading
from contextlib import suppress


class Firewall:
    """Relays `address` to `target`, and drops a connection that has been quiet for `idle` seconds."""

    def __init__(self, target, idle=None):
        host, _, port = target.rpartition(":")
        self._target, self._idle, self._open = (host, int(port)), idle, set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.blocked, self.idle_drops, self.bytes_up, self.bytes_down = False, 0, 0, 0
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def cut(self):
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, near):
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            self._open.add(near)
            while not self.blocked:
                if not (ready := select.select([near, far], [], [], self._idle)[0]):
                    self.idle_drops += 1
                    break
                if not (data := ready[0].recv(1 << 20)):
                    break
                if ready[0] is near:
                    self.bytes_up += len(data)
                    far.sendall(data)
                else:
                    self.bytes_down += len(data)
                    near.sendall(data)
        self._open.discard(near)
