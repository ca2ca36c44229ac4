"""Finds a chain or a task, whole, by the start of its id."""

from collections.abc import Collection

from mcpsight.events import GapEvent
from mcpsight.log.files import ReadError
from mcpsight.model.assembly import Assembly, assemble
from mcpsight.model.calls import Call
from mcpsight.model.chains import Chain, Task, add_surroundings, chain_in, chains_of
from mcpsight.model.findings import NEARBY_SECONDS
from mcpsight.query import events, ids, sql
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import period_around

MOST_STEPS = 100_000
# Another server's call may end, and a diagnosis come, well after a chain's last step.
_AFTERMATH_SECONDS = 600


def with_ids(recordings: Recordings, chain_ids: Collection[str]) -> list[Chain]:
    """Whole, whatever is selected, but without their `other_calls`."""
    return chains_of(_assembled(recordings, recordings.calls_where(f"chain_id IN {sql.texts(chain_ids)}")))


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


def find(recordings: Recordings, text: str) -> Chain | Task:
    """The work that an id, or its start, names. Raises ReadError if there is none."""
    return work_of(recordings, ids.resolve(recordings, text))


def work_of(recordings: Recordings, found: ids.Resolved) -> Chain | Task:
    return chain(recordings, found.chain_id) if found.chain_id else task(recordings, found.id, found.kind)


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


def task(recordings: Recordings, task_id: str, kind: ids.Kind = "agent") -> Task:
    since, until = recordings.selection.span
    during = f"time >= {sql.number(since)} AND time < {sql.number(until)}"
    calls = _at_most(recordings, f"{ids.ID_OF[kind]} = {sql.text(task_id)} AND {during}", kind)
    if chains := chains_of(_assembled(recordings, calls)):
        _add_surroundings(recordings, chains)
        return Task(task_id, chains, kind)
    raise ReadError("the calls with that id are in no chain. List them with: mcpsight calls")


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
