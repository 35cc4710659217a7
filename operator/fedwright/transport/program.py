"""How the server and the site start as programs."""

import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from fedwright.api.messages.launch import Launch, SiteLaunch
from fedwright.common import logs, machine

_Launch = TypeVar("_Launch", bound=Launch)


def start(kind: type[_Launch]) -> _Launch:
    """Read the launch file that the command line names."""
    # Dying at any moment is safe, but as a container's first process a program ignores signals it has no handler for.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    machine.reuse_freed_memory()
    # Libraries size their thread pools on import, from the machine's cores rather than the container's quota.
    os.environ.setdefault("OMP_NUM_THREADS", str(machine.usable_cpus()))
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")  # those kernels need a C compiler
    launch = kind.model_validate_json(Path(sys.argv[1]).read_bytes())
    _start_log(launch)
    machine.end_with(launch.parent)
    return launch


def _start_log(launch: Launch) -> None:
    site = {"site": launch.site} if isinstance(launch, SiteLaunch) else {}
    ours, others = (logs.handler("text", experiment=launch.name, uid=launch.uid, **site) for _ in range(2))
    log = logging.getLogger("fedwright")
    log.addHandler(ours)
    log.setLevel(logging.INFO)
    log.propagate = False
    # What libraries would print anyway takes the same form. A handler on the root would let more of it out.
    others.setLevel(logging.WARNING)
    logging.lastResort = others


def stop(status: int) -> NoReturn:
    """Exit without the second or so that unloading torch takes. Everything stored is already on disk."""
    with suppress(OSError):  # a log on a full disk must not change the status
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)
