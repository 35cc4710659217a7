"""What all typed documents share."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

GROUP = "fedwright.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

DnsLabel = Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]
ObjectName = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]


def one_of(names: Iterable[str]) -> GetPydanticSchema:
    """Annotates `str` as a `Literal` of names that are known only at run time."""
    allowed = list(dict.fromkeys(names))
    return GetPydanticSchema(lambda *_: core_schema.literal_schema(allowed))


class Document(BaseModel):
    """Immutable, camelCase in YAML and JSON, and closed to unknown fields. Attribute docstrings describe fields."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class Stored(Document):
    """Another release may have written it, so unknown fields are ignored."""

    model_config = ConfigDict(extra="ignore")
