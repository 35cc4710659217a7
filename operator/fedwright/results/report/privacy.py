"""The report's section on what protected the patients."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

from fedwright.api.resources.privacy import Differential, Spent
from fedwright.results.report.tables import Table
from fedwright.results.report.view import View


@dataclass(frozen=True)
class Section:
    masked: bool
    differential: Differential | None
    spent: Table
    from_earlier_model: bool
    landmarks: bool


def section(view: View) -> Section | None:
    """What `privacy.html` shows, or None if the experiment has no such section."""
    result = view.result
    privacy = result.spec.privacy
    if not (privacy.secure_aggregation or privacy.differential):
        return None
    spent = Table(
        "Privacy spent",
        ["Site", "ε per image", "ε per patient", "δ", "Noise multiplier", "Steps"],
        [[site.name, *_cells(result.privacy.get(site.name))] for site in result.spec.sites],
        "Bounds are rounded up, and are as of each site’s last answer. A site that was lost after that "
        "is still within the experiment’s ε. result.json also has the sample rates, for any accountant to check.",
    )
    landmarks = any(run.head == "landmarks" for run in result.runs)
    return Section(privacy.secure_aggregation, privacy.differential, spent, bool(result.spec.start_from), landmarks)


def _cells(spent: Spent | None) -> list[str]:
    if spent is None:
        return ["no update arrived", *["–"] * 4]
    noise = min((part.noise_multiplier for part in spent.history), default=None)
    return [
        _bound(spent.epsilon),
        "no bound" if spent.patient_epsilon is None else _bound(spent.patient_epsilon),
        f"{spent.delta:g}",
        "–" if noise is None else f"{noise:.2f}",
        f"{sum(part.steps for part in spent.history):,}",
    ]


def _bound(epsilon: float) -> str:
    return f"{Context(3, ROUND_CEILING).create_decimal(repr(epsilon)):,f}"
