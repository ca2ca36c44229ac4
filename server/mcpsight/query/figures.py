"""Counts, latencies and sizes: in all, and for each tool. Percentiles interpolate, as Loki's do."""

import msgspec

from mcpsight.events import GapEvent, ToolsEvent
from mcpsight.model.calls import UNENDED
from mcpsight.model.documents import timestamp
from mcpsight.query import events, sql
from mcpsight.query.recordings import Recordings

_OUTLIER = 10
_ID = "coalesce(nullif({0}.span_id, ''), {0}.request_id)"
_ENDS_IT = f"""
    later.method IS NULL AND later.outcome <> '{UNENDED}' AND later.server = start.server
    AND later.tool_name IS NOT DISTINCT FROM start.tool_name
    AND {_ID.format("later")} IS NOT DISTINCT FROM {_ID.format("start")}
    AND (start.span_id <> '' OR later.time >= start.time)
"""


class Totals(msgspec.Struct):
    calls: int
    errors: int
    unended: int
    skipped_lines: int
    dropped_events: int
    first: str | None
    last: str | None
    events: int
    """How many calls, requests and other events are selected."""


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
    ((calls, errors, count, first, last),) = recordings.tuples("""
        SELECT count(*) FILTER (is_call), count(*) FILTER (is_call AND is_error), count(*), min(started), max(time)
        FROM (
            SELECT true AS is_call, is_error, started, time FROM {calls}
            UNION ALL SELECT false, false, time, time FROM {unpaired}
            UNION ALL SELECT false, false, time, time FROM {events}
        )
    """)
    gaps = (event.dropped for _, event in events.of_kind(recordings, GapEvent) if isinstance(event, GapEvent))
    since = timestamp(max(first, recordings.selection.span[0])) if count else None
    until = timestamp(last) if count else None
    return Totals(calls, errors, unended(recordings), recordings.skipped_lines(), sum(gaps), since, until, count)


def unended(recordings: Recordings) -> int:
    """The calls that began in the selection and have no end, even outside it."""
    # An end that was indexed apart from its start is in `unusual`. That settles nearly all, at little cost.
    left = f"(FROM {{unpaired}} AS start ANTI JOIN {{every_unusual}} AS later ON {_ENDS_IT})"
    if not recordings.tuples(f"FROM {left} LIMIT 1"):
        return 0
    # A start may also be a repeat of one that was paired.
    ((count,),) = recordings.tuples(f"""
        SELECT count(DISTINCT (server, tool_name, {_ID.format("start")}))
        FROM {left} AS start ANTI JOIN {{every_call}} AS later ON {_ENDS_IT}
    """)
    return int(count)


def by_tool(recordings: Recordings) -> list[ToolFigures]:
    """Those with the most failures first."""
    return recordings.rows(
        ToolFigures,
        f"""
        SELECT * EXCLUDE (p), round(p[1], 3) AS p50_ms, round(p[2], 3) AS p95_ms, round(p[3], 3) AS p99_ms,
            coalesce(max_ms > 0 AND max_ms >= {_OUTLIER} * round(p[1], 3), false) AS has_outlier
        FROM (
            SELECT server, tool_name, count(*) AS calls, count_if(is_error) AS errors, count_if(empty) AS empty,
                round(avg(duration_ms), 3) AS mean_ms, quantile_cont(duration_ms, [0.50, 0.95, 0.99]) AS p,
                max(duration_ms) AS max_ms, arg_max(chain_id, duration_ms) AS slowest_chain_id,
                coalesce(sum(content_length), 0) AS reply_bytes, max(content_length) AS max_reply_bytes,
                arg_max(chain_id, content_length) AS largest_chain_id
            FROM {{calls}} GROUP BY server, tool_name
        ) ORDER BY errors DESC, calls DESC, server, tool_name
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
        active = set(recordings.tuples("SELECT server FROM {begun} UNION SELECT server FROM {events}"))
        lists = [entry for entry in lists if (entry.event.server,) in active]
    return {
        (event.server, tool.name): tool.size
        for _, event in lists
        if isinstance(event, ToolsEvent)
        for tool in event.tools
        if recordings.selection.tool in (None, tool.name)
    }
