"""One page of a long list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from mcpsight.query import sql
from mcpsight.query.recordings import Recordings

Row = TypeVar("Row")


class Paging(NamedTuple):
    number: int = 1
    size: int = 50
    up_to: float | None = None
    """What was recorded after this time is left out, so that new rows do not shift the pages."""

    @property
    def skipped(self) -> int:
        return (self.number - 1) * self.size

    def from_newest(self, newest: float | None) -> Self:
        """For the links to later pages. `newest` is the time of this page's first row."""
        return self._replace(up_to=newest) if self.up_to is None and self.number == 1 else self

    @property
    def time_condition(self) -> str:
        """In SQL."""
        return "true" if self.up_to is None else f"time <= {sql.number(self.up_to)}"

    @property
    def limit(self) -> str:
        """In SQL. The extra row tells whether another page follows."""
        return f"LIMIT {self.size + 1} OFFSET {self.skipped}"


@dataclass
class Page(Generic[Row]):
    rows: Sequence[Row]
    paging: Paging
    has_more: bool
    total: int | None = None


def page_of(rows: Sequence[Row], paging: Paging) -> Page[Row]:
    """One page of a list that is all in memory."""
    end = paging.skipped + paging.size
    return Page(rows[paging.skipped : end], paging._replace(up_to=None), len(rows) > end, len(rows))


def fetched(rows: Sequence[Row], paging: Paging, total: int | None = None) -> Page[Row]:
    """A page of the rows that a query with `paging.limit` gave."""
    return Page(rows[: paging.size], paging, len(rows) > paging.size, total)


def newest(recordings: Recordings, query: str, paging: Paging) -> list[tuple[Any, ...]]:
    """One page of a query that orders its rows by time, the newest first. The latest recordings are usually enough."""
    lately = recordings.lately()
    rows = lately.tuples(f"{query} {paging.limit}")
    is_enough = len(rows) > paging.size or lately.selection == recordings.selection
    return rows if is_enough else recordings.tuples(f"{query} {paging.limit}")
