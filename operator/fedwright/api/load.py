"""Reading an experiment from a YAML file, with messages that name the field and the fix."""

import difflib
import re
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from fedwright.api.base import API_VERSION, Document, ObjectName
from fedwright.api.catalog import MODEL_PATTERN, MODELS
from fedwright.api.resources.experiment import KIND, ExperimentSpec
from fedwright.api.resources.sites import Data
from fedwright.api.rules import experiment as rules
from fedwright.common.errors import InputError

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 100
_MAX_PROBLEMS = 20
_HINTS = {
    r"^[- \0]*\t": "indent with spaces, not tabs",
    "\u00a0": "replace the non-breaking spaces on this line or the one above with plain ones",
    "^```": "remove the lines with ```",
}
_NAME_MAPS = [field.alias for field in Data.model_fields.values() if field.default == {}]
_NULL, _TEXT = "tag:yaml.org,2002:null", "tag:yaml.org,2002:str"


class Metadata(Document):
    model_config = ConfigDict(extra="ignore")
    name: ObjectName


class Experiment(Document):
    api_version: Literal["fedwright.io/v1alpha1"]
    kind: Literal["FederatedExperiment"]
    metadata: Metadata
    spec: ExperimentSpec
    status: object = None
    """Ignored, so that the output of `kubectl get -o yaml` runs as it is."""


class _Loader(yaml.CSafeLoader):
    """Leaves every scalar as text for the field's type to parse: `1e-3` is a number, a class `no` is not false.

    It builds on libyaml, which like kubectl allows a tab wherever it does not indent.
    """

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        if isinstance(node, yaml.SequenceNode):
            _keep_text(node.value)
        return super().construct_sequence(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value if isinstance(node, yaml.MappingNode) else []:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            if node.flow_style and value.tag == _NULL and not value.value:
                fix = "write numbers without a comma, as in 0.01" if key.value[:1].isdigit() else "write `field: value`"
                raise yaml.MarkedYAMLError(problem=f"{key.value} has no value; {fix}", problem_mark=key.start_mark)
            seen.add(key.value)
            _keep_text([key])
            if key.value in _NAME_MAPS and isinstance(value, yaml.MappingNode):
                _keep_text(meant for _, meant in value.value)
        # As in Kubernetes, a key without a value is as good as absent.
        return {key: value for key, value in super().construct_mapping(node, deep).items() if value is not None}


def _keep_text(nodes: Iterable[yaml.Node]) -> None:
    """Where nothing can be absent, `null` is a name."""
    for node in nodes:
        if node.tag == _NULL:
            node.tag = _TEXT


def load_experiment(path: Path, only: str | None = None) -> Experiment:
    """The one experiment in a file, checked for a local run. With `only`, no other site needs data on this machine."""
    documents = _documents(path)
    found = [document for document in documents if isinstance(document, dict) and document.get("kind") == KIND]
    if len(found) > 1:
        raise InputError(f"{path} holds {len(found)} experiments; give each a file of its own")
    if not found and any(isinstance(each, dict) and each.get("kind") == "FederatedSchedule" for each in documents):
        raise InputError(
            f"{path} holds no experiment but a schedule, which needs a cluster; to try one run here, make its "
            f"spec.template.spec the spec of a {KIND}"
        )
    if not found:
        raise InputError(f"{path} holds no experiment; it needs `apiVersion: {API_VERSION}` and `kind: {KIND}`")
    try:
        experiment = Experiment.model_validate(found[0], by_name=False)
        problems = rules.violations(experiment.spec, cluster=False)
        if only is not None:
            problems = _without_others_paths(problems, experiment.spec, only)
    except ValidationError as error:
        problems = [_explain(detail) for detail in error.errors()]
    if problems:
        raise InputError("\n  ".join([f"{path} is not a valid experiment:", *problems[:_MAX_PROBLEMS]]))
    return experiment


def _without_others_paths(problems: list[str], spec: ExperimentSpec, only: str) -> list[str]:
    """Another site may be written for a cluster, so only what would be wrong there too is held against it."""
    others = tuple(f"spec.sites[{index}]" for index, site in enumerate(spec.sites) if site.name != only)
    anywhere = rules.violations(spec, cluster=True)
    return [problem for problem in problems if problem in anywhere or not problem.startswith(others)]


def _documents(path: Path) -> list[object]:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of 1 MiB for a spec; is it the right file?")
        if _too_deep(text):
            raise InputError(f"{path} nests values more than {MAX_DEPTH} deep; check its brackets")
        if any(_too_large(node) for node in yaml.compose_all(text, _Loader)):
            raise InputError(f"{path} expands to more than {MAX_VALUES:,} values; remove its nested aliases")
        return list(yaml.load_all(text, _Loader))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; give the path of an experiment's YAML file") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path} is not plain text at position {error.position}; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line} is not valid YAML: {error.problem}{_hint(error, text)}") from None
    except (RecursionError, ValueError, LookupError, AttributeError, OverflowError) as error:  # nesting, or a bad !!tag
        raise InputError(f"{path} is not valid YAML: {error}") from None


def _hint(error: yaml.MarkedYAMLError, text: bytes) -> str:
    """The likely cause. The parser often notices a mistake only on the next line, and some cannot be seen."""
    if "escape" in (error.problem or ""):
        return "; put text with backslashes in single quotes"
    end = error.problem_mark.line + 1 if error.problem_mark else 0
    near = "\n".join(text.decode(errors="replace").splitlines()[max(0, end - 2) : end])
    return next((f"; {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, near, re.MULTILINE)), "")


def _too_deep(text: bytes) -> bool:
    """Asked first, because nodes are built by recursion in C, where too much of it ends the process."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            return True
    return False


def _too_large(root: yaml.Node) -> bool:
    nodes = [root]
    for node in nodes:
        if len(nodes) > MAX_VALUES:
            return True
        if isinstance(node, yaml.CollectionNode):
            nodes += [part for item in node.value for part in (item if isinstance(item, tuple) else [item])]
    return False


def _explain(detail: ErrorDetails) -> str:
    *parents, name = detail["loc"]
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in detail["loc"]).lstrip(".")
    given = detail["input"]
    if detail["type"] == "extra_forbidden":
        return f"{field}: unknown field; {_suggest(str(name), _fields_at(parents))}"
    if detail["type"] == "missing":
        return f"{field}: required; add it"
    if detail["type"] == "model_type":
        example = _fields_at([*parents, name])[:1]
        return f"{field}: should be a mapping of fields, such as {{{''.join(example)}: ...}}"
    if detail["type"] == "string_pattern_mismatch":
        pattern = detail["ctx"]["pattern"]
        if pattern == MODEL_PATTERN:
            return f"{field}: unknown model {given!r}; {_suggest(given, [*MODELS, 'timm/<name>', 'plugin/<name>'])}"
        if pattern.startswith("^[a-z0-9]("):
            return f"{field}: {given!r} is not a Kubernetes name; use lower-case letters, digits and hyphens"
    problem = re.sub(r"^Input s", "s", detail["msg"]).replace(" after validation", "")
    return f"{field}: {problem}" + (f" (found {given[:80]!r})" if isinstance(given, str) else "")


def _suggest(given: str, known: list[str]) -> str:
    within = [name for name in known if given.lower() in name.lower()]
    close = difflib.get_close_matches(given, known, n=1) or (within if len(within) == 1 else [])
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(known)}"


def _fields_at(location: list[int | str]) -> list[str]:
    model: type[BaseModel] = Experiment
    for part in location:
        if isinstance(part, str):
            annotation = next(field.annotation for field in model.model_fields.values() if field.alias == part)
            model = next(_models_in(annotation))
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
