"""The CustomResourceDefinitions, derived from the typed spec, the status and the rules."""

import json
import re
from collections.abc import Iterator

from pydantic import BaseModel

from fedwright.api.base import GROUP, VERSION
from fedwright.api.resources.definition import AGE, ResourceKind, Schema, column, validate
from fedwright.api.resources.experiment import KIND, MUTABLE, ExperimentSpec
from fedwright.api.resources.status import ExperimentStatus
from fedwright.api.rules.data import QUANTITY_PATTERN
from fedwright.api.rules.experiment import RULES
from fedwright.api.rules.rule import Rule, every

_KEPT = ("type", "enum", "pattern", "required", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
# `x-kubernetes-int-or-string` would refuse `cpu: 0.5`, so this takes any type and then rules out the wrong ones.
_QUANTITY: Schema = {
    "x-kubernetes-preserve-unknown-fields": True,
    "pattern": QUANTITY_PATTERN,
    "minimum": 0,
    "maxProperties": 0,
    "maxItems": 0,
    "not": {"enum": [True, False, {}, []]},
}
_COLUMNS = [
    column("Phase", ".status.phase"),
    column("Run", ".status.columns.run"),
    column("Round", ".status.columns.round"),
    column("Sites", ".status.columns.sites"),
    column("Best", ".status.columns.best"),
    column("Left", ".status.columns.left"),
    column("Model", ".status.model.outcome"),
    column("Warnings", ".status.columns.warnings"),
    column("Reason", ".status.reason"),
    AGE,
    column("Title", ".status.title", wide=True),
    column("Results", ".status.results", wide=True),
    column("Message", ".status.message", wide=True),
]


def structural(model: type[BaseModel], *, defaults: bool = False) -> Schema:
    """A model's schema in the subset that Kubernetes accepts: no references, no unions and no null.

    A CRD gets no defaults. The API server would add a new release's to the specs of running experiments, whose
    pinned image does not know them.
    """
    root = model.model_json_schema()

    def convert(node: Schema) -> Schema:
        if "$ref" in node:
            target = root["$defs"][node["$ref"].rpartition("/")[2]]
            return convert(target | {key: value for key, value in node.items() if key != "$ref"})
        if "anyOf" in node:
            choices = [choice for choice in node["anyOf"] if choice.get("type") != "null"]
            if len(choices) > 1 and {choice.get("type") for choice in choices} != {"integer", "number", "string"}:
                raise TypeError(f"a CRD cannot hold this union: {choices}")
            rest = {key: value for key, value in node.items() if key != "anyOf"}
            return convert(choices[0] | rest) if len(choices) == 1 else convert(rest) | _QUANTITY
        schema = {"description": " ".join(node["description"].split())} if "description" in node else {}
        return schema | keywords(node) | children(node)

    def keywords(node: Schema) -> Schema:
        schema = {key: node[key] for key in (*_KEPT, "maxProperties") if key in node}
        if defaults and "default" in node:
            schema["default"] = node["default"]
        if "const" in node:
            schema["enum"] = [node["const"]]
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if exclusive in node:
                schema |= {bound: node[exclusive], exclusive: True}
        return schema

    def children(node: Schema) -> Schema:
        if "properties" in node:
            return {"properties": {name: convert(child) for name, child in node["properties"].items()}}
        return {key: convert(node[key]) for key in ("items", "additionalProperties") if isinstance(node.get(key), dict)}

    return convert(root)


def _add_rule(spec: Schema, rule: Rule, cel: str, path: str) -> None:
    if not re.search(r"\bspec\.", cel):
        node = spec
        for step in filter(None, path.split(".")):
            node = node["properties"][step.removesuffix("[]")]
            node = node["items"] if step.endswith("[]") else node
        validate(node, rule=cel.replace("@", "self"), message=rule.message)
        return
    # CEL cannot look upwards, so a rule that reads other parts of the spec is checked from the top.
    cel = re.sub(r"\bspec\.", "self.", cel)
    validation = {"rule": every((path,), cel, root="self"), "message": rule.message}
    if path:
        validation["fieldPath"] = "." + rule.subject(path).partition("[]")[0]
    if path.startswith("sites[]."):
        below = path.removeprefix("sites[].")
        culprit = f"self.sites.filter(site, !{every((below,), cel, root='site')})[0].name"
        validation["messageExpression"] = f"{json.dumps(f'site %s, {below}: {rule.message}')}.format([{culprit}])"
    validate(spec, **validation)


def _fixed_fields(schema: Schema, prefix: str = "") -> Iterator[str]:
    """Every field that is not in `MUTABLE`, so that a new field is fixed until it is listed."""
    for name, child in schema["properties"].items():
        path = prefix + name + ("[]" if child.get("type") == "array" else "")
        if any(mutable.startswith(f"{path}.") for mutable in MUTABLE):
            yield from _fixed_fields(child.get("items", child), f"{path}.")
        elif prefix + name not in MUTABLE:
            yield prefix + name


def _unchanged(path: str, in_each: str) -> str:
    """Without optional values, whose comparison the API server takes for unbounded."""
    new, old = f"self.spec.{path}", f"oldSelf.spec.{path}"
    if in_each:
        values = f".map(each, has(each.{in_each}) ? [each.{in_each}] : [])"
        return f"{new}{values} == {old}{values}"
    top = path.partition(".")[0]
    return f"has(self.spec.{top}) ? has(oldSelf.spec.{top}) && {new} == {old} : !has(oldSelf.spec.{top})"


def _freeze(resource: Schema) -> None:
    """The rules are the whole resource's, since only there can CEL read the status."""
    for path in _fixed_fields(resource["properties"]["spec"]):
        outer, _, inner = path.partition("[].")
        validate(
            resource,
            rule=f"!has(oldSelf.status) || has(oldSelf.status.specDigest) || ({_unchanged(outer, inner)})",
            message=f"{path} cannot change once a round has been stored; apply the new spec under another name",
            fieldPath=f".spec.{outer}",
        )


def experiment_spec_schema() -> Schema:
    """With every rule, and still free to change."""
    spec = structural(ExperimentSpec)
    for rule in RULES:
        if rule.cel and rule.where != "local":
            for path in rule.at:
                _add_rule(spec, rule, rule.cel, path)
    return spec


def _refine_experiment(spec: Schema) -> Schema:
    spec = experiment_spec_schema()
    spec["properties"]["sites"] |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
    return spec


EXPERIMENT = ResourceKind(
    KIND,
    "fexp",
    "Trains one imaging model across hospitals, while every image stays at its site.",
    ExperimentSpec,
    ExperimentStatus,
    _COLUMNS,
    refine=_refine_experiment,
)


def definition(kind: ResourceKind) -> Schema:
    spec, status = kind.refine(structural(kind.spec)), structural(kind.status)
    if conditions := status["properties"].get("conditions"):
        conditions |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    schema = {
        "description": kind.summary,
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": spec, "status": status},
    }
    if kind is EXPERIMENT:
        _freeze(schema)
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": kind.columns,
        "schema": {"openAPIV3Schema": schema},
    }
    names = {
        "kind": kind.name,
        "plural": kind.plural,
        "singular": kind.name.lower(),
        "shortNames": [kind.short_name],
        "categories": ["fedwright"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Deleting a CRD deletes every resource of its kind, so `helm uninstall` must leave it.
        "metadata": {
            "name": f"{kind.plural}.{GROUP}",
            "labels": {"app.kubernetes.io/name": "fedwright"},
            "annotations": {"helm.sh/resource-policy": "keep"},
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": names,
            "versions": [version],
        },
    }
