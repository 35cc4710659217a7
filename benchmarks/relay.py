"""A slow link in user space: a TCP relay on loopback that paces and delays each direction of each connection."""

import asyncio
import threading
import time
from contextlib import suppress

_CHUNK = 64 << 10
_BUFFER_SECONDS = 0.25  # of bytes that wait to be sent: more than a round trip's worth, so the link never runs dry


class Relay:
    def __init__(self, port: int, upstream: int, bits_per_second: float, delay: float) -> None:
        self._upstream, self._rate, self._delay = upstream, bits_per_second / 8, delay
        self._carried: dict[str, list[tuple[float, int]]] = {"down": [], "up": []}
        loop = asyncio.new_event_loop()
        self._server = loop.run_until_complete(asyncio.start_server(self._connect, "127.0.0.1", port))
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def carried(self, direction: str, start: float, end: float) -> int:
        """The bytes delivered between two times, `down` from the upstream port or `up` to it."""
        return sum(size for when, size in self._carried[direction] if start < when <= end)

    async def _connect(self, from_site: asyncio.StreamReader, to_site: asyncio.StreamWriter) -> None:
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._upstream)
        except OSError:  # the site dials again
            to_site.close()
            return
        await asyncio.gather(self._carry(from_site, to_server, "up"), self._carry(from_server, to_site, "down"))

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, direction: str) -> None:
        in_flight: asyncio.Queue[tuple[float, bytes] | None] = asyncio.Queue()
        delivery = asyncio.create_task(self._deliver(in_flight, writer, direction))
        sent = 0.0  # when the link will have sent all that it was given
        with suppress(ConnectionError):
            while data := await reader.read(_CHUNK):
                sent = max(sent, time.monotonic()) + len(data) / self._rate
                in_flight.put_nowait((sent + self._delay, data))
                await asyncio.sleep(sent - time.monotonic() - _BUFFER_SECONDS)
        in_flight.put_nowait(None)
        await delivery

    async def _deliver(self, in_flight: asyncio.Queue, writer: asyncio.StreamWriter, direction: str) -> None:
        with suppress(ConnectionError):
            while packet := await in_flight.get():
                due, data = packet
                await asyncio.sleep(due - time.monotonic())
                self._carried[direction].append((time.monotonic(), len(data)))
                writer.write(data)
                await writer.drain()
        writer.close()
