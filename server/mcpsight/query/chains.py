"""Finds a chain or a task, whole, by the start of its id."""

from collections.abc import Collection

from mcpsight.events import GapEvent
from mcpsight.log.files import ReadError
from mcpsight.model.assembly import Assembly, assemble
from mcpsight.model.calls import Call
from mcpsight.model.chains import Chain, Task, add_surroundings, chain_in, chains_of
from mcpsight.model.findings import NEARBY_SECONDS
from mcpsight.query import events, sql
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import period_around

MOST_STEPS = 100_000
# Another server's call may end, and a diagnosis come, well after a chain's last step.
_AFTERMATH_SECONDS = 600
_TASK_IDS = ("task_id", "agent_id")


def with_ids(recordings: Recordings, ids: Collection[str]) -> list[Chain]:
    """Whole, whatever is selected, but without their `other_calls`."""
    return chains_of(_assembled(recordings, recordings.calls_where(f"chain_id IN {sql.texts(ids)}")))


def _assembled(recordings: Recordings, calls: list[Call]) -> Assembly:
    """With the findings, diagnoses and logs that may concern them."""
    if not calls:
        return assemble([])
    first = min(call.started for call in calls) - NEARBY_SECONDS
    chains, sessions = ({getattr(call, name) or "" for call in calls} for name in ("chain_id", "session_id"))
    nearby = recordings.events(f"""
        FROM {{every_event}} WHERE time >= {sql.number(first)} AND (
            event = 'diagnosis' OR (event IN ('anomaly', 'log') AND chain_id IN {sql.texts(chains)})
            OR (event = 'anomaly' AND coalesce(chain_id, '') = '' AND coalesce(session_id, '') IN {sql.texts(sessions)})
        )
    """)
    return assemble(nearby, calls)


def find(recordings: Recordings, prefix: str) -> Chain | Task:
    """The chain, or else the task or agent, whose id starts so; or else the chain of the call whose span does."""
    prefix = prefix.strip()
    matches = _matches(recordings, "chain_id", prefix)
    if not any(found.lower() == prefix.lower() for _, found in matches) and (not matches or len(prefix) > 8):
        matches += [match for column in _TASK_IDS for match in _matches(recordings, column, prefix)]
    matches = matches or _matches(recordings, "span_id", prefix)
    if not matches:
        raise ReadError(f"no chain's id starts with {prefix[:64]}, nor any agent's. List them with: mcpsight chains")
    exact = [match for match in matches if match[1].lower() == prefix.lower()]
    if matches[1:] and not exact:
        some = ", ".join(found[:64] for _, found in matches[:5])
        raise ReadError(f"several ids start with {prefix[:64]}, such as {some}. Give more of the id.")
    column, found = (exact or matches)[0]
    if column in _TASK_IDS:
        return task(recordings, found, column)
    if column == "span_id":
        found = next((call.chain_id or "" for call in recordings.calls_where(f"span_id = {sql.text(found)}")), "")
    return chain(recordings, found)


def _matches(recordings: Recordings, column: str, prefix: str) -> list[tuple[str, str]]:
    wanted = f"lower({sql.text(prefix)})"
    found = recordings.tuples(f"""
        SELECT {column} FROM {{begun}} WHERE starts_with(lower({column}), {wanted})
        GROUP BY {column} ORDER BY lower({column}) <> {wanted}, max(time) DESC LIMIT 6
    """)
    return [(column, each) for (each,) in found]


def chain(recordings: Recordings, chain_id: str) -> Chain:
    calls = _at_most(recordings, f"chain_id = {sql.text(chain_id)}", "chain")
    if calls and (agent := calls[0].agent_id):
        first, last = min(call.started for call in calls), max(call.ended for call in calls)
        around = period_around(first, last, _AFTERMATH_SECONDS)
        meanwhile = f"time >= {sql.number(first)} AND started <= {sql.number(last)}"
        others = f"agent_id = {sql.text(agent)} AND chain_id <> {sql.text(chain_id)} AND {meanwhile}"
        calls += recordings.narrowed(around).calls_where(others, MOST_STEPS)
    if found := chain_in(_assembled(recordings, calls), chain_id):
        _add_surroundings(recordings, [found])
        return found
    raise ReadError("that call is in no chain, or its lines were deleted just now.")


def task(recordings: Recordings, task_id: str, column: str = "agent_id") -> Task:
    since, until = recordings.selection.span
    during = f"time >= {sql.number(since)} AND time < {sql.number(until)}"
    calls = _at_most(recordings, f"{column} = {sql.text(task_id)} AND {during}", "task")
    if chains := chains_of(_assembled(recordings, calls)):
        _add_surroundings(recordings, chains)
        return Task(task_id, chains)
    raise ReadError("that task's calls are in no chain.")


def _add_surroundings(recordings: Recordings, chains: list[Chain]) -> None:
    around = recordings.narrowed(period_around(chains[0].started, max(each.ended for each in chains), NEARBY_SECONDS))
    sessions = sql.texts({each.session_id or "" for each in chains})
    failed = around.each_call(f"FROM {{requests}} WHERE is_error AND session_id IN {sessions}")
    add_surroundings(chains, list(failed), events.of_kind(around, GapEvent))


def _at_most(recordings: Recordings, condition: str, what: str) -> list[Call]:
    calls = recordings.calls_where(condition, MOST_STEPS + 1)
    if len(calls) > MOST_STEPS:
        raise ReadError(
            f"that {what} has over {MOST_STEPS:,} steps. Look at a part with: mcpsight tail --since --until"
        )
    return calls
