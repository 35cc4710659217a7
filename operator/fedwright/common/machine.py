"""What this process may use of the machine."""

import ctypes
import gc
import getpass
import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The cores that this process may run on, within its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    own = Path()
    with suppress(OSError):  # a process without a cgroup namespace of its own sees the whole tree
        own = Path(membership.read_text().partition("0::/")[2].strip())
    v2 = [[folder / "cpu.max"] for folder in (own, *own.parents)]
    for files in (*v2, [Path("cpu/cpu.cfs_quota_us"), Path("cpu/cpu.cfs_period_us")]):
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in files).split())
            if quota > 0:
                cores = max(1, min(cores, quota // period))
    return cores


def login() -> str | None:
    """A container's user need not have a name."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None


def end_with(parent: int | None) -> None:
    """End this process when its parent is gone, so that a launcher that is killed outright leaves no orphan."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if parent is not None:
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def importing() -> Iterator[None]:
    """Importing torch makes a million objects that all stay, and searching them for garbage is slow."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def reuse_freed_memory() -> None:
    """Make glibc keep large freed blocks.

    Every step and round allocates the same model-sized buffers. Handing them back to the kernel each time costs a
    page fault per 4 KiB when they are next used, which is dearer than filling them.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(_M_ARENA_MAX, 1)
