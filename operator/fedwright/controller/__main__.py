"""The operator's program: `python -m fedwright.controller`, in the pod that the chart makes."""

import asyncio
import logging
import os
import signal

from fedwright import __version__
from fedwright.common import logs
from fedwright.controller.runtime import metrics
from fedwright.controller.runtime.config import VARIABLE, Config
from fedwright.controller.runtime.watch import Operator

_log = logging.getLogger("fedwright.controller")


async def _serve() -> None:
    """Dying at any moment is safe, so it ends without waiting for threads that may hang in a request."""
    try:
        await Operator(Config.model_validate_json(os.environ[VARIABLE])).run()
    except BaseException:
        _log.exception("the operator has failed")
        os._exit(1)
    os._exit(0)


def main() -> None:
    if VARIABLE not in os.environ:
        raise SystemExit(f"{VARIABLE} is not set; install the operator with its Helm chart")
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # a container's first process would ignore it while starting
    logging.basicConfig(level=logging.INFO, handlers=[logs.handler("json")])
    logging.captureWarnings(True)
    for chatty in ("kopf.objects", "aiohttp.access"):  # a line for every watch event, and for every request
        logging.getLogger(chatty).setLevel(logging.WARNING)
    metrics.BUILD.info({"version": __version__})
    _log.info("fedwright %s is starting", __version__)
    asyncio.run(_serve())


if __name__ == "__main__":
    main()
