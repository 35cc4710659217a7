"""Rules for the sites and their data."""

import re

from fedwright.api.resources.placement import Amounts
from fedwright.api.resources.sites import SplitShares
from fedwright.api.rules.rule import Rule, distinct

QUANTITY_PATTERN = r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$"
STATE_CLAIM_PREFIX = "fedwright-state-"

_DATA = ("sites[].data",)
_AMOUNTS = tuple(f"{pod}.resources.{side}" for pod in ("sites[]", "server") for side in ("requests", "limits"))

_ESCAPES = r"^[/\\]|^[A-Za-z]:[/\\]|(^|[/\\])\.\.([/\\]|$)"
_SHARES = SplitShares()


def _has_group(pattern: str) -> bool:
    try:
        return re.compile(pattern).groups > 0
    except (re.error, OverflowError):
        return False


def _are_quantities(amounts: Amounts) -> bool:
    return all(re.fullmatch(QUANTITY_PATTERN, str(value)) for value in amounts.model_dump(exclude_none=True).values())


DATA_RULES = (
    Rule(
        ("task.crop",),
        "the crop is empty; make left less than right, and top less than bottom",
        "(!has(@.left) || !has(@.right) || @.left < @.right) && (!has(@.top) || !has(@.bottom) || @.top < @.bottom)",
        lambda crop, _: crop.left < crop.right and crop.top < crop.bottom,
    ),
    Rule(
        ("sites",),
        "two sites have the same name; give each its own",
        "@.all(a, @.exists_one(b, a.name == b.name))",
        lambda sites, _: distinct(site.name for site in sites),
    ),
    Rule(
        _DATA,
        "synthetic scans are generated, not read; remove synthetic, or else claimName, path, table and optOut",
        "!has(@.synthetic) || !(has(@.claimName) || has(@.path) || has(@.table) || has(@.optOut))",
        lambda data, _: data.synthetic is None or not (data.claim_name or data.path or data.table or data.opt_out),
    ),
    Rule(
        _DATA,
        "the site has no images; set claimName to the volume claim that holds them, or synthetic: {}",
        "has(@.synthetic) || has(@.claimName) || has(@.dataset)",
        lambda data, _: data.synthetic is not None or data.claim_name or data.dataset,
        "cluster",
    ),
    Rule(
        _DATA,
        "the site has no images; set path to the folder that holds them, or synthetic: {}",
        None,
        lambda data, _: data.synthetic is not None or data.path,
        "local",
    ),
    Rule(
        ("sites[].data.path",),
        "the path must stay inside the claim; write it relative to the claim's root, without '..'",
        f"!@.matches(r'{_ESCAPES}')",
        lambda path, _: not re.search(_ESCAPES, path),
        "cluster",
    ),
    Rule(
        ("sites[].data.table", "sites[].data.optOut"),
        "the table must lie inside the data folder; write it relative to data.path, without '..'",
        f"!@.matches(r'{_ESCAPES}')",
        lambda path, _: not re.search(_ESCAPES, path),
    ),
    Rule(
        _DATA,
        "patientPattern and oneImagePerPatient contradict each other; keep one",
        "!has(@.patientPattern) || !has(@.oneImagePerPatient) || !@.oneImagePerPatient",
        lambda data, _: not (data.patient_pattern and data.one_image_per_patient),
    ),
    Rule(
        ("sites[].data.patientPattern",),
        r"it must be a valid regular expression with parentheses around the patient, such as '-(\d+)-'",
        r"@.matches(r'\(([^?]|\?P<).*\)')",
        lambda pattern, _: _has_group(pattern),
    ),
    Rule(
        ("sites[].data.slices",),
        "the range holds no frame; make first at most last",
        "!has(@.first) || !has(@.last) || @.first <= @.last",
        lambda slices, _: slices.last is None or slices.first <= slices.last,
    ),
    Rule(
        ("sites[].data.split",),
        "no patients are left to train on; make validation and test sum to less than 1",
        f"(has(@.validation) ? @.validation : {_SHARES.validation}) + (has(@.test) ? @.test : {_SHARES.test}) < 1.0",
        lambda split, _: split.validation + split.test < 1,
    ),
    Rule(
        ("sites[].state",),
        "a state claim is written to, so it cannot also hold images; name a claim of its own",
        "!has(@.claimName) || spec.sites.all(s, !has(s.data.claimName) || s.data.claimName != @.claimName)",
        lambda state, spec: not state.claim_name or all(s.data.claim_name != state.claim_name for s in spec.sites),
        "cluster",
    ),
    Rule(
        ("sites",),
        "two sites would overwrite each other's state; give each its own state.claimName",
        "@.all(a, !has(a.state) || !has(a.state.claimName) || @.exists_one(b,"
        " has(b.state) && has(b.state.claimName) && a.state.claimName == b.state.claimName))",
        lambda sites, _: distinct(site.state.claim_name for site in sites),
        "cluster",
    ),
    Rule(
        ("sites[].data.claimName", "sites[].state.claimName"),
        f"claims named {STATE_CLAIM_PREFIX}<site> belong to the site of that name; name another claim",
        f"!@.startsWith('{STATE_CLAIM_PREFIX}')",
        lambda name, _: not name.startswith(STATE_CLAIM_PREFIX),
        "cluster",
    ),
    Rule(
        _AMOUNTS,
        "an amount is not a Kubernetes quantity; write cpu like 2 or 500m, and memory like 8Gi",
        None,
        lambda amounts, _: _are_quantities(amounts),
    ),
)
