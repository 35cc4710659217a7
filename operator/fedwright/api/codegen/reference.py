"""The reference pages, derived from the same models, rules and catalog as the CRD."""

import json
from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from fedwright.api.base import API_VERSION
from fedwright.api.catalog import ANY_OUTPUT, MODELS, STRATEGIES, Output
from fedwright.api.codegen.crd import structural
from fedwright.api.resources.definition import Schema
from fedwright.api.resources.definitions import RESOURCE_KINDS
from fedwright.api.resources.experiment import KIND, MUTABLE, ExperimentSpec
from fedwright.api.resources.status import ExperimentStatus
from fedwright.api.resources.task import SPECS
from fedwright.api.rules.experiment import RULES

_AS_IN_A_POD = ("affinity", "topologySpreadConstraints")
_WHERE = {"anywhere": "", "cluster": "in a cluster", "local": "in `fedwright run`"}


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    titles = list(header)
    lines = [titles, ["---"] * len(titles), *rows]
    escaped = [[cell.replace("|", r"\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def _code(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def _type(schema: Schema) -> str:
    if "enum" in schema:
        return _code(schema["enum"])
    if "type" not in schema:
        return "quantity"
    if "items" in schema:
        size = f" ({schema.get('minItems', 0)} to {schema['maxItems']})" if "maxItems" in schema else ""
        return f"list{size} of {_type(schema['items'])}"
    if "additionalProperties" in schema:
        return f"map of {_type(schema['additionalProperties'])}"
    bounds = [
        f"{strict if schema.get(f'exclusive{bound.title()}') else loose} {schema[bound]}"
        for bound, strict, loose in (("minimum", ">", "≥"), ("maximum", "<", "≤"))
        if bound in schema
    ]
    return " ".join([schema["type"], " and ".join(bounds)]).strip()


def _fields(schema: Schema, prefix: str) -> Iterator[tuple[str, str, str, str]]:
    for name, child in schema.get("properties", {}).items():
        default = child.get("default")
        shown = "" if default is None or isinstance(default, dict | list) else _code([json.dumps(default).strip('"')])
        required = name in schema.get("required", ())
        yield f"`{prefix}{name}`", _type(child), "required" if required else shown, child.get("description", "")
        if name not in _AS_IN_A_POD:
            yield from _fields(child.get("items", child), f"{prefix}{name}{'[]' if 'items' in child else ''}.")


def _spec() -> Iterator[str]:
    spec = structural(ExperimentSpec, defaults=True)
    for name, child in spec["properties"].items():
        yield f"## spec.{name}"
        yield child["description"] + (" Required." if name in spec["required"] else "")
        fields = [*_fields(child.get("items", child), "")]
        yield _table(("Field", "Type", "Default", "Meaning"), fields) if fields else f"Type: {_type(child)}."


def _heads(outputs: Iterable[Output]) -> str:
    return ", ".join(kind.head_title for kind in SPECS if kind.output in outputs)


def _strategies() -> Iterator[tuple[str, str, str]]:
    for name, entry in STRATEGIES.items():
        needs = {
            f"Trains only {_heads(entry.outputs)}.": entry.outputs != ANY_OUTPUT,
            "Needs a model with BatchNorm.": entry.needs_batch_norm,
            "Needs SGD without momentum.": entry.needs_plain_sgd,
            "Only in `fedwright run`.": entry.local_only,
        }
        settings = (f"`{key}` ({setting.default:g}): {setting.meaning}" for key, setting in entry.settings.items())
        yield f"`{name}`", " ".join([entry.summary, *filter(needs.get, needs)]), "; ".join(settings)


def _models() -> Iterator[tuple[str, ...]]:
    for name, entry in MODELS.items():
        hub, batch_norm = _code([entry.hub]) if entry.hub else "none", "yes" if entry.batch_norm else "no"
        yield f"`{name}`", hub, batch_norm, _heads(entry.outputs), str(entry.min_image_size)


def _status(model: type[BaseModel]) -> str:
    rows = ((field, kind, meaning) for field, kind, _, meaning in _fields(structural(model), ""))
    return _table(("Field", "Type", "Meaning"), rows)


def resources_page() -> str:
    parts = ["# Other resources", f"`apiVersion: {API_VERSION}`. [{KIND}](reference.md) has a page of its own."]
    for kind in (kind for kind in RESOURCE_KINDS.values() if kind.name != KIND):
        inner = tuple(f"`{path}." for path in kind.embedded)
        fields = (row for row in _fields(structural(kind.spec, defaults=True), "") if not row[0].startswith(inner))
        parts += [
            f"## {kind.name}",
            f"{kind.summary} Short name: `{kind.short_name}`. {'Namespaced' if kind.namespaced else 'Cluster-wide'}.",
            _table(("Field of spec", "Type", "Default", "Meaning"), fields),
            "Status:",
            _status(kind.status),
        ]
    return "\n\n".join(parts) + "\n"


def reference_page() -> str:
    rules = (
        (_code(map(rule.subject, rule.at)), rule.message.replace("<", r"\<"), _WHERE[rule.where]) for rule in RULES
    )
    parts = [
        f"# {KIND} reference",
        f"`apiVersion: {API_VERSION}`, `kind: {KIND}`. Unknown fields are errors."
        f" Once an experiment in a cluster has stored a round, only these can change: {_code(MUTABLE)}.",
        *_spec(),
        "## Strategies",
        _table(("Name", "What it does", "Settings (default)"), _strategies()),
        "## Models",
        _table(("Name", "ImageNet weights", "BatchNorm", "Carries", "Least `imageSize`"), _models()),
        "## Specs that are refused",
        _table(("At", "Message", "Only"), rules),
        "## status",
        _status(ExperimentStatus),
    ]
    return "\n\n".join(parts) + "\n"
