"""Where checkpoints and results are kept: a folder or an S3 bucket."""

from pathlib import Path

from fedwright.common.errors import InputError
from fedwright.storage.base import Reason, Storage
from fedwright.storage.folder import FolderStorage

__all__ = ["Reason", "Storage", "open_storage", "read_url"]

_S3 = "s3://"


def open_storage(url: str, credentials: Path | None = None) -> Storage:
    """Open a folder or `s3://bucket/prefix`, without touching it.

    `credentials` is a mounted Secret, and then the only source of S3 settings. Without it, boto3 looks where it
    usually does.
    """
    if url.startswith(_S3):
        from fedwright.storage.s3 import S3Storage

        bucket, _, prefix = url.removeprefix(_S3).partition("/")
        return S3Storage(bucket, prefix, credentials)
    if "://" in url:
        raise InputError(f"{url} is neither a path nor an s3:// URL; use one of these", reason=Reason.INVALID)
    return FolderStorage(Path(url))


def read_url(url: str, credentials: Path | None = None) -> bytes:
    """Read one local file or `s3://` object."""
    folder, slash, name = url.rpartition("/")
    if name in ("", ".", "..") or folder + slash == _S3:
        raise InputError(f"{url} names no file; add the file's name", reason=Reason.INVALID)
    data = open_storage(folder + slash, credentials).get(name)
    if data is None:
        raise InputError(f"{url} does not exist; correct the name, or put the file there", reason=Reason.FILE_MISSING)
    return data
