"""How the server and the site start as programs."""

import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from fedwright import machine
from fedwright.api.launch import Launch

_Launch = TypeVar("_Launch", bound=Launch)


def start(kind: type[_Launch]) -> _Launch:
    """Read the launch file that the command line names."""
    # Dying at any moment is safe, but as a container's first process a program ignores signals it has no handler for.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    machine.reuse_freed_memory()
    # Libraries size their thread pools on import, from the machine's cores rather than the container's quota.
    os.environ.setdefault("OMP_NUM_THREADS", str(machine.usable_cpus()))
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log = logging.getLogger("fedwright")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    launch = kind.model_validate_json(Path(sys.argv[1]).read_bytes())
    machine.end_with(launch.parent)
    return launch


def stop(status: int) -> NoReturn:
    """Exit without the second or so that unloading torch takes. Everything stored is already on disk."""
    with suppress(OSError):  # a log on a full disk must not change the status
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)
