"""A small disk that a test can fill: a tmpfs in a mount namespace of its own."""

import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass
class Disk:
    path: Path
    """How this process reaches the disk."""
    enter: list[str]
    """Put before a command, so that it sees the disk at the mount point."""

    def fill(self):
        with suppress(OSError), (self.path / "filler").open("ab", buffering=0) as file:
            while file.write(bytes(1 << 16)):
                pass

    def make_room(self):
        (self.path / "filler").unlink()


@contextmanager
def small_disk(mount_point):
    mount_point.mkdir(parents=True)
    script = 'mount -t tmpfs -o size=8m small "$0" && echo mounted && read _'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script, mount_point], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("full disks: only root can mount a small one")
        yield Disk(Path(f"/proc/{holder.pid}/root{mount_point}"), ["nsenter", f"--target={holder.pid}", "--mount"])
