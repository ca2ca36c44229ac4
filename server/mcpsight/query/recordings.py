"""The recordings, ready for questions. Every view asks through here, so that no two disagree."""

import copy
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import duckdb
import msgspec

from mcpsight.log.files import ReadError
from mcpsight.log.lines import TimedEvent, read_lines
from mcpsight.model.calls import Call
from mcpsight.query.index.tables import CALL_COLUMNS, call_from
from mcpsight.query.index.upkeep import Progress
from mcpsight.query.selection import Selection, period_around
from mcpsight.query.store import Store, StoredPart
from mcpsight.query.tables import Tables
from mcpsight.wording import size

Row = TypeVar("Row")

_ROWS_AT_ONCE = 10_000


class Recordings:
    """For one thread at a time. Every read may raise ReadError. A query names its tables as in tables.py."""

    def __init__(
        self, paths: Sequence[Path], selection: Selection, home: Path | None = None, progress: Progress | None = None
    ) -> None:
        """`paths` are files, folders or homes. With none, it reads `home`, which need not exist yet."""
        self.selection = selection
        with _as_read_errors():
            self._store = Store(paths, home, progress)
        try:
            self.refresh()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    def refresh(self) -> None:
        """Later answers take in what was recorded meanwhile."""
        self._store.refresh()

    def narrowed(self, selection: Selection) -> Self:
        """The same recordings under any other selection. It needs no closing of its own."""
        other = copy.copy(self)
        other.selection = selection
        return other

    def during(self, first: float, last: float) -> Self:
        """The part of the selection from about `first` to `last`."""
        selection, period = self.selection, period_around(first, last)
        since = max(filter(None, [selection.since, period.since]), default=None)
        until = min(filter(None, [selection.until, period.until]), default=None)
        return self.narrowed(selection._replace(since=since, until=until))

    def lately(self) -> Self:
        """The selection's newest two parts of the index, which nearly always have enough rows for a page."""
        starts = sorted(first for first, _ in self.stretches())
        return self.during(starts[-2], math.inf) if starts[2:] else self

    @property
    def files(self) -> list[Path]:
        return self._store.files

    def stretches(self) -> list[tuple[float, float]]:
        """The first and last time of each part of the index that the selection touches."""
        return self._with_retries(lambda: [(each.part.first, each.part.last) for each in self._selected_parts()])

    def skipped_lines(self) -> int:
        return self._with_retries(lambda: sum(each.part.skipped_lines for each in self._parts()))

    def tuples(self, query: str, where: str = "true") -> list[tuple[Any, ...]]:
        return self._with_retries(lambda: self._run(query, where).fetchall())

    def rows(self, kind: type[Row], query: str) -> list[Row]:
        """Each row as a Struct whose fields are named as the columns."""

        def fetch() -> list[Row]:
            result = self._run(query)
            names = [column[0] for column in result.description or ()]
            return [msgspec.convert(dict(zip(names, row, strict=True)), kind) for row in result.fetchall()]

        return self._with_retries(fetch)

    def events(self, query: str) -> list[TimedEvent]:
        """`query` starts at its FROM. The events are in order of time."""
        return read_lines([line.encode() for (line,) in self.tuples(f"SELECT line {query} ORDER BY time")])

    def each_call(self, query: str, newest_first: bool = False) -> Iterator[Call]:
        """`query` starts at its FROM. The calls are streamed in order of time."""
        order = "time DESC, step DESC" if newest_first else "time, step"
        whole = f"SELECT {', '.join(CALL_COLUMNS)} {query} ORDER BY {order}"
        with self._store.connection.cursor() as cursor:
            self._with_retries(lambda: cursor.execute(self._with_tables(whole)))
            with _as_read_errors():
                while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                    yield from map(call_from, rows)

    def calls_where(self, condition: str, most: int | None = None) -> list[Call]:
        """Calls that fit the condition, also outside the selection, in no order."""
        query = f"SELECT {', '.join(CALL_COLUMNS)} FROM {{found}}" + ("" if most is None else f" LIMIT {most}")
        return [call_from(row) for row in self.tuples(query, condition)]

    def _run(self, query: str, where: str = "true") -> duckdb.DuckDBPyConnection:
        return self._store.connection.execute(self._with_tables(query, where))

    def _with_retries(self, read: Callable[[], Row]) -> Row:
        """The first retry is for a part that another reader has just replaced. The second rebuilds damaged parts."""
        with _as_read_errors():
            for rebuild in (False, True):
                try:
                    return read()
                except (duckdb.OutOfMemoryException, duckdb.BinderException, duckdb.ParserException):
                    raise
                except (duckdb.Error, UnicodeDecodeError):
                    self._store.refresh(rebuild)
            return read()

    def _parts(self) -> list[StoredPart]:
        return self._store.parts(self.selection.since, self.selection.until)

    def _selected_parts(self) -> list[StoredPart]:
        since, until = self.selection.span
        return [
            each for each in self._parts() if each.part.sizes and each.part.last >= since and each.part.first < until
        ]

    def _with_tables(self, query: str, where: str = "true") -> str:
        return Tables(self._store, self.selection, self._parts(), self._selected_parts()).expand(query, where)


def _out_of_memory() -> ReadError:
    advice = "Read fewer days, with --since."
    if sys.platform != "win32":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            advice = f"`ulimit -v` allows {size(limit)}, and DuckDB reserves far more than it uses. Raise that limit."
    return ReadError(f"there is too little memory to read the recordings. {advice}")


@contextmanager
def _as_read_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, duckdb.OutOfMemoryException):
        raise _out_of_memory() from None
    except RuntimeError as error:
        # A thread's stack is memory too. The second wording is how C++ reports a thread that DuckDB cannot start.
        if "can't start new thread" in str(error) or "Resource temporarily unavailable" in str(error):
            raise _out_of_memory() from None
        raise
    except OSError as error:
        advice = "Free some disk, or name another folder for temporary files in TMPDIR."
        raise ReadError(f"cannot index the recordings: {error.strerror or error}. {advice}") from None
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        raise ReadError(f"cannot read the recordings: {cause}. Check the disk and the memory that are free.") from None
