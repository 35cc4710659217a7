"""Walking a data folder without leaving it."""

import os
from collections.abc import Iterator
from pathlib import Path

from fedwright.errors import SiteCode, SiteError

_JUNK = {"thumbs.db", "ehthumbs.db", "desktop.ini", "lost+found", "@eadir", "dicomdir", "__macosx", "#recycle"}
_JUNK |= {"#snapshot", "$recycle.bin", "system volume information", "icon\r", "readme", "license", "lockfile"}
# Anything else is tried as an image, since DICOM files have any extension or none.
_DOCUMENTS = ".csv .tsv .xlsx .xls .ods .txt .md .json .xml .yaml .yml .ini .log .pdf .doc .docx .html .htm .zip .db"
_DOCUMENT_SUFFIXES = tuple(_DOCUMENTS.split())


def is_junk(name: str) -> bool:
    """Whether a file or folder is one that operating systems, file servers and archivers leave behind."""
    return name.startswith((".", "~$")) or name.casefold() in _JUNK


def children(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry for entry in entries if not is_junk(entry.name)), key=lambda entry: entry.name)
    except OSError as error:
        raise SiteError(
            SiteCode.DATA_MISSING,
            f"The folder {folder} cannot be read: {error.strerror}. Check that it exists and that this user "
            f"(id {os.getuid()}) may read it.",
        ) from None


def is_candidate(entry: os.DirEntry[str]) -> bool:
    """Whether a file may be an image."""
    return not os.path.isdir(entry) and not entry.name.casefold().endswith(_DOCUMENT_SUFFIXES)  # noqa: PTH112


def require_inside(path: str | Path, boundary: Path, what: str) -> None:
    """Refuse a path that, with its links followed, is not below `boundary`, itself a resolved path."""
    if not Path(os.path.realpath(path)).is_relative_to(boundary):
        raise SiteError(
            SiteCode.DATA_MISSING,
            f"{what} leads outside {boundary}, and nothing outside it is read. "
            "Use a path inside that folder, and replace links that leave it with the files themselves.",
        )


def walk(folder: str | Path, boundary: Path | None = None, seen: set[str] | None = None) -> Iterator[str]:
    """The paths of all possible images below `folder`. Links are followed, to each folder once."""
    seen = set() if seen is None else seen
    real = os.path.realpath(folder)
    if real in seen:
        return
    seen.add(real)
    for entry in children(folder):
        if boundary and entry.is_symlink():
            require_inside(entry.path, boundary, f"The link {entry.path}")
        if is_candidate(entry):
            yield entry.path
        elif os.path.isdir(entry):  # noqa: PTH112
            yield from walk(entry.path, boundary, seen)
