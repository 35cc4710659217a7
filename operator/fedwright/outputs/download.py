"""Copying an experiment's results out of its bucket."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fedwright.common.errors import FedwrightError, InputError
from fedwright.outputs.folder import ResultFolder, sha256
from fedwright.results.publish import read_result
from fedwright.results.schema import RESULT_FILE
from fedwright.storage import Reason, Storage, open_storage

_ENDPOINT_VARIABLE = "AWS_ENDPOINT_URL_S3"
_HINTS = {
    Reason.UNREACHABLE: "If only the cluster knows the store by that address, give yours with --endpoint",
    Reason.UNTRUSTED: "With --endpoint, use a host name that the certificate lists",
}


@dataclass(frozen=True)
class Location:
    url: str
    secret: dict[str, bytes] | None = field(repr=False)
    """The storage Secret's data, if the user may read it."""
    without_secret: str = ""
    """Why there is no `secret`."""


def download(location: Location, out: Path, endpoint: str | None) -> Path:
    with opened(location, endpoint) as storage:
        _copy(storage, out)
    return out


@contextmanager
def opened(location: Location, endpoint: str | None) -> Iterator[Storage]:
    """An error in the block gains the hints that a user outside the cluster needs."""
    if endpoint and not re.fullmatch(r"https?://[^/@\s]+(/\S*)?", endpoint):
        raise InputError("--endpoint is not an address; write it like http://localhost:9000")
    try:
        with _connected(location, endpoint) as storage:
            yield storage
    except FedwrightError as error:
        hints = [hint for reason, hint in _HINTS.items() if reason == error.reason and not endpoint]
        if location.without_secret and error.reason in list(Reason):
            hints.append(f"Your own AWS settings were used, because {location.without_secret}")
        raise type(error)(". ".join([str(error), *hints]), reason=error.reason) from error


def _copy(storage: Storage, out: Path) -> None:
    result, stored = read_result(storage), storage.get(RESULT_FILE)
    if result is None or stored is None:
        raise InputError(
            f"{storage.url} has no {RESULT_FILE}; check the folder's name, and that this is the cluster's store",
            reason=Reason.FILE_MISSING,
        )
    folder = ResultFolder(out, result)
    for name in folder.lacking(result.files):
        data = storage.get(name)
        if data is None or sha256(data) != result.files[name]:
            fault = "is missing" if data is None else f"does not have the hash that {RESULT_FILE} records"
            raise FedwrightError(
                f"{storage.url}/{name} {fault}; restore it from the bucket's versions or a backup",
                reason="ResultDamaged",
            )
        folder.write(name, data)
    folder.finish(stored)


@contextmanager
def _connected(location: Location, endpoint: str | None) -> Iterator[Storage]:
    if location.secret is None:
        with _endpoint_set(endpoint):
            yield open_storage(location.url)
        return
    with tempfile.TemporaryDirectory() as mount:  # readable by this user alone, and laid out as a pod sees the Secret
        for key, value in (location.secret | ({"AWS_ENDPOINT_URL": endpoint.encode()} if endpoint else {})).items():
            if re.fullmatch(r"AWS_[A-Z_]+|ca\.crt", key):
                Path(mount, key).write_bytes(value)
        yield open_storage(location.url, Path(mount))


@contextmanager
def _endpoint_set(endpoint: str | None) -> Iterator[None]:
    """Change the address, and leave boto3 to find everything else where it usually does."""
    before = os.environ.get(_ENDPOINT_VARIABLE)
    if endpoint:
        os.environ[_ENDPOINT_VARIABLE] = endpoint
    try:
        yield
    finally:
        os.environ.pop(_ENDPOINT_VARIABLE, None)
        if before is not None:
            os.environ[_ENDPOINT_VARIABLE] = before
