"""The report's section on the promotion gate."""

from fedwright.results.report.sheet import Figure
from fedwright.results.report.view import View


def figures(view: View) -> list[Figure]:
    return []


def section(view: View) -> object | None:
    """What `promotion.html` shows, or None if the experiment has no such section."""
    return None
