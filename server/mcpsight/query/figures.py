"""Counts, latencies and sizes: in all, and for each tool. Percentiles interpolate, as Loki's do."""

import msgspec

from mcpsight.events import GapEvent
from mcpsight.model.documents import timestamp
from mcpsight.query import events, sql
from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import CALLER, TOOL, summed

_OUTLIER = 10
_SLOW_PLACES = summed(
    f"SELECT {TOOL}, slow_at, slow_in, count(*) AS calls FROM {{calls}} WHERE slow_at IS NOT NULL GROUP BY ALL"
)
# A start with no end may only be a second copy of a line. Then a finished call has the same `started`.
_LONE_STARTS = summed(f"""
    SELECT {TOOL}, {CALLER}, time, span_id, request_id FROM {{unpaired}} AS start
    ANTI JOIN {{nearby_calls}} AS later ON later.started = start.started AND {sql.ENDS_IT}
""")
# An end that was indexed apart from its start is in `unusual`.
UNENDED_STARTS = f"(FROM {_LONE_STARTS} AS start ANTI JOIN {{every_unusual}} AS later ON {sql.ENDS_IT})"
"""A table of the selected starts of calls that have no end. A start may be in it twice."""


class Totals(msgspec.Struct):
    calls: int
    errors: int
    server_errors: int
    caller_errors: int
    """The two add up to `errors`."""
    unended: int
    skipped_lines: int
    dropped_events: int
    first: str | None
    last: str | None
    events: int
    """How many calls and other events are selected."""


class SlowPlace(msgspec.Struct):
    """The line of a server's code at which most of a tool's slow calls spent their time."""

    slow_at: str
    slow_in: str | None
    calls: int
    share: float
    """Of the tool's slow calls whose place is known."""


class ToolFigures(msgspec.Struct):
    server: str
    tool_name: str | None
    calls: int
    errors: int
    server_errors: int
    caller_errors: int
    empty: int
    mean_ms: float | None
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    max_ms: float | None
    slowest_chain_id: str | None
    reply_bytes: int
    estimated_reply_tokens: int
    max_reply_bytes: int | None
    largest_chain_id: str | None
    slowest_span_id: str | None
    largest_span_id: str | None
    has_outlier: bool
    sampled: int
    """Slow calls whose place is known."""
    blocked: int
    """Calls that waited while another held the event loop."""
    max_blocked_ms: float | None
    slow_place: SlowPlace | None = None


def totals(recordings: Recordings) -> Totals:
    ((calls, errors, mistakes, others, first, last),) = recordings.tuples("""
        SELECT sum(calls), sum(errors), sum(caller_errors), sum(others), min(first), max(last) FROM (
            SELECT calls, errors, caller_errors, 0 AS others, first, last FROM {tallies}
            UNION ALL SELECT 0, 0, 0, count(*), min(time), max(time) FROM {events}
            UNION ALL SELECT 0, 0, 0, 0, min(time), max(time) FROM {unpaired}
        )
    """)
    dropped = sum(gap.dropped for _, gap in events.of_kind(recordings, GapEvent) if isinstance(gap, GapEvent))
    since = None if first is None else timestamp(max(first, recordings.selection.span[0]))
    until = None if last is None else timestamp(last)
    running = unended(recordings)
    skipped, selected = recordings.skipped_lines(), calls + running + others
    return Totals(calls, errors, errors - mistakes, mistakes, running, skipped, dropped, since, until, selected)


def unended(recordings: Recordings) -> int:
    """The calls that began in the selection and have no end, even outside it."""
    calls = f"SELECT DISTINCT server, tool_name, {sql.call_id('start')} FROM {UNENDED_STARTS} AS start"
    ((count,),) = recordings.tuples(f"SELECT count(*) FROM ({calls})")
    return int(count)


def by_tool(recordings: Recordings) -> list[ToolFigures]:
    """Those with the most failures first."""
    tools = recordings.rows(
        ToolFigures,
        f"""
        WITH sums AS (
            SELECT server, tool_name, sum(calls) AS calls, sum(errors) AS errors, sum(empty) AS empty,
                sum(errors - caller_errors) AS server_errors, sum(caller_errors) AS caller_errors,
                sum(sampled) AS sampled, sum(blocked) AS blocked, max(max_blocked_ms) AS max_blocked_ms,
                round(sum(total_ms) / sum(timed), 3) AS mean_ms,
                max(max_ms) AS max_ms, max(slowest) AS slowest, max(largest) AS largest,
                coalesce(sum(reply_bytes), 0)::HUGEINT AS reply_bytes, max(max_reply_bytes) AS max_reply_bytes,
                ceil(coalesce(sum(reply_tokens), 0))::HUGEINT AS estimated_reply_tokens,
                {sql.quantiles("durations", [0.50, 0.95, 0.99])} AS p
            FROM {{tallies}} AS tally GROUP BY server, tool_name
        )
        SELECT * EXCLUDE (p, slowest, largest), slowest.chain_id AS slowest_chain_id,
            slowest.span_id AS slowest_span_id,
            largest.chain_id AS largest_chain_id, largest.span_id AS largest_span_id,
            round(p[1], 3) AS p50_ms, round(p[2], 3) AS p95_ms, round(p[3], 3) AS p99_ms,
            coalesce(max_ms > 0 AND max_ms >= {_OUTLIER} * p50_ms, false) AS has_outlier
        FROM sums
        ORDER BY errors DESC, calls DESC, server, tool_name
        """,
    )
    places = slow_places(recordings) if any(tool.sampled for tool in tools) else {}
    for tool in tools:
        tool.slow_place = places.get((tool.server, tool.tool_name))
    return tools


def slow_places(recordings: Recordings) -> dict[tuple[str, str | None], SlowPlace]:
    """The leading place, by server and tool."""
    rows = recordings.tuples(f"""
        SELECT *, calls / sum(calls) OVER (PARTITION BY server, tool_name)
        FROM (SELECT server, tool_name, slow_at, slow_in, sum(calls) AS calls FROM {_SLOW_PLACES} GROUP BY ALL)
        QUALIFY row_number() OVER (PARTITION BY server, tool_name ORDER BY calls DESC, slow_at, slow_in) = 1
    """)
    return {(server, tool): SlowPlace(*place) for server, tool, *place in rows}


def definition_sizes(recordings: Recordings) -> dict[tuple[str, str], int]:
    """By server and tool, from the latest list of each server that has something selected."""
    until = recordings.selection.span[1]
    # A session may have listed its tools before the time asked for.
    latest = f"SELECT server, max(time) FROM {{every_event}} WHERE event = 'tools' AND time < {sql.number(until)}"
    lists = events.tool_lists(recordings, recordings.tuples(f"{latest} GROUP BY server"))
    if lists and any(recordings.selection):
        active = set(recordings.tuples("SELECT server FROM {tallies} UNION SELECT server FROM {events}"))
        lists = [event for event in lists if (event.server,) in active]
    return {
        (event.server, tool.name): tool.size
        for event in lists
        for tool in event.tools
        if recordings.selection.tool in (None, tool.name)
    }
