"""The recordings, ready for questions. Every view asks through here, so that no two disagree."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import duckdb
import msgspec

from mcpsight.log.files import ReadError
from mcpsight.log.lines import TimedEvent, read_lines
from mcpsight.model.calls import UNENDED, Call
from mcpsight.query import sql
from mcpsight.query.index.tables import CALL_COLUMNS, Table, call_from, tally
from mcpsight.query.index.upkeep import Progress
from mcpsight.query.selection import Selection
from mcpsight.query.store import Store, Stored

Row = TypeVar("Row")

_ENDED_CALL = f"method IS NULL AND outcome <> '{UNENDED}'"
_CALL_TABLES: tuple[Table, ...] = ("usual", "unusual")
_MOST_STRETCHES = 100
_ROWS_AT_ONCE = 10_000


class Recordings:
    """For one thread at a time. Whatever reads may raise ReadError.

    A query names its tables in braces. These hold only what is selected:

        {calls}     ended tool calls                 {failures}  failed calls and requests
        {begun}     tool calls, the unended too      {requests}  reads, and other requests that failed
        {events}    all other events                 {unpaired}  starts of calls with no end beside them
        {tallies}   {calls}, summed up by tool in several rows each

    These hold all of the days that the selection touches: {every_call}, {every_unusual}, {every_event}.
    {found} has the rows of {every_call} that fit the argument `where`, and is quick if they are few.
    A start whose end is in another part of the index is a row of its own, which the model's `settled` joins to it.
    """

    def __init__(
        self, paths: Sequence[Path], selection: Selection, home: Path | None = None, progress: Progress | None = None
    ) -> None:
        """`paths` are files, folders or homes. With none, it reads `home`, which need not exist yet."""
        self.selection = selection
        with _explained():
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
        self._store.look_again()

    def narrowed(self, selection: Selection) -> Self:
        """The same recordings under any other selection. It needs no closing of its own."""
        other = copy.copy(self)
        other.selection = selection
        return other

    @property
    def files(self) -> list[Path]:
        return self._store.files

    def stretches(self) -> list[tuple[float, float]]:
        """The first and last time of each part of the index that the selection touches."""
        return self._patiently(lambda: [(each.part.first, each.part.last) for each in self._selected_parts()])

    def skipped_lines(self) -> int:
        return self._patiently(lambda: sum(each.part.skipped_lines for each in self._parts()))

    def tuples(self, query: str, where: str = "true") -> list[tuple[Any, ...]]:
        return self._patiently(lambda: self._run(query, where).fetchall())

    def rows(self, kind: type[Row], query: str) -> list[Row]:
        """Each row as a Struct whose fields are named as the columns."""

        def fetch() -> list[Row]:
            result = self._run(query)
            names = [column[0] for column in result.description or ()]
            return [msgspec.convert(dict(zip(names, row, strict=True)), kind) for row in result.fetchall()]

        return self._patiently(fetch)

    def events(self, query: str) -> list[TimedEvent]:
        """`query` is from FROM on. They are in order of time."""
        return read_lines([line.encode() for (line,) in self.tuples(f"SELECT line {query} ORDER BY time")])

    def each_call(self, query: str) -> Iterator[Call]:
        """`query` is from FROM on. They are in order of time, and not all in memory at once."""
        whole = f"SELECT {', '.join(CALL_COLUMNS)} {query} ORDER BY time, step"
        with self._store.connection.cursor() as cursor:
            self._patiently(lambda: cursor.execute(self._with_tables(whole)))
            with _explained():
                while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                    yield from map(call_from, rows)

    def calls_where(self, condition: str, most: int | None = None) -> list[Call]:
        """Whatever is selected, and in no order."""
        query = f"SELECT {', '.join(CALL_COLUMNS)} FROM {{found}}" + ("" if most is None else f" LIMIT {most}")
        return [call_from(row) for row in self.tuples(query, condition)]

    def _run(self, query: str, where: str = "true") -> duckdb.DuckDBPyConnection:
        return self._store.connection.execute(self._with_tables(query, where))

    def _found(self, condition: str) -> str:
        """Finds where those calls lie first, since reading every column of every row would take far longer."""
        where = f"SELECT filename, min(time), max(time) FROM {{every_call}} WHERE {condition} GROUP BY filename"
        during = {Path(file): sql.between(first, last) for file, first, last in self._run(where).fetchall()}
        scans = [
            f"(FROM {self._store.table([each], table)} WHERE {during[each.file(table)]})"
            for each in self._parts()
            for table in _CALL_TABLES
            if each.file(table) in during
        ]
        if not 0 < len(scans) <= _MOST_STRETCHES:
            scans = [self._store.table(self._parts() if scans else [], *_CALL_TABLES)]
        return f"(FROM ({' UNION ALL BY NAME '.join(scans)}) WHERE {self._with_tables(condition)})"

    def _patiently(self, read: Callable[[], Row]) -> Row:
        """A part of the index may have been replaced or deleted just now; failing that, it is damaged."""
        with _explained():
            for distrust in (False, True):
                try:
                    return read()
                except (duckdb.OutOfMemoryException, duckdb.BinderException, duckdb.ParserException):
                    raise
                except (duckdb.Error, UnicodeDecodeError):
                    self._store.look_again(distrust)
            return read()

    def _parts(self) -> list[Stored]:
        return self._store.parts(self.selection.since, self.selection.until)

    def _selected_parts(self) -> list[Stored]:
        since, until = self.selection.span
        return [
            each for each in self._parts() if each.part.sizes and each.part.last >= since and each.part.first < until
        ]

    def _with_tables(self, query: str, where: str = "true") -> str:
        table, every, parts = self._store.table, self._parts(), self._selected_parts()

        def selected(name: Table, condition: str = "true") -> str:
            return f"(FROM {table(parts, name)} WHERE {self._is_selected(name)} AND {condition})"

        tables: dict[str, Callable[[], str]] = {
            "calls": lambda: f"({selected('usual')} UNION ALL BY NAME {selected('unusual', _ENDED_CALL)})",
            "tallies": lambda: self._tallies(parts, selected("unusual", _ENDED_CALL)),
            "begun": lambda: f"({selected('usual')} UNION ALL BY NAME {selected('unusual', 'method IS NULL')})",
            "failures": lambda: selected("unusual", "is_error"),
            "requests": lambda: selected("unusual", "method IS NOT NULL"),
            "unpaired": lambda: selected("unusual", f"outcome = '{UNENDED}'"),
            "events": lambda: selected("events"),
            "found": lambda: self._found(where),
            "every_call": lambda: table(every, *_CALL_TABLES),
            "every_unusual": lambda: table(every, "unusual"),
            "every_event": lambda: table(every, "events"),
        }
        return re.sub(r"\{(\w+)\}", lambda name: tables[name[1]](), query)

    def _tallies(self, parts: list[Stored], unusual: str) -> str:
        """Ready-made for the parts that are selected whole, and made now for the rest."""
        since, until = self.selection.span
        store = self._store
        whole: list[Stored] = []
        cut: list[Stored] = []
        for each in parts:
            is_whole = since <= each.part.first and each.part.last < until and store.has_true_tallies(each)
            (whole if is_whole else cut).append(each)
        usual = f"(FROM {store.table(cut, 'usual')} WHERE {self._is_selected('usual')})"
        ready = [f"FROM {store.table(whole, 'tallies')} WHERE {self._is_selected('tallies')}"] if whole else []
        return f"({' UNION ALL BY NAME '.join(f'({rows})' for rows in [tally(usual), tally(unusual), *ready])})"

    def _is_selected(self, table: Table) -> str:
        since, until, server, tool = self.selection
        tests = ["true"]
        if table != "tallies":
            tests += [f"time >= {sql.number(since.timestamp())}"] if since else []
            tests += [f"time < {sql.number(until.timestamp())}"] if until else []
        tests += [f"server = {sql.text(server)}"] if server else []
        if tool:
            # A gap may have swallowed any tool's calls.
            also = {"events": "event = 'gap'", "unusual": f"method = {sql.text(tool)}"}.get(table, "false")
            tests.append(f"({sql.text(tool)} IN (tool_name, tool_label) OR {also})")
        return " AND ".join(tests)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (MemoryError, duckdb.OutOfMemoryException):
        raise ReadError("there is too little memory to read the recordings. Read fewer days, with --since.") from None
    except OSError as error:
        advice = "Free some disk, or name another folder for temporary files in TMPDIR."
        raise ReadError(f"cannot index the recordings: {error.strerror or error}. {advice}") from None
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        raise ReadError(f"cannot read the recordings: {cause}. Check the disk and the memory that are free.") from None
