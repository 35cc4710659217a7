"""A mounted Secret, and the S3 client that it describes."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import boto3
import botocore.session
from botocore.config import Config

from fedwright.common.errors import InputError
from fedwright.storage.base import Reason

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_REQUIRED = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_OPTIONAL = ("AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL", "AWS_REGION")
_CONNECT_SECONDS = 3
# botocore's (key in the config file, environment variables, default, conversion), with nowhere to look.
_NO_AMBIENT_SETTINGS = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
    "ca_bundle": (None, None, None, None),
    "ignore_configured_endpoint_urls": (None, None, True, None),
    "defaults_mode": (None, None, "legacy", None),
}


@dataclass(frozen=True)
class Secret:
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    token: str | None = field(repr=False)
    endpoint: str | None
    region: str
    authority: Path | None


def read_secret(folder: Path) -> Secret:
    values = {key: _value(folder / key) for key in (*_REQUIRED, *_OPTIONAL)}
    if missing := [key for key in _REQUIRED if not values[key]]:
        raise InputError(
            f"the storage Secret has no {' and no '.join(missing)}; add what is missing to the Secret",
            reason=Reason.CREDENTIALS_MISSING,
        )
    endpoint = values["AWS_ENDPOINT_URL"]
    if endpoint and not re.fullmatch(r"https?://([^/@:]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/.*)?", endpoint):
        raise InputError(
            "the storage Secret's AWS_ENDPOINT_URL is not an address; write it like https://s3.example.org:9000",
            reason=Reason.INVALID,
        )
    authority = folder / "ca.crt"
    return Secret(
        access_key=values["AWS_ACCESS_KEY_ID"],
        secret_key=values["AWS_SECRET_ACCESS_KEY"],
        token=values["AWS_SESSION_TOKEN"] or None,
        endpoint=endpoint or None,
        region=values["AWS_REGION"] or "us-east-1",
        authority=authority if authority.is_file() and authority.stat().st_size else None,
    )


def connect(secret: Secret | None, answer_seconds: float) -> "S3Client":
    """A client that tries each request once. With a Secret, it takes no credential or address from anywhere else."""
    config = Config(
        connect_timeout=_CONNECT_SECONDS,
        read_timeout=answer_seconds,
        retries={"mode": "standard", "total_max_attempts": 1},
        signature_version="s3v4",
        # Many stores refuse the CRC trailers that boto3 adds by default, or keep them as part of the file.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    if secret is None:
        return boto3.Session().client("s3", config=config)
    session = boto3.Session(
        secret.access_key,
        secret.secret_key,
        secret.token,
        secret.region,
        botocore.session.Session(_NO_AMBIENT_SETTINGS),
    )
    return session.client(
        "s3",
        endpoint_url=secret.endpoint,
        verify=str(secret.authority) if secret.authority else None,
        config=config.merge(Config(s3={"addressing_style": "path" if secret.endpoint else "auto"})),
    )


def _value(path: Path) -> str:
    try:
        value = path.read_text("utf-8-sig", errors="replace").strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}; make the storage Secret's files readable",
            reason=Reason.CREDENTIALS_MISSING,
        ) from error
    if not (value.isascii() and value.isprintable()):
        raise InputError(
            f"the storage Secret's {path.name} is not one line of plain text; save it as UTF-8, and encode it as "
            "base64 exactly once if it is under `data`",
            reason=Reason.INVALID,
        )
    return value
