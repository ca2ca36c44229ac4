"""The figures behind the dashboard's charts and filters."""

import math
import time
from typing import NamedTuple

from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import TOOL, summed

LATENCY_BOUNDS_MS = (1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000)
_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400, 604_800)
_MOST_BARS = 60
_HOUR = 3600
_BUCKETS_PER_DOUBLING = 16
"""So a percentile over time is at most 4.4% too high."""
_COUNTS = """count(*) AS calls, count(*) FILTER (is_error) AS errors,
    count(*) FILTER (is_error AND blame = 'caller') AS caller_errors"""
_SERVERS_OF_EVENTS = summed("SELECT DISTINCT server FROM {events}")


class Bar(NamedTuple):
    place: int
    calls: int = 0
    errors: int = 0
    caller_errors: int = 0


class TimeSeries(NamedTuple):
    step: int
    """In seconds."""
    bars: list[Bar]
    """One for every step. A bar's place is its start."""


class Latency(NamedTuple):
    p50_ms: float
    p95_ms: float


def calls_over_time(recordings: Recordings, calls: str | None = None, reach: float = -math.inf) -> TimeSeries:
    """`calls` is a table, in SQL. The series goes on until `reach`, even if the calls end sooner."""
    extent = f"min(time), max(time) FROM {calls}" if calls else "min(first), max(last) FROM {tallies}"
    ((first, last),) = recordings.tuples(f"SELECT {extent}")
    if first is None:
        return TimeSeries(_STEPS[0], [])
    since, until = recordings.selection.span
    if math.isfinite(since):  # A time that was asked for is shown whole, so that a silence at either end can be seen.
        first, reach = since, time.time()
    last = max(last, min(until, reach) - 0.001)
    shortest = (last - first) / _MOST_BARS
    step = next((step for step in _STEPS if step >= shortest), math.ceil(shortest / _STEPS[-1]) * _STEPS[-1])
    bars = _bars(recordings, _by_step(recordings, step, _COUNTS, calls))
    start = math.floor((first + _zone()) / step) * step - _zone()
    return TimeSeries(step, [bars.get(place, Bar(place)) for place in range(start, math.floor(last) + 1, step)])


def latency_over_time(recordings: Recordings, step: int) -> dict[int, Latency]:
    """By the start of each step. Calls are counted in narrow buckets, and a bucket stands for its slowest call."""
    bucket = f"floor(log2(greatest(duration_ms, 0.1)) * {_BUCKETS_PER_DOUBLING})::INTEGER"
    columns = f"{bucket} AS bucket, count(duration_ms) AS calls, max(duration_ms) AS took"
    rows = recordings.tuples(f"""
        SELECT place, min(took) FILTER (rank >= 0.5 * total), min(took) FILTER (rank >= 0.95 * total) FROM (
            SELECT place, max(took) AS took, sum(sum(calls)) OVER (PARTITION BY place) AS total,
                sum(sum(calls)) OVER (PARTITION BY place ORDER BY bucket) AS rank
            FROM {_by_step(recordings, step, columns)} WHERE calls > 0 GROUP BY place, bucket
        ) GROUP BY place
    """)
    return {place: Latency(max(p50, 0), max(p95, 0)) for place, p50, p95 in rows}


def latencies(recordings: Recordings) -> list[Bar]:
    """A bar's place is the number of the first bound that its calls are within."""
    cases = " ".join(f"WHEN duration_ms <= {bound} THEN {place}" for place, bound in enumerate(LATENCY_BOUNDS_MS))
    place = f"CASE {cases} WHEN duration_ms IS NOT NULL THEN {len(LATENCY_BOUNDS_MS)} END"
    bars = _bars(recordings, _cached(recordings, f"{place} AS place, {_COUNTS}"))
    return [bars.get(place, Bar(place)) for place in range(min(bars), max(bars) + 1)] if bars else []


def _zone() -> int:
    return time.localtime().tm_gmtoff


def _by_step(recordings: Recordings, step: int, columns: str, calls: str | None = None) -> str:
    """A table of `columns` with the start of their step as `place`, in several rows for each."""

    def start_of(moment: str, seconds: int, shift: int) -> str:
        return f"floor(({moment} + {shift}) / {seconds})::BIGINT * {seconds} - {shift} AS place"

    if calls or step < _HOUR:
        return f"(SELECT {start_of('time', step, _zone())}, {columns} FROM {calls or '{calls}'} GROUP BY ALL)"
    hours = _cached(recordings, f"{start_of('time', _HOUR, _zone() % _HOUR)}, {columns}")
    return f"(SELECT * REPLACE ({start_of('place', step, _zone())}) FROM {hours})"


def _cached(recordings: Recordings, columns: str) -> str:
    """Sums by tool are larger, so they are made only for a selection that needs them."""
    by_tool = f"{TOOL}, " if recordings.selection.server or recordings.selection.tool else ""
    return summed(f"SELECT {by_tool}{columns} FROM {{calls}} GROUP BY ALL")


def _bars(recordings: Recordings, counts: str) -> dict[int, Bar]:
    rows = recordings.tuples(f"SELECT place, sum(calls), sum(errors), sum(caller_errors) FROM {counts} GROUP BY place")
    return {row[0]: Bar(*row) for row in rows if row[0] is not None}


def names(recordings: Recordings) -> list[tuple[str, str | None]]:
    """Each server and tool of the selected time, the busiest first, whatever else is selected."""
    return recordings.narrowed(recordings.selection.of_everybody()._replace(server=None, tool=None)).tuples(f"""
        SELECT server, tool_name FROM (
            SELECT server, tool_name, calls FROM {{tallies}} UNION ALL SELECT server, tool_name, 1 FROM {{unpaired}}
            UNION ALL SELECT server, NULL, 0 FROM {_SERVERS_OF_EVENTS}
        ) GROUP BY ALL ORDER BY sum(calls) DESC, server, tool_name
    """)
