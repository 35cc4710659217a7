"""What a run's defaults depend on in timm's models.

It is a table, because the operator and the server import no torch, and because every site must work out the same run
whichever timm it has. `fedwright.models.timm_table` writes it.
"""

import csv
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, cast

Channels = tuple[float, float, float]
Scaling = tuple[Channels, Channels]
"""The mean and the deviation that pixels in [0, 1] are standardised by."""
Family = Literal["batchNorm", "transformer", "other"]
"""Convolutions with BatchNorm; attention without it; and the rest, such as ConvNeXt and the hybrids."""

TABLE = Path(__file__).with_suffix(".csv")


class Traits(NamedTuple):
    family: Family
    patch: int
    scaling: Scaling | None
    """That of its published weights, if it has any."""


def traits(name: str) -> Traits | None:
    """`name` is an architecture, with or without a tag."""
    if (row := _rows().get(name) or _rows().get(name.partition(".")[0])) is None:
        return None
    scaling = (_channels(row["mean"]), _channels(row["std"])) if row["mean"] else None
    return Traits(cast(Family, row["family"]), int(row["patch"]), scaling)


def _channels(text: str) -> Channels:
    red, green, blue = map(float, text.split())
    return red, green, blue


@cache
def _rows() -> dict[str, dict[str, str]]:
    return {row["name"]: row for row in csv.DictReader(TABLE.read_text().splitlines())}
