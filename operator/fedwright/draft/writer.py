"""Writing YAML with comments, in which every name stays text, for fedwright and for kubectl."""

import re
import sys
import textwrap
from collections.abc import Iterable, Mapping

import yaml

from fedwright.common.errors import InputError
from fedwright.common.text import inert, printable

_PLAIN = re.compile(r"[A-Za-z/][A-Za-z0-9_./-]*")
_KEYWORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_WIDTH = 110

TASK, SITE, DATA = 2, 2, 4
"""How deep their lines are indented."""


def scalar(text: str) -> str:
    if printable(text) != text:
        raise InputError(f"the name {printable(text)} is not UTF-8, so a spec cannot hold it; rename it")
    if _PLAIN.fullmatch(text) and text.lower() not in _KEYWORDS:
        return text
    style = "'" if text.isprintable() else '"'
    return yaml.safe_dump(text, default_style=style, allow_unicode=True, width=sys.maxsize).rstrip("\n")


def sequence(items: Iterable[str]) -> str:
    return f"[{', '.join(map(scalar, items))}]"


def mapping(items: Mapping[str, str]) -> str:
    return f"{{{', '.join(f'{scalar(key)}: {scalar(value)}' for key, value in items.items())}}}"


class Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.to_confirm: list[str] = []
        self.to_do: list[str] = []

    def line(self, depth: int, text: str) -> None:
        self.lines.append("  " * depth + text)

    def comment(self, depth: int, text: str) -> None:
        for part in textwrap.wrap(_one_line(text), _WIDTH - 2 * depth, break_long_words=False, break_on_hyphens=False):
            self.line(depth, f"# {part}")

    def confirm(self, depth: int, where: str, text: str) -> None:
        """A choice that the data suggest but do not prove."""
        self.comment(depth, f"CONFIRM: {text}.")
        self.to_confirm.append(_one_line(f"{where}: {text}."))

    def fill_in(self, depth: int, where: str, text: str) -> None:
        """Something that the spec cannot run without."""
        self.comment(depth, f"TO DO: {text}.")
        self.to_do.append(_one_line(f"{where}: {text}."))


def _one_line(text: str) -> str:
    """A line break in a file's name must not end the comment that quotes it."""
    return inert(printable(text))
