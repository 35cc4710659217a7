"""Finding the files that a table's rows name, often without their folder or their extension."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from fedwright.data.discovery.folders import composed, is_document, is_junk, is_mask

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,4}(\.gz)?$")
_ZEROS = re.compile(r"(^|(?<=/))0+(?=\d+$)")
_GROUPED = re.compile(r"\d{1,3}([.,'\s]\d{3})+")


def _folded(name: str) -> str:
    return composed(name.casefold())


def _stem(name: str) -> str:
    return _EXTENSION.sub("", _folded(name))


def _number(name: str) -> str:
    """A spreadsheet drops an id's leading zeros or keeps them with an apostrophe, and may group its thousands."""
    name = name.removeprefix("'")
    return _ZEROS.sub("", re.sub(r"\D", "", name) if _GROUPED.fullmatch(name) else name)


_Key = Callable[[str], str]
_SPELLINGS: tuple[tuple[_Key, _Key], ...] = (
    (composed, composed),
    (_folded, _folded),
    (_folded, _stem),
    (lambda name: _number(_folded(name)), lambda name: _number(_stem(name))),
)
"""The keys of a row's text and of a file's path, from the closest match to the loosest."""


def leaves_folder(name: str) -> bool:
    return bool(_ABSOLUTE.match(name)) or name.partition("/")[0] == ".."


class Files:
    """The possible images in a data folder, or in its `folder`, by their paths below `root`."""

    def __init__(self, root: Path, folder: str | None = None) -> None:
        self.root = root
        self.denied: list[OSError] = []
        """The folders that this user may not list."""
        self.prefix = f"{_normal(folder)}/".removeprefix("./") if folder else ""
        names = []
        for parent, folders, files in os.walk(root, onerror=self._note):
            folders[:] = [name for name in folders if not is_junk(name)]
            above = f"{os.path.relpath(parent, root)}/".removeprefix("./")
            if composed(above).startswith(composed(self.prefix)):
                names += [above + name for name in files if not (is_junk(name) or is_document(name))]
        self.names = sorted(names)
        self._known = set(names)
        self._indices: dict[tuple[_Key, int | None], dict[str, list[str]]] = {}

    def path_of(self, text: str, table: str) -> str:
        """A cell as a path below the data folder, if it is one. `table` is the table's own path there."""
        name = _normal(text)
        if name.startswith("../"):
            return _normal(posixpath.join(posixpath.dirname(_normal(table)), name))
        if _ABSOLUTE.match(name):  # perhaps written on another machine
            return composed(name).rpartition(f"/{composed(self.root.name)}/")[2]
        return name

    def matches(self, names: list[str]) -> list[list[str]]:
        """The files that each of a column's paths could mean."""
        found = [self._whole(name) for name in names]
        # Where most are whole paths, a file's name that is not found is missing, whatever has that name elsewhere.
        whole = 2 * sum(map(bool, found)) > len(names)
        found = [
            files or ([] if whole and _EXTENSION.search(_folded(name)) else self._below(name))
            for name, files in zip(names, found, strict=True)
        ]
        if not any(found):  # the images may have been converted to another format
            stems = map(_stem, names)
            found = [self._whole(stem) or self._below(stem) for stem in stems]
        # The paths may start above the data folder.
        while not any(found) and len({name.partition("/")[0] for name in names}) == 1 and "/" in names[0]:
            if leaves_folder(names[0]):
                break
            names = [name.partition("/")[2] for name in names]
            found = [self._whole(name) for name in names]
        return found

    def unlisted(self, matches: Iterable[list[str]]) -> list[str]:
        listed = {file for files in matches for file in files}
        return [name for name in self.names if name not in listed]

    def _whole(self, name: str) -> list[str]:
        """The files with this whole path."""
        if self.prefix + name in self._known:
            return [self.prefix + name]
        if not name or leaves_folder(name):
            return []
        if name.startswith(self.prefix) and os.path.isfile(f"{self.root}/{name}"):  # noqa: PTH113 - as through a link
            return [name]
        return self._look_up(self.prefix + name, None)

    def _below(self, name: str) -> list[str]:
        """The files whose paths end in this one. A mask often has its image's name."""
        if not name or leaves_folder(name):
            return []
        return [file for file in self._look_up(name, name.count("/") + 1) if is_mask(name) or not is_mask(file)]

    def _look_up(self, name: str, depth: int | None) -> list[str]:
        for row_key, file_key in _SPELLINGS:
            if (file_key, depth) not in self._indices:
                index = self._indices[file_key, depth] = defaultdict(list)
                for file in self.names:
                    index[file_key("/".join(file.split("/")[-depth:]) if depth else file)].append(file)
            if files := self._indices[file_key, depth].get(row_key(name)):
                return files
        return []

    def _note(self, error: OSError) -> None:
        if isinstance(error, PermissionError):
            self.denied.append(error)


def _normal(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/")) if path else ""
