"""Documents whose fields only their task kind knows. The rest of fedwright stores them and passes them on."""

from importlib import import_module
from typing import Any, ClassVar

from fedwright.api.base import Document
from fedwright.tasks import NAMES

_classes: dict[tuple[str, str], type["KindDocument"]] = {}


class KindDocument(Document):
    """A direct subclass is one sort of document, such as a tally. A kind subclasses that, with a default `kind`.

    A field that holds one has the type `Annotated[SerializeAsAny[Sort], BeforeValidator(Sort.read)]`.
    """

    part: ClassVar[str]
    """The module of a kind's package whose import defines this sort."""
    kind: str

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if KindDocument not in cls.__bases__ and "kind" in cls.__annotations__:
            _classes[cls._sort().__name__, cls.model_fields["kind"].default] = cls

    @classmethod
    def _sort(cls) -> type["KindDocument"]:
        return next(base for base in cls.__mro__ if KindDocument in base.__bases__)

    @classmethod
    def read(cls, fields: object) -> object:
        """As the class of the kind that it names. Release 0.1 named none."""
        if not isinstance(fields, dict):
            return fields
        if "kind" not in fields:
            return _class_of(cls, NAMES[0]).from_release_0_1(fields)
        return _class_of(cls, fields["kind"]).model_validate(fields)

    @classmethod
    def from_release_0_1(cls, fields: dict[str, Any]) -> "KindDocument":
        return cls.model_validate(fields)


def _class_of(sort: type[KindDocument], kind: object) -> type[KindDocument]:
    if kind not in NAMES:
        raise ValueError("it is of a task kind that this release does not know")
    import_module(f"fedwright.tasks.{kind}.{sort.part}")
    if (found := _classes.get((sort._sort().__name__, str(kind)))) is None:
        raise ValueError("its task kind has no such document")
    return found
