"""Makes a child match its manifest, and writes nothing when it already does."""

from collections.abc import Callable

from fedwright.api.base import GROUP
from fedwright.controller.runtime.kube import Kube
from fedwright.controller.runtime.objects import (
    COMPONENT,
    INPUTS,
    MANAGED_BY,
    Object,
    Owner,
    dig,
    digest,
    is_leaving,
    is_owned_by,
)

MANIFEST = f"{GROUP}/manifest"
"""An annotation: the digest of the whole manifest, which also differs between releases and chart values."""

_EDITABLE: dict[str, tuple[str, ...]] = {"Job": ("parallelism", "backoffLimit"), "Secret": ()}
"""Kinds that are mostly immutable, and the fields of their specs that are not."""


class NameTakenError(Exception):
    """Something that this experiment does not own has a child's name."""


def contains(actual: object, wanted: object) -> bool:
    """Whether everything wanted is there. Defaults and injected sidecars are more than was wanted, not less."""
    if isinstance(wanted, dict):
        found = actual if isinstance(actual, dict) else {}
        return all(contains(found.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and all(isinstance(item, dict) for item in wanted):
        items = actual if isinstance(actual, list) else []
        return all(any(contains(item, each) for item in items) for each in wanted)
    return actual == wanted


def _editable(obj: Object) -> Object:
    """Of the labels, only the operator's own: a queue or an administrator may change those that were passed down."""
    spec, labels = obj.get("spec", {}), obj["metadata"].get("labels") or {}
    ours = {key: value for key, value in labels.items() if key.startswith((f"{GROUP}/", MANAGED_BY, COMPONENT))}
    fields = {field: spec.get(field) for field in _EDITABLE.get(obj["kind"], (*spec,))}
    return {"metadata": {"labels": ours}} | ({"spec": fields} if fields else {})


def _annotation(obj: Object, name: str) -> object:
    return dig(obj, "metadata", "annotations", name)


class Converger:
    """Looks after one owner's children."""

    def __init__(self, kube: Kube, owner: Owner) -> None:
        self._kube, self._owner = kube, owner
        # What each child looked like when last accepted. Admission may rewrite what is applied (an image's registry,
        # a quantity's spelling), and without this the operator would apply it again for ever.
        self._settled: dict[tuple[str, str], str] = {}

    def ensure(
        self, manifest: Object, cached: Object | None, data: Callable[[], dict[str, str]] | None = None
    ) -> Object | None:
        """The child as it now is, or None while it is being replaced. `data` fills a Secret that must be made."""
        stamps = manifest["metadata"]["annotations"] | {MANIFEST: digest(manifest)}
        manifest = manifest | {"metadata": manifest["metadata"] | {"annotations": stamps}}
        actual = cached or self._kube.get(manifest)
        if actual is None:
            return self._settle(self._kube.apply(manifest | {"data": data()} if data else manifest))
        if not is_owned_by(actual, self._owner.uid):
            raise NameTakenError(f"the {actual['kind']} {actual['metadata']['name']} belongs to something else")
        if is_leaving(actual):
            return None
        if _annotation(actual, INPUTS) == _annotation(manifest, INPUTS):
            return self._settle(self._write(manifest, actual) if self._is_edited(manifest, actual) else actual)
        if manifest["kind"] in _EDITABLE:
            self._kube.delete(actual)
            return None
        return self._settle(self._write(manifest, actual))

    def _is_edited(self, manifest: Object, actual: Object) -> bool:
        settled = self._settled.get((actual["kind"], actual["metadata"]["name"]))
        if settled is None and _annotation(actual, MANIFEST) != _annotation(manifest, MANIFEST):
            return False  # an earlier release made it, and an upgrade leaves running experiments alone
        return settled != digest(_editable(actual)) and not contains(actual, _editable(manifest))

    def _write(self, manifest: Object, actual: Object) -> Object:
        metadata = manifest["metadata"] | {"uid": actual["metadata"]["uid"]}
        if manifest["kind"] not in _EDITABLE:
            return self._kube.apply(manifest | {"metadata": metadata})
        wanted = _editable(manifest)
        metadata |= wanted["metadata"] | {"annotations": {MANIFEST: _annotation(manifest, MANIFEST)}}
        identity = {"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "metadata": metadata}
        return self._kube.merge(wanted | identity)

    def _settle(self, actual: Object) -> Object:
        self._settled[actual["kind"], actual["metadata"]["name"]] = digest(_editable(actual))
        return actual
