"""How many calls count as one piece of evidence, given that trouble clusters in sessions and in stretches of time.

That number is the design effect of survey statistics: the variance of a mean between clusters, over what it would be
if calls were independent. It is 1 where every session and stretch is alike, as after a bad release, and the size of a
cluster where one session or one outage holds all of the trouble.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from mcpsight.query import sql
from mcpsight.query.compare.samples import SERVER_AND_TOOL, SIZE, TIME, bucket_of
from mcpsight.query.compare.sides import Side

_STRETCHES = 8
_MANY_SESSIONS = 5
# A script may make all its failing calls in a row, so with few sessions only a long stretch can be an outage.
_SHORTEST_STRETCH, _SHORTEST_STRETCH_OF_FEW = 60, 3600
_VALUE = f"""CASE measure
    WHEN 'failed' THEN is_error::INTEGER
    WHEN 'in_group' THEN (is_error AND coalesce(error_group, error_type, outcome) = error)::INTEGER
    WHEN 'empty' THEN empty::INTEGER
    WHEN 'very_slow' THEN ({TIME} > limit_ms)::INTEGER
    WHEN 'time' THEN {bucket_of(TIME)}
    WHEN 'size' THEN {bucket_of(SIZE)}
END"""


class Measure(NamedTuple):
    """A number that each call of a tool has, or with no tool, each call of a server."""

    server: str
    tool: str | None
    measure: Literal["failed", "in_group", "empty", "very_slow", "time", "size"]
    error: str | None = None
    limit_ms: float | None = None


def design_effects(side: Side, measures: Sequence[Measure], is_earlier: bool) -> list[float]:
    """On the earlier side only unusually good clusters count, since a bad one cannot make the release look worse."""
    rows = msgspec.json.encode([each._asdict() | {"place": place} for place, each in enumerate(measures)]).decode()
    form = (
        '[{"server": "VARCHAR", "tool": "VARCHAR", "measure": "VARCHAR", "error": "VARCHAR", "limit_ms": "DOUBLE", '
        '"place": "INTEGER"}]'
    )
    found = side.recordings.tuples(f"""
        WITH measures AS (SELECT unnest(from_json({sql.text(rows)}, '{form}'), recursive := true)),
        valued AS MATERIALIZED (
            SELECT place, hash(session_id) AS session, time, ({_VALUE})::DOUBLE AS value FROM (
                SELECT {SERVER_AND_TOOL}, * EXCLUDE (server) FROM {side.calls}
                WHERE ({side.releases}) AND {sql.between(*side.during)}
            ) AS calls JOIN (
                SELECT * EXCLUDE (tool), tool AS wanted FROM measures
            ) USING (server) WHERE coalesce(wanted = tool, true) AND value IS NOT NULL
        ),
        totals AS (
            SELECT place, count(*) AS calls, avg(value) AS mean, var_pop(value) AS variance, min(time) AS first,
                greatest(
                    (max(time) - min(time)) * 1.000001 / {_STRETCHES},
                    if(count(DISTINCT session) < {_MANY_SESSIONS}, {_SHORTEST_STRETCH_OF_FEW}, {_SHORTEST_STRETCH})
                ) AS stretch_seconds
            FROM valued GROUP BY place HAVING variance > 1e-12
        ),
        clusters AS (
            SELECT place, session IS NULL AS by_time, sum(value - mean) AS excess, count(*) / any_value(calls) AS share,
                any_value(calls * variance) AS if_independent
            FROM (SELECT *, floor((time - first) / stretch_seconds) AS stretch FROM valued JOIN totals USING (place))
            GROUP BY GROUPING SETS ((place, session), (place, stretch))
        )
        SELECT place, sum(excess * excess / (1 - share)) / any_value(if_independent)
        FROM clusters WHERE share < 1 AND (excess < 0 OR NOT {is_earlier}) GROUP BY place, by_time
    """)
    effects = [1.0] * len(measures)
    for place, effect in found:
        effects[place] = max(effects[place], effect)
    return effects
