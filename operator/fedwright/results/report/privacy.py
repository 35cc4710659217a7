"""The report's section on what protected the patients."""

from fedwright.results.report.view import View


def section(view: View) -> object | None:
    """What `privacy.html` shows, or None if the experiment has no such section."""
    return None
