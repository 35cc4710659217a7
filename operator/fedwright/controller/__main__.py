"""The operator's program: `python -m fedwright.controller`, in the pod that the chart makes."""

import asyncio
import logging
import os

from fedwright.controller.config import VARIABLE, Config
from fedwright.controller.watch import Operator


def main() -> None:
    if VARIABLE not in os.environ:
        raise SystemExit(f"{VARIABLE} is not set; install the operator with its Helm chart")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for chatty in ("kopf.objects", "aiohttp.access"):  # a line for every watch event, and for every probe
        logging.getLogger(chatty).setLevel(logging.WARNING)
    asyncio.run(Operator(Config.model_validate_json(os.environ[VARIABLE])).run(os.environ["POD_IP"]))


if __name__ == "__main__":
    main()
