"""How many calls count as one piece of evidence, given that trouble clusters in sessions and in time.

That number is the design effect of survey statistics: the variance of a mean between clusters, over what it would be
if calls were independent. It is 1 where every session and time bucket is alike, as after a bad release, and the size
of a cluster where one session or one outage holds all of the trouble.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from mcpsight.query import sql
from mcpsight.query.compare.samples import SERVER_AND_TOOL, SIZE, TIME, bucket_of
from mcpsight.query.compare.sides import Side

_TIME_BUCKETS = 8
_MANY_SESSIONS = 5
_MOST_FILTERS = 50  # The time to plan a condition grows with the square of its length.
# A script may make all its failing calls in a row, so with few sessions only a long run of them can be an outage.
_SHORTEST_BUCKET, _SHORTEST_BUCKET_OF_FEW_SESSIONS = 60, 3600
_VALUE = f"""CASE measure
    WHEN 'failed' THEN is_error::INTEGER
    WHEN 'has_this_error' THEN (is_error AND coalesce(error_group, error_type, outcome) = error)::INTEGER
    WHEN 'empty' THEN empty::INTEGER
    WHEN 'very_slow' THEN ({TIME} > limit_ms)::INTEGER
    WHEN 'time' THEN {bucket_of(TIME)}
    WHEN 'size' THEN {bucket_of(SIZE)}
END"""


class Measure(NamedTuple):
    """A per-call metric of one tool, or with no tool, of a whole server."""

    server: str
    tool: str | None
    measure: Literal["failed", "has_this_error", "empty", "very_slow", "time", "size"]
    error: str | None = None
    limit_ms: float | None = None


def design_effects(side: Side, measures: Sequence[Measure], is_earlier: bool) -> list[float]:
    """On the earlier side only unusually good clusters count, since a bad one cannot make the release look worse."""
    rows = msgspec.json.encode([each._asdict() | {"number": number} for number, each in enumerate(measures)]).decode()
    form = (
        '[{"server": "VARCHAR", "tool": "VARCHAR", "measure": "VARCHAR", "error": "VARCHAR", "limit_ms": "DOUBLE", '
        '"number": "INTEGER"}]'
    )
    # Filtering first spares the joins that give each call its release, and plain comparisons reach the Parquet reader.
    wanted = " OR ".join(dict.fromkeys(map(_calls_of, measures))) if len(measures) <= _MOST_FILTERS else "true"
    calls = side.calls.replace("{calls}", f"(FROM {{calls}} WHERE {sql.between(*side.during)} AND ({wanted}))")
    found = side.recordings.tuples(f"""
        WITH measures AS (SELECT unnest(from_json({sql.text(rows)}, '{form}'), recursive := true)),
        valued AS MATERIALIZED (
            SELECT number, hash(session_id) AS session, time, ({_VALUE})::DOUBLE AS value FROM (
                SELECT {SERVER_AND_TOOL}, * EXCLUDE (server) FROM {calls} WHERE {side.releases}
            ) AS calls JOIN (
                SELECT * EXCLUDE (tool), tool AS wanted FROM measures
            ) USING (server) WHERE coalesce(wanted = tool, true) AND value IS NOT NULL
        ),
        totals AS (
            SELECT number, count(*) AS calls, avg(value) AS mean, var_pop(value) AS variance, min(time) AS first,
                greatest(
                    (max(time) - min(time)) * 1.000001 / {_TIME_BUCKETS},
                    if(count(DISTINCT session) < {_MANY_SESSIONS},
                        {_SHORTEST_BUCKET_OF_FEW_SESSIONS}, {_SHORTEST_BUCKET})
                ) AS bucket_seconds
            FROM valued GROUP BY number HAVING variance > 1e-12
        ),
        clusters AS (
            SELECT number, session IS NULL AS by_time, sum(value - mean) AS excess,
                count(*) / any_value(calls) AS share, any_value(calls * variance) AS if_independent
            FROM (SELECT *, floor((time - first) / bucket_seconds) AS bucket FROM valued JOIN totals USING (number))
            GROUP BY GROUPING SETS ((number, session), (number, bucket))
        )
        SELECT number, sum(excess * excess / (1 - share)) / any_value(if_independent)
        FROM clusters WHERE share < 1 AND (excess < 0 OR NOT {is_earlier}) GROUP BY number, by_time
    """)
    effects = [1.0] * len(measures)
    for number, effect in found:
        effects[number] = max(effects[number], effect)
    return effects


def _calls_of(measure: Measure) -> str:
    tool = f" AND coalesce(tool_label, tool_name, '_other') = {sql.text(measure.tool)}" if measure.tool else ""
    return f"(server = {sql.text(measure.server)}{tool})"
