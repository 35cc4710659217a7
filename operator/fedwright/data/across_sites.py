"""Comparing sites by their summaries alone, as both `fedwright check` and the server do."""

import math
from collections.abc import Callable, Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedwright.api.images import DataSummary
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.task import Task
from fedwright.common.errors import InputError
from fedwright.tasks import kind_of
from fedwright.tasks.interface.targets import Targets

FAR_GREYS = 32.0
"""The least difference worth a warning: how many of 255 grey levels the average pixel must move to match."""
_FALSE_ALARMS = 0.01
_GREYS = np.arange(256)


def targets_of(task: Task) -> Targets:
    return kind_of(task).targets(task)


def review(spec: ExperimentSpec, summaries: Mapping[str, DataSummary]) -> list[str]:
    """The warnings about the spec's sites among `summaries`. Raises if the task cannot be learnt from them."""
    present = {site.name: summaries[site.name] for site in spec.sites if site.name in summaries}
    if len(present) == len(spec.sites):
        targets_of(spec.task).require_trainable(present, folded=bool(spec.study and spec.study.folds))
    return [*_same_images(present), *data_warnings(present, spec.task)]


def data_warnings(summaries: Mapping[str, DataSummary], task: Task) -> list[str]:
    if not summaries:
        return []
    targets = targets_of(task)
    withheld = [targets.withheld_warning(site, each.withheld) for site, each in summaries.items() if each.withheld]
    return [*withheld, *targets.warnings(summaries), *_intensity_warnings(summaries)]


def _same_images(summaries: Mapping[str, DataSummary]) -> list[str]:
    """Sites with the very same images, as when one's entry was copied. Split differently, each trains on a test."""
    first_with: dict[tuple[float, ...], str] = {}
    warnings = []
    for site, summary in summaries.items():
        first = first_with.setdefault((summary.images, *summary.histogram), site)
        if first != site and not summary.synthetic:
            if summary.fingerprint != summaries[first].fingerprint:
                raise InputError(
                    f"spec.sites: {first} and {site} hold the same images, labelled or split differently, so one would "
                    "train on the other's test patients; give each its own data.path"
                )
            warnings.append(
                f"Sites {first} and {site} hold the same images, so pooled figures count each of them twice."
            )
    return warnings


def _intensity_warnings(summaries: Mapping[str, DataSummary]) -> list[str]:
    greys = {site: shares(summary.histogram) for site, summary in summaries.items()}
    brightness = {site: float(each @ _GREYS) for site, each in greys.items()}
    contrast = {site: math.sqrt(each @ (_GREYS - brightness[site]) ** 2) for site, each in greys.items()}

    def differ(one: str, other: str) -> bool:
        moved = np.abs(np.cumsum(greys[one] - greys[other])).sum()
        deviation = min(contrast[one], contrast[other])  # patients' brightness cannot vary more than their pixels do
        return bool(moved > max(FAR_GREYS, deviation * sampling_error(summaries, one, other)))

    warnings = []
    for site, far in outliers(greys, differ)[-1 if len(greys) == 2 else 0 :]:  # of two, naming one is enough
        nearest_first = sorted(far, key=lambda other: abs(brightness[other] - brightness[site]))
        others = figures({other: f"{brightness[other]:.0f} ± {contrast[other]:.0f}" for other in nearest_first})
        warnings.append(
            f"Site {site}'s intensities are far from those of {site_names(far)}: grey level {brightness[site]:.0f} ± "
            f"{contrast[site]:.0f} of 255, against {others}. Check for inverted images or another export window; if "
            "the scanners just differ, try the strategy fedbn."
        )
    return warnings


def shared_warnings(left_out: Mapping[str, int] | None) -> list[str]:
    if not left_out:
        return []
    counts = ", ".join(f"{count:,} at {site}" for site, count in left_out.items())
    return [
        f"Some patients have the same pictures at several sites. Each is used at one site only, so that none is both "
        f"trained on and tested. Patients left out: {counts}."
    ]


def sampling_error(summaries: Mapping[str, DataSummary], one: str, other: str) -> float:
    """How far two sites' means may differ by chance, in standard deviations of one patient.

    It is Hoeffding's bound, shared between all comparisons. Patients count, since one patient's images are alike.
    """
    comparisons = len(summaries) ** 2 * len(summaries[one].splits["train"])
    inverse = sum(1 / max(1, summaries[site].patients) for site in (one, other))
    return math.sqrt(2 * math.log(comparisons / _FALSE_ALARMS) * inverse)


def outliers(sites: Collection[str], differ: Callable[[str, str], bool]) -> list[tuple[str, list[str]]]:
    """Each site that differs from most others, with those. Their pool would let one large site accuse all."""
    pairs = [(site, [other for other in sites if other != site and differ(site, other)]) for site in sites]
    return [(site, far) for site, far in pairs if 2 * len(far) > len(sites) - 1]


def shares(values: ArrayLike) -> NDArray[np.float64]:
    amounts = np.maximum(np.asarray(values, np.float64), 0)
    return amounts / (amounts.sum() or 1)


def site_names(sites: list[str]) -> str:
    return " and ".join(sites) if len(sites) < 3 else f"{len(sites)} other sites"


def figures(nearest_first: Mapping[str, str]) -> str:
    """Sites' own figures, since an average can be one that no site has."""
    each = [f"{figure} at {site}" for site, figure in nearest_first.items()]
    return " and ".join(each) if len(each) < 3 else f"{each[0]}, the nearest of them"
