"""Whether the stored model works, in words. Status and the commands' last lines show it."""

from typing import Literal

from fedwright.api.base import Stored

ModelOutcome = Literal["Works", "Fails", "Unproven", "Unknown"]


class SiteSummary(Stored):
    """The stored model at one site."""

    name: str
    """The site's name."""
    message: str
    """How many of its test patients the model found, missed and falsely flagged, or why that is not known."""


class ModelSummary(Stored):
    """What the test patients show of the stored model."""

    outcome: ModelOutcome
    """`Fails` misses a class or is inverted at a site, `Unproven` is not shown to beat chance, and `Unknown` has no
    counts to go by."""
    message: str
    """The same in plain words, and why."""
    sites: list[SiteSummary] = []
    """Each site's test patients."""

    @property
    def lines(self) -> list[str]:
        return [self.message, *(f"  {site.name}: {site.message}" for site in self.sites)]
