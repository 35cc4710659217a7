"""The report's table of what differential privacy cost."""

from decimal import ROUND_CEILING, Context

from fedwright.api.resources.privacy import Spent
from fedwright.results.report.parts import Table
from fedwright.results.schema import Result


def spent_table(result: Result) -> Table:
    return Table(
        "Privacy spent",
        ["Site", "ε per image", "ε per patient", "δ", "Noise multiplier", "Steps"],
        [[site.name, *_cells(result.privacy.get(site.name))] for site in result.spec.sites],
        "Bounds are rounded up, and are as of each site’s last answer. A site that was lost after that "
        "is still within the experiment’s ε. result.json also has the sample rates, for any accountant to check.",
    )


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
