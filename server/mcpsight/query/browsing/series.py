"""The figures behind the dashboard's charts and filters."""

import math
import time
from typing import NamedTuple

from mcpsight.query.recordings import Recordings

LATENCY_BOUNDS_MS = (1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000)
_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400, 604_800)
_MOST_BARS = 60


class Bar(NamedTuple):
    place: int
    calls: int = 0
    errors: int = 0
    callers_errors: int = 0


def calls_over_time(recordings: Recordings, calls: str = "{calls}") -> tuple[int, list[Bar]]:
    """The seconds in a step, and every step. A bar's place is its start."""
    since, until = recordings.selection.span
    ((first, last),) = recordings.tuples(
        "SELECT min(first), max(last) FROM {tallies}"
        if calls == "{calls}"
        else f"SELECT min(time), max(time) FROM {calls}"
    )
    if first is None:
        return _STEPS[0], []
    # A time that was asked for is shown whole, so that a silence at either end can be seen.
    first = since if math.isfinite(since) else first
    last = max(last, min(until, time.time()) - 0.001) if math.isfinite(since) else last
    seconds = last - first
    step = next((step for step in _STEPS if seconds / step <= _MOST_BARS), math.ceil(seconds / _MOST_BARS))
    zone = time.localtime().tm_gmtoff
    bars = _bars(recordings, calls, f"floor((time + {zone}) / {step})::BIGINT * {step} - {zone}")
    start = math.floor((first + zone) / step) * step - zone
    return step, [bars.get(place, Bar(place)) for place in range(start, math.floor(last) + 1, step)]


def latencies(recordings: Recordings) -> list[Bar]:
    """A bar's place is that of the first bound that its calls are within."""
    cases = " ".join(f"WHEN duration_ms <= {bound} THEN {place}" for place, bound in enumerate(LATENCY_BOUNDS_MS))
    bars = _bars(recordings, "{calls}", f"CASE {cases} WHEN duration_ms IS NOT NULL THEN {len(LATENCY_BOUNDS_MS)} END")
    return [bars.get(place, Bar(place)) for place in range(min(bars), max(bars) + 1)] if bars else []


def _bars(recordings: Recordings, calls: str, place: str) -> dict[int, Bar]:
    rows = recordings.tuples(f"""
        SELECT {place} AS place, count(*), count(*) FILTER (is_error), count(*) FILTER (is_error AND blame = 'caller')
        FROM {calls} GROUP BY place
    """)
    return {row[0]: Bar(*row) for row in rows if row[0] is not None}


def callers_mistakes(recordings: Recordings) -> dict[tuple[str, str | None], int]:
    """By server and tool."""
    query = "SELECT server, tool_name, count(*) FROM {failures} WHERE method IS NULL AND blame = 'caller' GROUP BY ALL"
    return {(server, tool): count for server, tool, count in recordings.tuples(query)}


def names(recordings: Recordings) -> list[tuple[str, str | None]]:
    """Each server and tool of the selected time, the busiest first, whichever server and tool are selected."""
    return recordings.narrowed(recordings.selection._replace(server=None, tool=None)).tuples("""
        SELECT server, tool_name FROM (
            SELECT server, tool_name, calls FROM {tallies} UNION ALL SELECT server, tool_name, 1 FROM {unpaired}
            UNION ALL SELECT DISTINCT server, NULL, 0 FROM {events}
        ) GROUP BY ALL ORDER BY sum(calls) DESC, server, tool_name
    """)
