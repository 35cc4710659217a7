"""Which failed sites an experiment goes on without. Pure functions."""

from collections.abc import Sequence
from dataclasses import replace

from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.status import ExperimentStatus
from fedwright.common.errors import Problem
from fedwright.controller.workloads.observe import SiteView

_NOTE = "The experiment goes on without it; suspending and resuming lets it join again."


def drop_failed(sites: Sequence[SiteView], spec: ExperimentSpec) -> list[SiteView]:
    """A site's failure is no longer the experiment's while `minSites` others remain."""
    remaining = sum(site.state not in ("Failed", "Denied", "Dropped") for site in sites)
    if remaining < (spec.min_sites or len(spec.sites)):
        return [*sites]
    return [
        replace(site, state="Dropped", problem=Problem(site.problem.reason, f"{site.problem.message} {_NOTE}"))
        if site.state in ("Failed", "Denied") and site.problem
        else site
        for site in sites
    ]


def dropped(status: ExperimentStatus) -> dict[str, SiteView]:
    """Status is the only record: their Jobs are removed, and a restarted server has forgotten them."""
    return {
        site.name: SiteView(site.name, "Dropped", site.node, Problem(site.reason or "", site.message or ""))
        for site in status.sites
        if site.state == "Dropped"
    }
