"""Whether this machine has the memory for a process per site."""

import os
import re
from contextlib import suppress
from pathlib import Path

from fedwright.api.planning.plan import participants
from fedwright.api.resources.experiment import ExperimentSpec

_PROCESS_BYTES = 380 * 10**6
"""What a site takes with torch loaded, before its model and images."""
_LARGE_BYTES = 8 * 10**9


def memory_warnings(spec: ExperimentSpec) -> list[str]:
    needed, free = len(participants(spec)) * _PROCESS_BYTES, available_memory()
    if needed < min(_LARGE_BYTES, free / 2):
        return []
    return [
        f"Each site is a process of its own, so this run needs at least {needed / 1e9:.1f} GB of memory, and more for "
        f"models and images. {free / 1e9:.1f} GB are free. If that is too little, use fewer sites or a cluster."
    ]


def available_memory(info: Path = Path("/proc/meminfo"), cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """In bytes, within a container's limit."""
    amounts = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        amounts += [int(kib) * 1024 for kib in re.findall(r"MemAvailable: *(\d+)", info.read_text())]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # no such file, or "max"
            amounts.append(int((cgroup / limit).read_text()))
    return min(amounts)
