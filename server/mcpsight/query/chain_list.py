"""Lists chains with their figures. These are added up in DuckDB, since one chain may have a million steps."""

from collections.abc import Iterable
from typing import Any

import msgspec

from mcpsight.model.assembly import assemble
from mcpsight.model.calls import UNENDED
from mcpsight.model.documents import timestamp
from mcpsight.model.findings import NEARBY_SECONDS, FindingsByChain
from mcpsight.query import sql
from mcpsight.query.recordings import Recordings

_NEEDED = """chain_id, step, server, session_id, agent_id, tool_name, span_id, request_id, method,
    started, time, duration_ms, start_is_inferred, outcome, is_error, error_type, cause"""
# `place` orders a chain's steps as the model does.
_FIGURES = f"""
WITH lines AS MATERIALIZED (SELECT {_NEEDED} FROM {{found}}),
starts AS (
    FROM lines AS start WHERE outcome = '{UNENDED}'
    QUALIFY row_number() OVER (PARTITION BY server, tool_name, {sql.call_id("start")} ORDER BY time DESC) = 1
),
steps AS (
    SELECT later.* REPLACE (coalesce(start.started, later.started) AS started)
    FROM lines AS later LEFT JOIN starts AS start ON {sql.ENDS_IT} WHERE later.outcome <> '{UNENDED}'
    UNION ALL FROM starts AS start ANTI JOIN lines AS later ON {sql.ENDS_IT}
)
SELECT chain_id, arg_min_null(server, place), arg_min_null(session_id, place), arg_min_null(agent_id, place),
    min(started), max(coalesce(started + duration_ms / 1000, time)), count(*), count_if(is_error),
    arg_min_null(step, place) FILTER (is_error), arg_min_null(tool_name, place) FILTER (is_error),
    arg_min(coalesce(nullif(error_type, ''), outcome), place) FILTER (is_error), arg_min(cause, place) FILTER (is_error)
FROM (SELECT *, (started, coalesce(step, 0), coalesce(span_id, '')) AS place FROM steps)
GROUP BY chain_id
"""


class ChainSummary(msgspec.Struct):
    """The figures of the model's `Chain`. A test holds the two together."""

    chain_id: str
    server: str
    agent_id: str | None
    started: str
    ended: str
    total_ms: float
    steps: int
    errors: int
    findings: int
    """Above info."""
    first_failed_step: int | None
    first_failed_tool: str | None
    first_error_type: str | None
    first_cause: str | None


def chain_list(recordings: Recordings, failed: bool = False, limit: int | None = None) -> list[ChainSummary]:
    """The chains that have a selected call, newest first. Each one's figures cover all of it."""
    chosen = f"SELECT chain_id FROM {'{failures}' if failed else '{begun}'} WHERE chain_id <> ''"
    if limit is None:
        return _summaries(recordings, f"chain_id IN ({chosen})")
    newest = f"{chosen} GROUP BY chain_id ORDER BY max(time) DESC, chain_id LIMIT {limit}"
    found = recordings.lately().tuples(newest)
    return summaries(recordings, (name for (name,) in (found if len(found) == limit else recordings.tuples(newest))))


def summaries(recordings: Recordings, ids: Iterable[str]) -> list[ChainSummary]:
    """The newest first."""
    return _summaries(recordings, f"chain_id IN {sql.texts(ids)}")


def _summaries(recordings: Recordings, condition: str) -> list[ChainSummary]:
    rows = recordings.tuples(_FIGURES, where=condition)
    since = min((row[4] for row in rows), default=0) - NEARBY_SECONDS
    above_info = f"event = 'anomaly' AND severity <> 'info' AND time >= {sql.number(since)}"
    findings = FindingsByChain(assemble(recordings.events(f"FROM {{every_event}} WHERE {above_info}")).findings)
    return [_summary(row, findings) for row in sorted(rows, key=lambda row: (-row[5], row[0]))]


def _summary(row: tuple[Any, ...], findings: FindingsByChain) -> ChainSummary:
    chain_id, server, session_id, agent_id, start, end, steps, errors, *first_failure = row
    return ChainSummary(
        chain_id,
        server,
        agent_id,
        timestamp(start),
        timestamp(end),
        round((end - start) * 1000, 3),
        steps,
        errors,
        len(findings.of(chain_id, session_id, start, end)),
        *first_failure,
    )
