"""Storage in an S3 bucket."""

import base64
import hashlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from botocore.exceptions import BotoCoreError, ClientError
from botocore.response import StreamingBody

from fedwright.common.errors import InputError
from fedwright.storage.base import Names, Reason, Storage
from fedwright.storage.credentials import Secret, connect, read_secret
from fedwright.storage.faults import can_pass, explain

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

T = TypeVar("T")
log = logging.getLogger(__name__)
_LONGEST_PAUSE_SECONDS = 5.0


@dataclass(frozen=True)
class Patience:
    """In seconds."""

    answer: float
    """How long a silent connection is kept."""
    outage: float
    """How long a store that is away is tried again."""
    refusal: float
    """How long a refusal is: a store that is starting may not know its keys and buckets yet."""


BEFORE_PROBE = Patience(answer=8, outage=2, refusal=0)
AFTER_PROBE = Patience(answer=60, outage=600, refusal=20)


class S3Storage(Storage):
    """Fails fast until a probe has shown that the settings are right, and from then on waits for the store."""

    def __init__(self, bucket: str, prefix: str, credentials: Path | None) -> None:
        self._bucket = bucket
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        self._credentials = credentials
        self._patience = BEFORE_PROBE
        self._connection: tuple[tuple[Secret | None, Patience], S3Client] | None = None
        self.url = f"s3://{bucket}/{self._prefix}".removesuffix("/")

    def probe(self, *, swaps: bool = False) -> None:
        # Listing comes first because some stores create a misspelt bucket on the first write.
        self.list(".probe")
        super().probe(swaps=swaps)
        self._patience = AFTER_PROBE

    def _write(self, name: str, data: bytes) -> None:
        self._call("write", name, lambda s3: self._put(s3, name, data, {}))

    def _put(self, s3: "S3Client", name: str, data: bytes, condition: dict[str, Any]) -> None:
        # Every store checks Content-MD5, and a single PUT is atomic.
        md5 = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        s3.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=data, ContentMD5=md5, **condition)

    def _swap(self, name: str, expected: bytes | None, data: bytes) -> bool:
        def current(s3: "S3Client") -> tuple[bytes | None, str | None]:
            try:
                found = s3.get_object(Bucket=self._bucket, Key=self._prefix + name)
            except s3.exceptions.NoSuchKey:
                return None, None
            return found["Body"].read(), found["ETag"]

        def swap(s3: "S3Client") -> bool:
            held, tag = seen = current(s3)
            if held != expected:
                return held == data  # an earlier try got through, and only its answer was lost
            # Some releases of Ceph, and DigitalOcean Spaces, match an ETag only without its quotes.
            for condition in [{"IfMatch": tag}, {"IfMatch": tag.strip('"')}] if tag else [{"IfNoneMatch": "*"}]:
                try:
                    self._put(s3, name, data, condition)
                    return True
                except ClientError as error:
                    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
                    if status not in (409, 412, 501):
                        raise
                    if status == 409 or current(s3) != seen:
                        return False
            self._put(s3, name, data, {})  # a store that meets no condition has only the comparisons above
            return True

        return self._call("write", name, swap)

    def _read(self, name: str) -> bytes | None:
        return self._fetch(name, lambda body: body.read())

    def _digest(self, name: str) -> str | None:
        def digest(body: StreamingBody) -> str:
            hashed = hashlib.sha256()
            for chunk in body.iter_chunks(2**20):
                hashed.update(chunk)
            return hashed.hexdigest()

        return self._fetch(name, digest)

    def _names(self, prefix: str) -> Names:
        def names(s3: "S3Client") -> Names:
            pages = s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=self._prefix + prefix)
            keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
            return [key.removeprefix(self._prefix) for key in keys if not key.endswith("/")]

        return self._call("list", "", names)

    def _remove(self, name: str) -> None:
        # One by one: DeleteObjects always carries a CRC checksum, which older stores refuse.
        self._call("delete", name, lambda s3: s3.delete_object(Bucket=self._bucket, Key=self._prefix + name))

    def _fetch(self, name: str, consume: Callable[[StreamingBody], T]) -> T | None:
        def fetch(s3: "S3Client") -> T | None:
            try:
                return consume(s3.get_object(Bucket=self._bucket, Key=self._prefix + name)["Body"])
            except s3.exceptions.NoSuchKey:
                return None

        return self._call("read", name, fetch)

    def _call(self, action: str, name: str, request: Callable[["S3Client"], T]) -> T:
        """Make a request that is safe to repeat, until it works or patience ends."""
        failing_since: dict[bool, float] = {}
        pause = 0.25
        while True:
            client, started = self._client(), time.monotonic()
            try:
                return request(client)
            except (BotoCoreError, ClientError) as cause:
                error = explain(cause, f"cannot {action} {self.url}/{name}", client.meta.endpoint_url)
                outage = can_pass(error)
                limit = self._patience.outage if outage else self._patience.refusal
                if not failing_since and self._patience is AFTER_PROBE:
                    log.warning("%s. Trying again for up to %.0f s.", error, limit)
                if time.monotonic() + pause - failing_since.setdefault(outage, started) > limit:
                    raise error from cause
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _client(self) -> "S3Client":
        """The Secret is read for every request, so that a long run follows when its keys are rotated."""
        settings = (read_secret(self._credentials) if self._credentials else None, self._patience)
        if self._connection is None or self._connection[0] != settings:
            try:
                self._connection = (settings, connect(settings[0], self._patience.answer))
            except (BotoCoreError, ValueError) as error:
                raise InputError(
                    f"cannot use {self.url}: {error}; correct the storage settings", reason=Reason.INVALID
                ) from error
        return self._connection[1]
