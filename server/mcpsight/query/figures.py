"""Counts, latencies and sizes: in all, and for each tool. Percentiles interpolate, as Loki's do."""

import msgspec

from mcpsight.events import GapEvent, ToolsEvent
from mcpsight.model.documents import timestamp
from mcpsight.query import events, sql
from mcpsight.query.recordings import Recordings

_OUTLIER = 10


class Totals(msgspec.Struct):
    calls: int
    errors: int
    unended: int
    skipped_lines: int
    dropped_events: int
    first: str | None
    last: str | None
    events: int
    """How many calls and other events are selected."""


class ToolFigures(msgspec.Struct):
    server: str
    tool_name: str | None
    calls: int
    errors: int
    empty: int
    mean_ms: float | None
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    max_ms: float | None
    slowest_chain_id: str | None
    reply_bytes: int
    max_reply_bytes: int | None
    largest_chain_id: str | None
    has_outlier: bool


def totals(recordings: Recordings) -> Totals:
    ((calls, errors, others, first, last),) = recordings.tuples("""
        SELECT sum(calls), sum(errors), sum(others), min(first), max(last) FROM (
            SELECT calls, errors, 0 AS others, first, last FROM {tallies}
            UNION ALL SELECT 0, 0, count(*), min(time), max(time) FROM {events}
            UNION ALL SELECT 0, 0, 0, min(time), max(time) FROM {unpaired}
        )
    """)
    dropped = sum(gap.dropped for _, gap in events.of_kind(recordings, GapEvent) if isinstance(gap, GapEvent))
    since = None if first is None else timestamp(max(first, recordings.selection.span[0]))
    until = None if last is None else timestamp(last)
    running = unended(recordings)
    return Totals(calls, errors, running, recordings.skipped_lines(), dropped, since, until, calls + running + others)


def unended(recordings: Recordings) -> int:
    """The calls that began in the selection and have no end, even outside it."""
    # An end that was indexed apart from its start is in `unusual`. That settles nearly all, at little cost.
    left = f"(FROM {{unpaired}} AS start ANTI JOIN {{every_unusual}} AS later ON {sql.ENDS_IT})"
    if not recordings.tuples(f"FROM {left} LIMIT 1"):
        return 0
    # A start may also be a repeat of one that was paired, and whose call then has the same `started`.
    query = f"""
        SELECT count(DISTINCT (server, tool_name, {sql.call_id("start")}))
        FROM {left} AS start ANTI JOIN {{found}} AS later ON {sql.ENDS_IT}
    """
    ((count,),) = recordings.tuples(query, where=f"started IN (SELECT started FROM {left})")
    return int(count)


def by_tool(recordings: Recordings) -> list[ToolFigures]:
    """Those with the most failures first."""
    return recordings.rows(
        ToolFigures,
        f"""
        WITH sums AS (
            SELECT server, tool_name, sum(calls) AS calls, sum(errors) AS errors, sum(empty) AS empty,
                round(sum(total_ms) / sum(timed), 3) AS mean_ms,
                max(max_ms) AS max_ms, arg_max(slowest_chain_id, tally.max_ms) AS slowest_chain_id,
                coalesce(sum(reply_bytes), 0)::HUGEINT AS reply_bytes, max(max_reply_bytes) AS max_reply_bytes,
                arg_max(largest_chain_id, tally.max_reply_bytes) AS largest_chain_id
            FROM {{tallies}} AS tally GROUP BY server, tool_name
        ), percentiles AS (
            SELECT server, tool_name, quantile_cont(duration_ms, [0.50, 0.95, 0.99]) AS p FROM {{calls}} GROUP BY ALL
        )
        SELECT sums.*, round(p[1], 3) AS p50_ms, round(p[2], 3) AS p95_ms, round(p[3], 3) AS p99_ms,
            coalesce(max_ms > 0 AND max_ms >= {_OUTLIER} * p50_ms, false) AS has_outlier
        FROM sums JOIN percentiles
            ON sums.server = percentiles.server AND sums.tool_name IS NOT DISTINCT FROM percentiles.tool_name
        ORDER BY errors DESC, calls DESC, sums.server, sums.tool_name
        """,
    )


def definition_sizes(recordings: Recordings) -> dict[tuple[str, str], int]:
    """By server and tool, from the latest list of each server that has something selected."""
    until = recordings.selection.span[1]
    # A session may have listed its tools before the time asked for. A list's parts share one time.
    lists = recordings.events(f"""
        FROM {{every_event}} WHERE event = 'tools' AND time < {sql.number(until)}
        QUALIFY time = max(time) OVER (PARTITION BY server)
    """)
    if lists and any(recordings.selection):
        active = set(recordings.tuples("SELECT server FROM {tallies} UNION SELECT server FROM {events}"))
        lists = [entry for entry in lists if (entry.event.server,) in active]
    return {
        (event.server, tool.name): tool.size
        for _, event in lists
        if isinstance(event, ToolsEvent)
        for tool in event.tools
        if recordings.selection.tool in (None, tool.name)
    }
