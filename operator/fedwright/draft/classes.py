"""From the sites' own labels to one list of classes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from fedwright.api.resources.task import class_key, is_normal


@dataclass(frozen=True)
class Classes:
    names: list[str]
    maps: list[dict[str, str]]
    """Each site's `labelMap`."""


def reconcile(labels: list[Iterable[str]]) -> Classes:
    """Two names are taken for one class only where a site agrees with the others on every other class."""
    spellings: dict[str, str] = {}
    sites = [frozenset(_remember(label, spellings) for label in site) for site in labels]
    usual = Counter(site for site in sites if site).most_common(1)[0][0] if any(sites) else frozenset()
    maps: list[dict[str, str]] = []
    for site in sites:
        own, lacking = site - usual, usual - site
        # A site that has both names shows that they are two classes.
        renamed = len(own) == len(lacking) == 1 and site & usual and not any(own | lacking <= other for other in sites)
        maps.append({min(own): min(lacking)} if renamed else {})
    used = {renames.get(key, key) for site, renames in zip(sites, maps, strict=True) for key in site}
    if used != usual:  # some site differs in more than a name, so no pairing is certain
        maps, used = [{} for _ in sites], set(spellings)
    order = sorted(used, key=lambda key: (not is_normal(key), len(key) * key.isdecimal(), key))
    return Classes(
        [spellings[key] for key in order],
        [{spellings[own]: spellings[meant] for own, meant in renames.items()} for renames in maps],
    )


def _remember(label: str, spellings: dict[str, str]) -> str:
    spellings.setdefault(class_key(label), label.strip())
    return class_key(label)
