"""Calls, failures, latency and reply size for each user, tenant, client or value of a tag."""

import msgspec

from mcpsight.query import sql
from mcpsight.query.recordings import Recordings

CALLER_FIELDS = ("user", "tenant", "client")


class CallerFigures(msgspec.Struct):
    name: str | None
    """None for the calls that have no such value."""
    calls: int
    errors: int
    caller_errors: int
    p95_ms: float | None
    reply_bytes: int


def breakdown(recordings: Recordings, by: str) -> list[CallerFigures]:
    """`by` is one of CALLER_FIELDS, or else a tag's name. Those with the most calls come first."""
    rows = recordings.tuples(f"""
        SELECT {f'"{by}"' if by in CALLER_FIELDS else sql.tag(by)} AS name, count(*) AS calls,
            count(*) FILTER (is_error), count(*) FILTER (is_error AND blame = 'caller'),
            round(quantile_cont(duration_ms, 0.95), 3), coalesce(sum(content_length), 0)
        FROM {{calls}} GROUP BY name ORDER BY calls DESC, name
    """)
    return [CallerFigures(*row) for row in rows]


def tag_names(recordings: Recordings) -> list[str]:
    names = "SELECT DISTINCT unnest(json_keys(tags)) FROM (SELECT DISTINCT tags FROM {calls}) ORDER BY 1"
    return [name for (name,) in recordings.tuples(names)]
