"""What `fedwright init` asks of a kind. A kind without this part is not drafted."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedwright.data.tables.columns import Table
    from fedwright.draft.survey import Survey
    from fedwright.draft.writer import Writer


@dataclass(frozen=True)
class TableLabels:
    labels: list[str]
    """One for each row, or none."""
    column: str | None = None
    """For `columns.label`, where the spec has to name it."""
    doubt: str | None = None
    problem: str | None = None
    """Why the table labels nothing. `column` is then only an example."""
    annotations: str | None = None
    """The name of what the table gives beside labels, or instead of them."""
    left_out: list[str] = field(default_factory=list)
    """The labels of rows that are left out, and in `why_left_out` what the user should know of them."""
    why_left_out: str | None = None


class Drafter:
    """Later kinds in the registry are asked first. The default kind takes whatever the others leave."""

    def __init__(self, sites: list[Survey]) -> None:
        self.sites = sites

    @staticmethod
    def table_labels(table: Table) -> TableLabels | None:
        """None for a table that is not of this kind."""
        raise NotImplementedError

    @staticmethod
    def folder_problem(folders: Iterable[str]) -> str | None:
        """Given each image's folder, why these label nothing."""
        raise NotImplementedError

    def applies(self) -> bool:
        raise NotImplementedError

    def write_task(self, page: Writer, preset: str | None) -> None:
        """`preset` is the user's choice, if there is one."""
        raise NotImplementedError

    def write_data(self, page: Writer, where: str, index: int) -> None:
        """This kind's fields of one site's `data`."""
        raise NotImplementedError
