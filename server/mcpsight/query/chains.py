"""Lists chains, and finds one by the start of its id."""

from datetime import datetime, timedelta

from mcpsight.log.files import ReadError
from mcpsight.query.database import Database, Row
from mcpsight.query.report import NEARBY_SECONDS
from mcpsight.query.story import story

MOST_STEPS = 100_000

_BEGAN = "CASE WHEN direction = 'request' THEN time ELSE time - to_milliseconds(coalesce(duration_ms, 0)) END"
_NEWEST = """
SELECT chain_id FROM events WHERE event = 'call' AND chain_id IS NOT NULL
GROUP BY chain_id HAVING bool_or(is_error) OR NOT $failed ORDER BY max(time) DESC, chain_id LIMIT $limit
"""
_FIGURES = f"""
SELECT chain_id, any_value(server) AS server, any_value(agent_id) AS agent_id, any_value(session_key) AS session,
    stamp(min(try({_BEGAN}))) AS started, stamp(max(time) FILTER (event = 'call')) AS ended,
    round((epoch(max(time) FILTER (event = 'call')) - epoch(min(try({_BEGAN})))) * 1000, 3) AS total_ms,
    count(DISTINCT call_key) FILTER (event = 'call') AS steps,
    count_if(event = 'call' AND is_error) AS errors,
    count_if(event = 'anomaly' AND severity <> 'info') AS findings,
    min(step) FILTER (event = 'call' AND is_error) AS first_failed_step,
    arg_min(tool_name, step) FILTER (event = 'call' AND is_error) AS first_failed_tool,
    arg_min(coalesce(error_type, outcome), step) FILTER (event = 'call' AND is_error) AS first_error_type
FROM (
    SELECT * REPLACE (CASE WHEN event = 'call' THEN duration_ms END AS duration_ms) FROM lines
    WHERE readable AND event IN ('call', 'anomaly') AND chain_id IN ({_NEWEST})
)
GROUP BY chain_id
"""
_LIST = f"""
SELECT * EXCLUDE (session) REPLACE (findings + (
    SELECT count(*) FROM lines AS loose
    WHERE readable AND event = 'anomaly' AND severity <> 'info' AND loose.chain_id IS NULL AND session_key = session
        AND time BETWEEN try_cast(started AS TIMESTAMPTZ) - INTERVAL {NEARBY_SECONDS} SECONDS
            AND try_cast(ended AS TIMESTAMPTZ) + INTERVAL {NEARBY_SECONDS} SECONDS
) AS findings)
FROM ({_FIGURES}) ORDER BY ended DESC, chain_id
"""
_MATCHES = f"""
SELECT chain_id, any_value(agent_id) AS agent_id, count(*) AS lines,
    stamp(min(try({_BEGAN}))) AS started, stamp(max(time)) AS ended
FROM lines WHERE readable AND event = 'call' AND chain_id IN (
    SELECT chain_id FROM events WHERE starts_with(lower(chain_id), lower($prefix))
)
GROUP BY chain_id ORDER BY lower(chain_id) <> lower($prefix), ended DESC LIMIT 6
"""
_AROUND = """
(json->>'chain_id') = $chain OR (
    ((json->>'agent_id') = $agent OR (json->>'event') IN ('anomaly', 'diagnosis'))
    AND try_cast(json->>'timestamp' AS TIMESTAMPTZ) BETWEEN $start AND $end
)
"""


def chain_list(database: Database, failed: bool = False, limit: int | None = None) -> list[Row]:
    """The chains that have a selected call, newest first. Each one's figures cover all of it."""
    return database.rows(_LIST, failed=failed, limit=limit)


def chain(database: Database, prefix: str) -> Row:
    prefix = prefix.strip()
    matches = database.rows(_MATCHES, prefix=prefix)
    if not matches:
        raise ReadError(f"no chain's id starts with {prefix[:64]}. List them with: mcpsight chains")
    found = matches[0]
    if matches[1:] and found["chain_id"].lower() != prefix.lower():
        some = ", ".join(match["chain_id"][:64] for match in matches[:5])
        raise ReadError(f"several chains start with {prefix[:64]}, such as {some}. Give more of the id.")
    if found["lines"] > 2 * MOST_STEPS:
        raise ReadError(f"that chain has over {MOST_STEPS:,} steps. Look at a part with: mcpsight tail --since --until")
    start, end = datetime.fromisoformat(found["started"]), datetime.fromisoformat(found["ended"])
    # Another server's call may end, and a diagnosis come, well after the last step.
    start, end = start - timedelta(minutes=10), end + timedelta(minutes=10)
    values = {"chain": found["chain_id"], "agent": found["agent_id"], "start": start, "end": end}
    told = story(found["chain_id"], database.entries(_AROUND, start, end, **values))
    if told is None:
        raise ReadError("that chain's lines are damaged, or were deleted just now.")
    return told
