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
_SERVERS_OF_EVENTS = summed("SELECT DISTINCT server FROM {events}")


class Bar(NamedTuple):
    place: int
    calls: int = 0
    errors: int = 0
    callers_errors: int = 0


def calls_over_time(recordings: Recordings, calls: str | None = None) -> tuple[int, list[Bar]]:
    """The seconds in a step, and every step. A bar's place is its start. `calls` is a table, in SQL."""
    extent = f"min(time), max(time) FROM {calls}" if calls else "min(first), max(last) FROM {tallies}"
    ((first, last),) = recordings.tuples(f"SELECT {extent}")
    if first is None:
        return _STEPS[0], []
    since, until = recordings.selection.span
    if math.isfinite(since):  # A time that was asked for is shown whole, so that a silence at either end can be seen.
        first, last = since, max(last, min(until, time.time()) - 0.001)
    shortest = (last - first) / _MOST_BARS
    step = next((step for step in _STEPS if step >= shortest), math.ceil(shortest / _STEPS[-1]) * _STEPS[-1])
    zone = time.localtime().tm_gmtoff

    def start_of(moment: str, seconds: int, shift: int) -> str:
        return f"floor(({moment} + {shift}) / {seconds})::BIGINT * {seconds} - {shift}"

    if calls or step < _HOUR:
        bars = _bars(recordings, "place", f"({_counts(start_of('time', step, zone), calls or '{calls}')})")
    else:
        bars = _bars(
            recordings, start_of("place", step, zone), _kept(recordings, start_of("time", _HOUR, zone % _HOUR))
        )
    start = math.floor((first + zone) / step) * step - zone
    return step, [bars.get(place, Bar(place)) for place in range(start, math.floor(last) + 1, step)]


def latencies(recordings: Recordings) -> list[Bar]:
    """A bar's place is that of the first bound that its calls are within."""
    cases = " ".join(f"WHEN duration_ms <= {bound} THEN {place}" for place, bound in enumerate(LATENCY_BOUNDS_MS))
    place = f"CASE {cases} WHEN duration_ms IS NOT NULL THEN {len(LATENCY_BOUNDS_MS)} END"
    bars = _bars(recordings, "place", _kept(recordings, place))
    return [bars.get(place, Bar(place)) for place in range(min(bars), max(bars) + 1)] if bars else []


def _counts(place: str, calls: str, also_by: str = "") -> str:
    return f"""
        SELECT {also_by} {place} AS place, count(*) AS calls, count(*) FILTER (is_error) AS errors,
            count(*) FILTER (is_error AND blame = 'caller') AS callers_errors
        FROM {calls} GROUP BY ALL
    """


def _kept(recordings: Recordings, place: str) -> str:
    is_filtered = recordings.selection.server or recordings.selection.tool
    return summed(_counts(place, "{calls}", f"{TOOL}," if is_filtered else ""))


def _bars(recordings: Recordings, place: str, counts: str) -> dict[int, Bar]:
    rows = recordings.tuples(f"SELECT {place}, sum(calls), sum(errors), sum(callers_errors) FROM {counts} GROUP BY 1")
    return {row[0]: Bar(*row) for row in rows if row[0] is not None}


def callers_mistakes(recordings: Recordings) -> dict[tuple[str, str | None], int]:
    """By server and tool."""
    query = "SELECT server, tool_name, count(*) FROM {failures} WHERE method IS NULL AND blame = 'caller' GROUP BY ALL"
    return {(server, tool): count for server, tool, count in recordings.tuples(query)}


def names(recordings: Recordings) -> list[tuple[str, str | None]]:
    """Each server and tool of the selected time, the busiest first, whichever server and tool are selected."""
    return recordings.narrowed(recordings.selection._replace(server=None, tool=None)).tuples(f"""
        SELECT server, tool_name FROM (
            SELECT server, tool_name, calls FROM {{tallies}} UNION ALL SELECT server, tool_name, 1 FROM {{unpaired}}
            UNION ALL SELECT server, NULL, 0 FROM {_SERVERS_OF_EVENTS}
        ) GROUP BY ALL ORDER BY sum(calls) DESC, server, tool_name
    """)
