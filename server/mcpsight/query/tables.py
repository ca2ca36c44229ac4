"""Turns the names in braces, by which a query asks for its tables, into SQL over the index.

These hold only what is selected:

    {calls}     ended tool calls                 {failures}  failed calls and requests
    {begun}     tool calls, the unended too      {requests}  reads, and other requests that failed
    {events}    all other events                 {unpaired}  starts of calls with no end beside them
    {tallies}   {calls}, summed up by tool in several rows each

These hold every row of the days that the selection touches: {every_call}, {every_unusual}, {every_event}.
{found} has the rows of {every_call} that fit the argument `where`, and is quick if they are few.
A start whose end is in another part of the index is a row of its own, which the model's `settled` joins to it.
"""

import hashlib
import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mcpsight.model.calls import UNENDED
from mcpsight.query import sql
from mcpsight.query.index.tables import Table
from mcpsight.query.selection import Selection
from mcpsight.query.store import Store, StoredPart, merged, touching

TOOL = "server, tool_name, tool_label"
CALLER = '"user", tenant, client, tags'
BYTES_PER_TOKEN = 4
"""For a definition, and for a reply that is too small or too old to have the recorder's own estimate."""

_ENDED_CALL = f"method IS NULL AND outcome <> '{UNENDED}'"
_CALL_TABLES: tuple[Table, ...] = ("usual", "unusual")
_OR_A_GAP = " OR event = 'gap'"
_MOST_STRETCHES = 100
_NEARBY_SECONDS = 3600
# A smaller part is summed up as quickly as a file is opened.
_WORTH_KEEPING_BYTES = 2 * 1024 * 1024
_NAME = re.compile(r"\{(\w+)\}|«(\S+) (\S+) (.*?)»", re.DOTALL)


def summed(query: str, during: tuple[float, float] = (-math.inf, math.inf)) -> str:
    """A table with the rows that `query` gives for each piece of the selection, which the caller adds up.

    The rows for a whole part of the index are cached beside it, so only new calls are read again. A part never changes,
    so the cache cannot go stale. It also serves a selection of one server or tool if `query` selects the columns TOOL,
    and one of callers if it selects CALLER. Otherwise `query` runs on the calls themselves.
    Parts that lie outside `during` are passed over.

    Besides the selected tables, `query` may look at what surrounds its piece: {nearby_calls} and {nearby_unusual} reach
    at least an hour to both sides, and {earlier_events} from the first day selected until then.
    """
    return f"«{during[0]} {during[1]} {query}»"


def _greatest(column: str) -> str:
    """An aggregate that gives the ids of one call, and among equals always the earliest."""
    call = f"struct_pack({column}, earliness := -time, chain_id, span_id)"
    return f"max({call}) FILTER ({column} IS NOT NULL)"


_TALLIES = summed(f"""
    SELECT {TOOL}, count(*) AS calls, count(*) FILTER (is_error) AS errors, count(*) FILTER (empty) AS empty,
        count(*) FILTER (is_error AND blame = 'caller') AS caller_errors, count(slow_at) AS sampled,
        count(*) FILTER (blocked_ms > 0) AS blocked, max(blocked_ms) AS max_blocked_ms,
        count(duration_ms) AS timed, sum(duration_ms) AS total_ms, list(duration_ms) AS durations,
        max(duration_ms) AS max_ms, {_greatest("duration_ms")} AS slowest,
        sum(content_length)::DOUBLE AS reply_bytes, max(content_length) AS max_reply_bytes,
        sum(coalesce(tokens, content_length / {BYTES_PER_TOKEN})) AS reply_tokens,
        {_greatest("content_length")} AS largest, min(started) AS first, max(time) AS last
    FROM {{calls}} GROUP BY {TOOL}
""")


class Tables:
    def __init__(self, store: Store, selection: Selection, every: list[StoredPart], parts: list[StoredPart]) -> None:
        """`every` are the parts of the days that the selection touches, and `parts` those to select from."""
        self._store = store
        self._selection = selection
        self._every = every
        self._parts = parts

    def expand(self, query: str, where: str = "true") -> str:
        table, selected = self._store.table, self._selected
        tables: dict[str, Callable[[], str]] = {
            "calls": lambda: _union([selected("usual"), selected("unusual", _ENDED_CALL)]),
            "tallies": lambda: self.expand(_TALLIES),
            "begun": lambda: _union([selected("usual"), selected("unusual", "method IS NULL")]),
            "failures": lambda: selected("unusual", "is_error"),
            "requests": lambda: selected("unusual", "method IS NOT NULL"),
            "unpaired": lambda: selected("unusual", f"outcome = '{UNENDED}'"),
            "events": lambda: selected("events"),
            "found": lambda: self._found(where),
            "every_call": lambda: table(self._every, *_CALL_TABLES),
            "every_unusual": lambda: table(self._every, "unusual"),
            "every_event": lambda: table(self._every, "events"),
            "nearby_calls": lambda: self._nearby(*_CALL_TABLES),
            "nearby_unusual": lambda: self._nearby("unusual"),
            "earlier_events": lambda: table(self._earlier_parts(), "events"),
        }

        def named(name: re.Match[str]) -> str:
            return tables[name[1]]() if name[1] else self._summed(name[4], float(name[2]), float(name[3]))

        return _NAME.sub(named, query)

    def _selected(self, table: Table, condition: str = "true") -> str:
        since, until = self._selection.since, self._selection.until
        tests = [condition, self._is_of_the_tool(table), self._is_of_the_callers(table)]
        tests += [f"time >= {sql.number(since.timestamp())}"] if since else []
        tests += [f"time < {sql.number(until.timestamp())}"] if until else []
        return f"(FROM {self._store.table(self._parts, table)} WHERE {' AND '.join(tests)})"

    def _is_of_the_tool(self, table: Table = "usual") -> str:
        server, tool = self._selection.server, self._selection.tool
        tests = [f"server = {sql.text(server)}" if server else "true"]
        if tool:
            # A gap may have swallowed any tool's calls.
            also = {"events": "event = 'gap'", "unusual": f"method = {sql.text(tool)}"}.get(table, "false")
            tests.append(f"({sql.text(tool)} IN (tool_name, tool_label) OR {also})")
        return " AND ".join(tests)

    def _is_of_the_callers(self, table: Table) -> str:
        selection = self._selection
        if not selection.names_callers:
            return "true"
        values = [("tenant", selection.tenant), ("client", selection.client)]
        values += [(sql.tag(name), value) for name, value in selection.tag]
        tests = [f"{column} = {sql.text(value)}" for column, value in values if value]
        if user := selection.user:
            tests.append(f'"user" IN ({", ".join(map(sql.text, [user, *sorted(self._store.user_hashes(user))]))})')
        return f"({' AND '.join(tests)}{_OR_A_GAP if table == 'events' else ''})"

    def _found(self, condition: str) -> str:
        """Finds where those calls lie first, since reading every column of every row would take far longer."""
        where = f"SELECT filename, min(time), max(time) FROM {{every_call}} WHERE {condition} GROUP BY filename"
        places = self._store.connection.execute(self.expand(where)).fetchall()
        during = {Path(file): sql.between(first, last) for file, first, last in places}
        scans = [
            f"(FROM {self._store.table([each], table)} WHERE {during[each.file(table)]})"
            for each in self._every
            for table in _CALL_TABLES
            if each.file(table) in during
        ]
        if not 0 < len(scans) <= _MOST_STRETCHES:
            scans = [self._store.table(self._every if scans else [], *_CALL_TABLES)]
        return f"(FROM {_union(scans)} WHERE {self.expand(condition)})"

    def _nearby(self, *tables: Table) -> str:
        return f"(FROM {self._store.table(self._nearby_parts(), *tables)} WHERE {sql.around(self._nearby_times())})"

    def _nearby_times(self) -> list[tuple[float, float]]:
        """A part that overlaps these counts whole, since it may hold any of their calls again."""
        overlapping = touching(self._every, merged((each.part.first, each.part.last) for each in self._parts))
        return merged((each.part.first - _NEARBY_SECONDS, each.part.last + _NEARBY_SECONDS) for each in overlapping)

    def _nearby_parts(self) -> list[StoredPart]:
        return touching(self._every, self._nearby_times())

    def _earlier_parts(self) -> list[StoredPart]:
        return touching(self._every, [(-math.inf, each.part.last + _NEARBY_SECONDS) for each in self._parts[-1:]])

    def _summed(self, query: str, first: float, last: float) -> str:
        since, until = self._selection.span
        names_tools = self._selection.server or self._selection.tool
        can_serve = (TOOL in query or not names_tools) and (CALLER in query or not self._selection.names_callers)
        # The digest covers the tables' own SQL, so that no result is reused after an upgrade has changed them.
        kind = _digest(self._of([], Selection()).expand(query))
        kept, rest = [], []
        for each in touching(self._parts, [(first, last)]):
            part = each.part
            is_whole = since <= part.first and part.last < until and part.end - part.start >= _WORTH_KEEPING_BYTES
            if can_serve and is_whole and (file := self._of([each], Selection())._kept(kind, query)):
                kept.append(file)
            else:
                rest.append(each)
        is_selected = f"{self._is_of_the_tool()} AND {self._is_of_the_callers('usual')}"
        selects = [f"(FROM {sql.parquet(kept, named=False)} WHERE {is_selected})"] if kept else []
        if rest or not kept:
            selects.append(f"({self._of(rest, self._selection).expand(query)})")
        return _union(selects)

    def _kept(self, kind: str, query: str) -> Path | None:
        """For one part. The file is named after all the parts that it was made from."""
        (own,) = self._parts
        sources = [own, *(self._nearby_parts() if "{nearby_" in query else [])]
        sources += self._earlier_parts() if "{earlier_" in query else []
        if any(map(self._store.has_repeats, sources)):
            return None
        made_from = _digest(" ".join(each.part.name for each in sources))
        return own.owner.summary(own.part, kind, made_from, partial(self._write, query))

    def _write(self, query: str, file: Path) -> None:
        sql.write(self._store.connection, self.expand(query), file)

    def _of(self, parts: list[StoredPart], selection: Selection) -> "Tables":
        return Tables(self._store, selection, self._every, sorted(parts, key=lambda each: each.part.last))


def _union(tables: list[str]) -> str:
    return f"({' UNION ALL BY NAME '.join(tables)})"


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
