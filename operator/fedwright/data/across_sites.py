"""Comparing sites by their counts alone, as both `fedwright check` and the server do."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import DataSummary, Split
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.task import Head
from fedwright.common.errors import InputError, SiteCode

FAR_SHARE = 0.25
"""The least difference in a class's share of the images that is worth a warning."""
FAR_GREYS = 32.0
"""The same for intensities: how many of 255 grey levels the average pixel must move to match the other site."""
_FALSE_ALARMS = 0.01
_GREYS = np.arange(256)


@dataclass(frozen=True)
class _Profile:
    name: str
    patients: int
    mix: NDArray[np.float64]
    greys: NDArray[np.float64]

    @property
    def skew(self) -> float:
        """The chance that two images have the same class."""
        return round(float(self.mix @ self.mix), 9)

    @property
    def brightness(self) -> float:
        return float(self.greys @ _GREYS)

    @property
    def contrast(self) -> float:
        return math.sqrt(self.greys @ (_GREYS - self.brightness) ** 2)


def review(spec: ExperimentSpec, summaries: Mapping[str, DataSummary]) -> list[str]:
    """The warnings about the spec's sites among `summaries`. Raises if a class is sure never to be trained on."""
    present = {site.name: summaries[site.name] for site in spec.sites if site.name in summaries}
    if len(present) == len(spec.sites):
        _require_every_class(present, spec)
    return [*_twins(present), *data_warnings(present, spec.task.classes)]


def withheld_warnings(summaries: Mapping[str, DataSummary], classes: Sequence[str]) -> list[str]:
    warnings = []
    for site, summary in summaries.items():
        if names := [classes[index] for index in summary.withheld]:
            what = "all its counts" if len(names) == len(classes) else f"its counts of {', '.join(names)}"
            warnings.append(
                f"Site {site} withholds {what}, because a class has fewer patients in a split than its data.minCount. "
                "These patients are trained on and help to choose the round, but no test figure counts them."
            )
    return warnings


def _twins(summaries: Mapping[str, DataSummary]) -> list[str]:
    """Sites with the very same images, as when one's entry was copied. Split differently, each trains on a test."""
    first_with: dict[tuple[float, ...], str] = {}
    warnings = []
    for site, summary in summaries.items():
        twin = first_with.setdefault((summary.images, *summary.histogram), site)
        if twin != site and not summary.synthetic:
            if summary.fingerprint != summaries[twin].fingerprint:
                raise InputError(
                    f"spec.sites: {twin} and {site} hold the same images, labelled or split differently, so one would "
                    "train on the other's test patients; give each its own data.path"
                )
            warnings.append(
                f"Sites {twin} and {site} hold the same images, so pooled figures count each of them twice."
            )
    return warnings


def data_warnings(summaries: Mapping[str, DataSummary], classes: Sequence[str]) -> list[str]:
    """Classes that sites lack, and sites that are far from most others by more than sampling explains."""
    if not summaries:
        return []
    counts = {site: _per_class(summary) for site, summary in summaries.items()}
    warnings = withheld_warnings(summaries, classes) + [
        f"No image of the class {name} is at {' or '.join(summaries)}, so only another site can teach it."
        for name, count in zip(classes, np.sum(list(counts.values()), axis=0), strict=True)
        if count == 0
    ]
    warnings += _lacking(counts, classes)
    sites = [
        _Profile(site, max(1, summary.patients), _shares(counts[site]), _shares(summary.histogram))
        for site, summary in summaries.items()
    ]
    # Hoeffding's bound, in standard deviations, shared between all the comparisons that are made.
    reach = math.sqrt(2 * math.log(len(sites) ** 2 * len(classes) / _FALSE_ALARMS))

    def noise(one: _Profile, other: _Profile, deviation: float) -> float:
        """Patients count, not images: one patient's images are alike."""
        return reach * deviation * math.sqrt(1 / one.patients + 1 / other.patients)

    def mixes_differ(one: _Profile, other: _Profile) -> bool:
        return bool(np.abs(one.mix - other.mix).max() > max(FAR_SHARE, noise(one, other, 0.5)))

    def greys_differ(one: _Profile, other: _Profile) -> bool:
        moved = np.abs(np.cumsum(one.greys - other.greys)).sum()
        # Patients' brightness cannot vary more than their pixels do.
        return bool(moved > max(FAR_GREYS, noise(one, other, min(one.contrast, other.contrast))))

    warnings += _mix_warnings(
        _outliers([site for site in sites if not summaries[site.name].withheld], mixes_differ), classes
    )
    for site, far in _outliers(sites, greys_differ)[-1 if len(sites) == 2 else 0 :]:  # of two, naming one is enough
        nearest_first = sorted(far, key=lambda other: abs(other.brightness - site.brightness))
        others = _figures({other.name: f"{other.brightness:.0f} ± {other.contrast:.0f}" for other in nearest_first})
        warnings.append(
            f"Site {site.name}'s intensities are far from those of {_names(far)}: grey level {site.brightness:.0f} ± "
            f"{site.contrast:.0f} of 255, against {others}. Check for inverted images or another export window; if "
            "the scanners just differ, try the strategy fedbn."
        )
    return warnings


def _lacking(counts: Mapping[str, NDArray[np.float64]], classes: Sequence[str]) -> list[str]:
    """Classes that some sites have and others lack. Sites that lack the same ones share a warning."""
    somewhere = np.sum(list(counts.values()), axis=0) != 0
    sites: dict[str, list[str]] = {}
    for site, row in counts.items():
        if names := [name for name, absent in zip(classes, somewhere & (row == 0), strict=True) if absent]:
            sites.setdefault(" or ".join(names), []).append(site)
    return [
        (f"Site {where[0]} has" if len(where) == 1 else f"Sites {', '.join(where[:-1])} and {where[-1]} have")
        + f" no image of the class {names}. Check the labels and data.labelMap; if they are right, the test cannot "
        "show how the model does on such patients there."
        for names, where in sites.items()
    ]


def _mix_warnings(outliers: list[tuple[_Profile, list[_Profile]]], classes: Sequence[str]) -> list[str]:
    """A site whose classes are more even than the others' is never the one to be blamed."""

    def contrast(site: _Profile, far: list[_Profile], whose: str) -> str:
        index = int(np.abs([other.mix - site.mix for other in far]).min(axis=0).argmax())
        nearest_first = sorted(far, key=lambda other: abs(other.mix[index] - site.mix[index]))
        others = _figures({other.name: f"{other.mix[index]:.0%}" for other in nearest_first})
        return f"{classes[index]} is {site.mix[index]:.0%} of {whose}, against {others}"

    advice = "if they are right, judge the model per site, since it can gain by recognising the site."
    skewed = [
        f"Site {site.name}'s class mix is far from that of {_names(far)}: {contrast(site, far, 'its images')}. "
        f"Check its labels; {advice}"
        for site, far in outliers
        if any(site.skew > other.skew for other in far)
    ]
    return skewed or [
        f"The sites' class mixes are far from each other: {contrast(site, far, f'the images at {site.name}')}. "
        f"Check the labels; {advice}"
        for site, far in outliers[:1]
    ]


def _names(sites: list[_Profile]) -> str:
    return " and ".join(site.name for site in sites) if len(sites) < 3 else f"{len(sites)} other sites"


def _figures(nearest_first: Mapping[str, str]) -> str:
    """Sites' own figures, since an average can be one that no site has."""
    each = [f"{figure} at {site}" for site, figure in nearest_first.items()]
    return " and ".join(each) if len(each) < 3 else f"{each[0]}, the nearest of them"


def agreed_head(heads: Mapping[str, Head]) -> Head:
    """The one head that all sites' tables call for."""
    without = sorted(site for site, head in heads.items() if head == "class")
    if 0 < len(without) < len(heads):
        raise InputError(
            f"spec.task.head: the landmark head needs landmarks at every site, and {', '.join(without)} has none; "
            "add them, or set task.head: class",
            reason=SiteCode.LANDMARKS_INVALID.value,
        )
    return "class" if without else "landmarks"


def shared_warnings(left_out: Mapping[str, int] | None) -> list[str]:
    if not left_out:
        return []
    counts = ", ".join(f"{count:,} at {site}" for site, count in left_out.items())
    return [
        f"Some patients have the same pictures at several sites. Each is used at one site only, so that none is both "
        f"trained on and tested. Patients left out: {counts}."
    ]


def standard_warnings(spec: ExperimentSpec) -> list[str]:
    standards = {site.name: site.data.anb_standard or spec.task.anb_standard for site in spec.sites}
    if len(set(standards.values())) == 1:
        return []
    listed = ", ".join(f"{site}: {standard}" for site, standard in standards.items())
    return [f"The sites use different ANB standards ({listed}), so one angle can be two classes."]


def _require_every_class(summaries: Mapping[str, DataSummary], spec: ExperimentSpec) -> None:
    folded = spec.study is not None and spec.study.folds is not None  # folds train on every split in turn
    trained = np.sum([_per_class(summary, None if folded else "train") for summary in summaries.values()], axis=0)
    if missing := [name for name, count in zip(spec.task.classes, trained, strict=True) if count == 0]:
        raise InputError(
            f"spec.task.classes: no site has a training image of {', '.join(map(repr, missing))}; add some, map a "
            "site's own label to it in data.labelMap, or remove it from task.classes",
            reason=SiteCode.EMPTY_CLASS.value,
        )


def _per_class(summary: DataSummary, only: Split | None = None) -> NDArray[np.float64]:
    """NaN for a withheld class, so that no sum over it passes for 0."""
    return np.array(summary.class_images if only is None else summary.splits[only], np.float64)


def _shares(values: Sequence[float] | NDArray[np.float64]) -> NDArray[np.float64]:
    amounts = np.maximum(np.asarray(values, np.float64), 0)
    return amounts / (amounts.sum() or 1)


def _outliers(
    sites: list[_Profile], differ: Callable[[_Profile, _Profile], bool]
) -> list[tuple[_Profile, list[_Profile]]]:
    """Each site that differs from most others, with those. Their pool would let one large site accuse all."""
    pairs = [(site, [other for other in sites if other is not site and differ(site, other)]) for site in sites]
    return [(site, far) for site, far in pairs if 2 * len(far) > len(sites) - 1]
