"""What a CRD and a reference page are made from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]


def column(name: str, path: str, *, wide: bool = False, kind: str = "string") -> Schema:
    """What `kubectl get` shows, or with `wide` only `-o wide`."""
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


AGE = column("Age", ".metadata.creationTimestamp", kind="date")


def validate(schema: Schema, rule: str, message: str, **more: str) -> None:
    schema.setdefault("x-kubernetes-validations", []).append({"rule": rule, "message": message} | more)


@dataclass(frozen=True)
class ResourceKind:
    name: str
    short_name: str
    summary: str
    spec: type[BaseModel]
    status: type[BaseModel]
    columns: list[Schema]
    namespaced: bool = True
    refine: Callable[[Schema], Schema] = lambda spec: spec
    """Adds to the spec's schema what its types cannot say, such as CEL rules."""
    embedded: tuple[str, ...] = ()
    """The paths of fields that the experiment's reference page describes already, such as `template.spec`."""

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"
