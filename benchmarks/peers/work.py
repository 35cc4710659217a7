"""What a peer is asked to do. Its server and sites find it in the file that `BENCHMARK_WORK` names."""

import json
import os
from pathlib import Path
from typing import TypedDict

VARIABLE = "BENCHMARK_WORK"

Scan = tuple[str, int]
"""A file and its class."""


class Work(TypedDict):
    rounds: int
    threads: int
    """At each site."""
    sites: dict[str, dict[str, list[Scan]] | None]
    """Each site's scans by split, or None for a site that only nudges the weights."""
    start: str | None
    """A safetensors file of the first weights, or None for random ones."""
    keep: str | None
    """Where to leave the last round's weights, as safetensors."""


def offer(work: Work, folder: Path) -> dict[str, str]:
    """The environment under which `read` returns `work`."""
    (folder / "work.json").write_text(json.dumps(work))
    return {VARIABLE: str(folder / "work.json")}


def read() -> Work:
    return json.loads(Path(os.environ[VARIABLE]).read_text())
