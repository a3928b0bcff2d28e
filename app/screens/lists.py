"""A list on a screen (a table, a grid or cards): how a routine names it, its rows, and the Pager protocol."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Protocol

from app.loop.tool import ToolError
from app.screens.matching.locator import StrictModel


class ListLocator(StrictModel):
    """Identifies a list by its headings, which stay the same when its rows change."""

    columns: tuple[str, ...] = ()  # more than half of these must be among its headings
    section: str | None = None  # its title without numbers, where another list has the same headings
    partial: bool = False  # an export may have fewer rows than the page's total, or stop at a limit


@dataclass(frozen=True)
class ListRow:
    key: Hashable  # of the row's element
    values: Mapping[str, str]  # by heading; a column with links is followed by "<heading> URL"

    @property
    def text(self) -> str:
        return " | ".join(filter(None, self.values.values()))


class PagingError(ToolError):
    """The list has more rows, but they could not be loaded."""


class Pager(Protocol):
    """Moves through a list. Each method raises NotPresentError if the screen does not show the list."""

    total: int | None  # the number of rows that the page states

    async def read_rows(self) -> list[ListRow]:
        """Return every row that is rendered now."""

    async def advance(self) -> list[ListRow] | None:
        """Load more rows and return only those, or None at the end of the list."""

    async def rewind(self) -> bool:
        """Go to the start of the first page. Return True if the list moved."""
