"""The figures behind the dashboard's charts, filters and timeline."""

import msgspec

from mcpsight.model.assembly import settled
from mcpsight.model.calls import Call
from mcpsight.query import sql
from mcpsight.query.recordings import Recordings

LATENCY_BOUNDS_MS = (1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000)
_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800)
_MOST_BARS = 60
_MOST_NAMES = 2000
_MOST_AGENTS = 100
# Over HTTP nothing identifies a client's process, so there its session stands for the agent.
_AGENT = "coalesce(agent_id, session_id, '')"


class Bar(msgspec.Struct):
    place: int
    calls: int
    errors: int


class ToolName(msgspec.Struct):
    server: str
    tool_name: str | None


class Agent(msgspec.Struct):
    agent: str
    servers: list[str]
    calls: int
    errors: int
    last: float


def calls_over_time(recordings: Recordings) -> tuple[int, list[Bar]]:
    """The seconds in a step, and the steps that have calls. A bar's place is its start."""
    ((seconds,),) = recordings.tuples("SELECT coalesce(max(last) - min(first), 0) FROM {tallies}")
    step = next((step for step in _STEPS if seconds / step <= _MOST_BARS), _STEPS[-1])
    return step, _bars(recordings, f"floor(time / {step})::BIGINT * {step}")


def latencies(recordings: Recordings) -> list[Bar]:
    """A bar's place is that of the first bound that its calls are within."""
    return _bars(recordings, " + ".join(f"(duration_ms > {bound})::INTEGER" for bound in LATENCY_BOUNDS_MS))


def _bars(recordings: Recordings, place: str) -> list[Bar]:
    counts = f"SELECT {place} AS place, count(*) AS calls, count_if(is_error) AS errors FROM {{calls}} GROUP BY place"
    return recordings.rows(Bar, f"FROM ({counts}) WHERE place IS NOT NULL ORDER BY place")


def names(recordings: Recordings) -> list[ToolName]:
    """The busiest servers and tools of the selected time, whichever server and tool are selected."""
    return recordings.narrowed(recordings.selection._replace(server=None, tool=None)).rows(
        ToolName,
        f"SELECT server, tool_name FROM {{tallies}} GROUP BY 1, 2 ORDER BY sum(calls) DESC LIMIT {_MOST_NAMES}",
    )


def agents(recordings: Recordings) -> list[Agent]:
    """The newest first."""
    return recordings.rows(
        Agent,
        f"""
        SELECT {_AGENT} AS agent, list_sort(list(DISTINCT server))[:5] AS servers, count(*) AS calls,
            count_if(is_error) AS errors, max(time) AS last
        FROM {{calls}} GROUP BY agent ORDER BY last DESC LIMIT {_MOST_AGENTS}
        """,
    )


def work_of(recordings: Recordings, agent: str, limit: int) -> list[Call]:
    """An agent's newest selected calls on all servers, oldest first."""
    its_own = f"{_AGENT} = {sql.text(agent)}"
    newest = f"SELECT time FROM {{begun}} WHERE {its_own} ORDER BY time DESC LIMIT {limit}"
    ((first, last),) = recordings.tuples(f"SELECT min(time), max(time) FROM ({newest})")
    if first is None:
        return []
    return settled(recordings.each_call(f"FROM {{begun}} WHERE {its_own} AND {sql.between(first, last)}"))[-limit:]
