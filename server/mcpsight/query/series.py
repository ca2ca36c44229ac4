"""The figures behind the dashboard's charts and filters."""

from mcpsight.query.database import Database, Row

LATENCY_BOUNDS_MS = (1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000)
_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800)
_MOST_BARS = 60

_OVER_TIME = """
SELECT floor(epoch(time) / $step) * $step AS start, count(*) AS calls, count_if(is_error) AS errors
FROM calls GROUP BY ALL ORDER BY start
"""
_LATENCIES = """
SELECT len(list_filter($bounds, lambda bound: bound < duration_ms)) AS bucket, count(*) AS calls,
    count_if(is_error) AS errors
FROM calls WHERE duration_ms IS NOT NULL GROUP BY ALL ORDER BY bucket
"""
_NAMES = """
SELECT server, tool_name FROM lines WHERE readable AND event = 'call' GROUP BY ALL ORDER BY count(*) DESC LIMIT 2000
"""
# Over HTTP nothing identifies a client's process, so there its session stands for the agent.
_AGENT = "coalesce(agent_id, session_key::VARCHAR)"
_AGENTS = f"""
SELECT {_AGENT} AS agent, list_sort(list(DISTINCT server))[:5] AS servers, count(*) AS calls,
    count_if(is_error) AS errors, stamp(max(time)) AS last
FROM calls GROUP BY agent ORDER BY last DESC LIMIT 100
"""
_WORK = f"""
SELECT any_value(server) AS server, any_value(tool_name) AS tool_name, any_value(chain_id) AS chain_id,
    any_value(step) AS step, bool_or(is_error) AS is_error, max(duration_ms) AS duration_ms,
    CASE WHEN bool_and(direction = 'request') THEN 'unended'
        ELSE coalesce(any_value(error_type), any_value(outcome), if(bool_or(is_error), 'tool_error', 'ok'))
    END AS result,
    min(epoch(time) - coalesce(duration_ms, 0) / 1000) AS start
FROM lines
WHERE readable AND event = 'call'
    AND call_key IN (SELECT call_key FROM events WHERE event = 'call' AND {_AGENT} = $agent)
GROUP BY call_key ORDER BY round(start, 4) DESC, step DESC LIMIT $limit
"""


def calls_over_time(database: Database) -> tuple[int, list[Row]]:
    """The seconds in a step, and the steps that have calls."""
    (span,) = database.rows("SELECT coalesce(epoch(max(time)) - epoch(min(time)), 0) AS seconds FROM calls")
    step = next((step for step in _STEPS if span["seconds"] / step <= _MOST_BARS), _STEPS[-1])
    return step, database.rows(_OVER_TIME, step=step)


def latencies(database: Database) -> list[Row]:
    """`bucket` is the place of the first bound that a call is within."""
    return database.rows(_LATENCIES, bounds=[float(bound) for bound in LATENCY_BOUNDS_MS])


def names(database: Database) -> list[Row]:
    """The busiest servers and tools, whatever the selection."""
    return database.rows(_NAMES)


def agents(database: Database) -> list[Row]:
    return database.rows(_AGENTS)


def work_of(database: Database, agent: str, limit: int) -> list[Row]:
    """An agent's newest calls on all servers, oldest first."""
    return database.rows(_WORK, agent=agent, limit=limit)[::-1]
