"""The token that lets a hospital join: `fw1.<member>.<the hub's address and authority>.<secret>`."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from typing import Self

from pydantic import Field

from fedwright.api.base import Document
from fedwright.errors import InputError

TOKEN_PATTERN = r"fw1\.([a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?)\.([A-Za-z0-9+/=]+)\.([0-9a-f]{64})"
ADDRESS_PATTERN = r"^([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-fA-F:]+\]):[0-9]{1,5}$"


def hash_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def compose(member: str, hub: str, secret: str) -> str:
    return f"fw1.{member}.{hub}.{secret}"


class HubCard(Document):
    """Public. The token carries the authority itself, so a hospital trusts nothing that the network tells it."""

    address: str = Field(max_length=300, pattern=ADDRESS_PATTERN)
    ca: str

    def encode(self) -> str:
        return base64.b64encode(self.model_dump_json().encode()).decode()


@dataclass(frozen=True)
class Token:
    member: str
    hub: HubCard
    secret: str = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            if match := re.fullmatch(TOKEN_PATTERN, text.strip()):
                return cls(match[1], HubCard.model_validate_json(base64.b64decode(match[2])), match[3])
        except ValueError:
            pass
        raise InputError("the invitation is damaged; pass all that `fedwright invite` printed as site.invitation")
