"""Walking a data folder without leaving it."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.text import some

_JUNK = {"thumbs.db", "ehthumbs.db", "desktop.ini", "lost+found", "@eadir", "dicomdir", "__macosx", "#recycle"}
_JUNK |= {"#snapshot", "$recycle.bin", "system volume information", "icon\r", "readme", "license", "lockfile"}
# Anything else is tried as an image, since DICOM files have any extension or none.
_DOCUMENTS = ".csv .tsv .xlsx .xls .ods .txt .md .json .xml .yaml .yml .ini .log .pdf .doc .docx .html .htm .zip .db"
_DOCUMENT_SUFFIXES = (*_DOCUMENTS.split(), ".xlsm")
_MASK = re.compile(r"(^|[/_ -])(masks?|segmentations?)/|[_ -](mask(_\d+)?|segmentation)\.\w+$", re.IGNORECASE)


def is_junk(name: str) -> bool:
    """Whether a file or folder is one that operating systems, file servers and archivers leave behind."""
    return name.startswith((".", "~$")) or name.casefold() in _JUNK


def children(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry for entry in entries if not is_junk(entry.name)), key=lambda entry: entry.name)
    except OSError as error:
        raise unreadable(f"The folder {folder}", error) from None


def unreadable(what: str, error: OSError) -> SiteError:
    if isinstance(error, PermissionError):
        advice = f"Let this user (id {os.geteuid()}) read it, and enter every folder above it."
        return SiteError(SiteCode.DATA_DENIED, f"{what} cannot be read: {error.strerror}. {advice}")
    return SiteError(SiteCode.DATA_MISSING, f"{what} cannot be read: {error.strerror}. Check that it exists.")


def require_permission(paths: Iterable[str | Path]) -> None:
    """Given files that could not be read, say so if permissions are the cause for most of them."""
    denied, count = [], 0
    for path in paths:
        count += 1
        try:
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        except (OSError, ValueError) as error:
            if isinstance(error, PermissionError):
                denied.append(error)
    if 2 * len(denied) > count:
        raise unreadable(some((error.filename for error in denied), 1), denied[0])


def composed(name: str) -> str:
    """One code for each accented letter. macOS writes the letter and its accent apart."""
    return unicodedata.normalize("NFC", name)


def on_disk(path: Path) -> Path:
    """`path` as the disk spells it, where only the coding of accents differs."""
    if str(path).isascii() or os.path.lexists(path):
        return path
    parent = on_disk(path.parent)
    with suppress(OSError):
        return next((each for each in parent.iterdir() if composed(each.name) == composed(path.name)), path)
    return path


def is_mask(name: str) -> bool:
    """Whether a path is that of a segmentation mask, such as `masks/7.png` or `7_mask.png`."""
    return bool(_MASK.search(name))


def is_candidate(entry: os.DirEntry[str]) -> bool:
    """Whether a file may be an image."""
    return not os.path.isdir(entry) and not is_document(entry.name)  # noqa: PTH112


def is_document(name: str) -> bool:
    return name.casefold().endswith(_DOCUMENT_SUFFIXES)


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


def image_files(folder: Path) -> list[Path]:
    """Every file below `folder` that may be an image, sorted."""
    return [Path(path) for path in sorted(walk(folder))]
