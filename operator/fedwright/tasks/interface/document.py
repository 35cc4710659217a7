"""Documents whose fields only their task kind knows. The rest of fedwright stores them and passes them on."""

from importlib import import_module
from typing import Any, ClassVar, Self

from pydantic import BaseModel, GetCoreSchemaHandler, ValidationInfo, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

from fedwright.api.base import Document
from fedwright.tasks import KINDS


class KindDocument(Document):
    """A direct subclass is one sort of document, such as a tally, and has no instances of its own.

    Each kind subclasses the sort and gives `kind` its name as the default. A field whose type is the sort then reads
    and writes any kind's document. The validation context `{"extra": "ignore"}` lets it have unknown fields.
    """

    part: ClassVar[str] = "scoring"
    """The module of a kind's package whose import defines its document of this sort."""
    _by_kind: ClassVar[dict[str, Any]]

    kind: str

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if KindDocument in cls.__bases__:
            cls._by_kind = {}
        else:
            cls._by_kind.setdefault(cls.model_fields["kind"].default, cls)

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler, /
    ) -> core_schema.CoreSchema:
        if KindDocument in cls.__bases__:
            return core_schema.with_info_plain_validator_function(cls._read)
        return handler(source)

    @classmethod
    def _read(cls, fields: object, info: ValidationInfo) -> Self:
        if isinstance(fields, cls):
            return fields
        if not isinstance(fields, dict):
            raise ValueError("it is not an object")
        found = cls._of_kind(str(fields["kind"])) if "kind" in fields else cls._best_fit(fields)
        if found is None:
            raise ValueError("no task kind of this release has such a document")
        return found.model_validate(fields, extra=(info.context or {}).get("extra"), context=info.context)

    @classmethod
    def _of_kind(cls, kind: str) -> type[Self] | None:
        if kind in KINDS and kind not in cls._by_kind:
            import_module(f"fedwright.tasks.{kind}.{cls.part}")
        return cls._by_kind.get(kind)

    @classmethod
    def _best_fit(cls, fields: dict[str, Any]) -> type[Self] | None:
        """Release 0.1 named no kind. It is the first that has every field which is set."""
        given = {key for key, value in fields.items() if value is not None}
        return next((found for kind in KINDS if (found := cls._of_kind(kind)) and given <= found._keys()), None)

    @model_validator(mode="before")
    @classmethod
    def _without_foreign_nulls(cls, fields: object) -> object:
        """Release 0.1 wrote null for the fields of other kinds."""
        if isinstance(fields, dict) and "kind" not in fields:
            return {key: value for key, value in fields.items() if value is not None or key in cls._keys()}
        return fields

    @classmethod
    def _keys(cls) -> set[str]:
        return {*cls.model_fields, *map(to_camel, cls.model_fields)}
