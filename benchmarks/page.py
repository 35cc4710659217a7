"""Figures as Markdown, and their place in docs/benchmarks.md."""

import importlib.metadata
import platform
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.lab import ROOT
from fedwright import __version__
from fedwright.common.machine import usable_cpus

PAGE = ROOT / "docs/benchmarks.md"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def target(wanted: str, met: bool) -> str:
    return f"{wanted}: {'met' if met else '**missed**'}"


def machine() -> str:
    processor = platform.machine()
    with suppress(OSError, TypeError):  # not Linux, or a processor that gives no name
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{usable_cpus()} cores ({processor}), {memory:.0f} GiB, {platform.system()}; fedwright {__version__}, "
        f"Python {platform.python_version()}, torch {importlib.metadata.version('torch')}."
    )


def with_block(page: str, name: str, content: str) -> str:
    """`page` with `content` between the marks of benchmark `name`."""
    start, end = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
    before, _, rest = page.partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{PAGE} has no place for this benchmark; add the lines {start} and {end}")
    return f"{before}{start}\n{content}\n{end}{after}"
