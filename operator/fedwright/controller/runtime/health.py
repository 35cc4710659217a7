"""The operator's HTTP port, for the kubelet's probes and for Prometheus."""

import asyncio
from collections.abc import Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

PORT = 8080


def application(is_stalled: Callable[[], bool]) -> web.Application:
    """It is served from the loop that runs the watches, so a loop that hangs fails the probe too."""

    async def health(_: web.Request) -> web.Response:
        if is_stalled():
            return web.Response(status=503, text="a watch has stalled: it misses changes that the API server lists\n")
        return web.Response(text="ok\n")

    async def metrics(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(generate_latest)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/metrics", metrics)])
    return app


async def listen(is_stalled: Callable[[], bool]) -> None:
    runner = web.AppRunner(application(is_stalled), access_log=None)
    await runner.setup()
    await web.TCPSite(runner, port=PORT).start()
