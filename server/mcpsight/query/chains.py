"""Lists chains, and finds a chain or a task by the start of its id."""

from collections.abc import Collection

import msgspec

from mcpsight.log.files import ReadError
from mcpsight.model.assembly import Assembly, assemble
from mcpsight.model.calls import Call
from mcpsight.model.chains import Chain, Task, chain_in, chains_of
from mcpsight.model.documents import timestamp
from mcpsight.model.findings import NEARBY_SECONDS
from mcpsight.query import sql
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import period_around

MOST_STEPS = 100_000
_CHAINS_AT_ONCE = 5000
# Another server's call may end, and a diagnosis come, well after a chain's last step.
_AFTERMATH_SECONDS = 600
_TASK_IDS = ("task_id", "agent_id")


class ChainSummary(msgspec.Struct):
    """One row of a list of chains."""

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

    def __getitem__(self, name: str) -> str:
        return str(getattr(self, name))


def summary_of(chain: Chain) -> ChainSummary:
    failures = chain.failures
    first = failures[0] if failures else None
    return ChainSummary(
        chain.chain_id,
        chain.server,
        chain.agent_id,
        timestamp(chain.started),
        timestamp(chain.ended),
        chain.total_ms,
        len(chain.steps),
        len(failures),
        sum(finding.is_above_info for finding in chain.all_findings),
        *((first.step, first.tool_name, first.ending, first.cause) if first else (None, None, None, None)),
    )


def chain_list(recordings: Recordings, failed: bool = False, limit: int | None = None) -> list[ChainSummary]:
    """The chains that have a selected call, newest first. Each one's figures cover all of it."""
    newest = _newest(recordings, "{failures}" if failed else "{begun}", limit)
    batches = (newest[start : start + _CHAINS_AT_ONCE] for start in range(0, len(newest), _CHAINS_AT_ONCE))
    rows = [summary_of(chain) for some in batches for chain in with_ids(recordings, [name for name, _ in some])]
    return sorted(sorted(rows, key=lambda row: row.chain_id), key=lambda row: row.ended, reverse=True)


def _newest(recordings: Recordings, table: str, limit: int | None) -> list[tuple[str, float]]:
    query = f"""
        SELECT chain_id, max(time) AS last FROM {table} WHERE chain_id <> '' GROUP BY ALL ORDER BY last DESC, chain_id
    """
    if limit is None:
        return recordings.tuples(query)
    # The newest parts of the index nearly always have enough.
    for first, _ in sorted(recordings.stretches(), reverse=True)[1:2]:
        if first > recordings.selection.span[0] + 1:
            lately = recordings.narrowed(recordings.selection._replace(since=period_around(first, first).since))
            if len(found := lately.tuples(f"{query} LIMIT {limit}")) == limit:
                return found
    return recordings.tuples(f"{query} LIMIT {limit}")


def with_ids(recordings: Recordings, ids: Collection[str]) -> list[Chain]:
    """Whole, whatever is selected, but without their `other_calls`."""
    return chains_of(_assembled(recordings, recordings.calls_where(f"chain_id IN {sql.texts(ids)}") or []))


def _assembled(recordings: Recordings, calls: list[Call]) -> Assembly:
    """With the findings, diagnoses and logs that may concern them."""
    if not calls:
        return assemble([])
    first = min(call.started for call in calls) - NEARBY_SECONDS
    spans, sessions = ({getattr(call, name) or "" for call in calls} for name in ("span_id", "session_id"))
    events = recordings.events(f"""
        FROM {{every_event}} WHERE time >= {sql.number(first)} AND event IN ('anomaly', 'diagnosis', 'log') AND (
            span_id IN {sql.texts(spans)} OR (span_id IS NULL AND coalesce(session_id, '') IN {sql.texts(sessions)})
        )
    """)
    return assemble(events, calls)


def find(recordings: Recordings, prefix: str) -> Chain | Task:
    """The chain, or else the task or agent, whose id starts so. One that has just that id comes before all."""
    prefix = prefix.strip()
    matches = _matches(recordings, "chain_id", prefix)
    if not any(found.lower() == prefix.lower() for _, found in matches) and (not matches or len(prefix) > 8):
        matches += [match for column in _TASK_IDS for match in _matches(recordings, column, prefix)]
    if not matches:
        raise ReadError(f"no chain's id starts with {prefix[:64]}, nor any agent's. List them with: mcpsight chains")
    exact = [match for match in matches if match[1].lower() == prefix.lower()]
    if matches[1:] and not exact:
        some = ", ".join(found[:64] for _, found in matches[:5])
        raise ReadError(f"several ids start with {prefix[:64]}, such as {some}. Give more of the id.")
    column, found = (exact or matches)[0]
    return chain(recordings, found) if column == "chain_id" else task(recordings, found, column)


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
        calls += recordings.narrowed(around).calls_where(others, MOST_STEPS) or []
    if found := chain_in(_assembled(recordings, calls), chain_id):
        return found
    raise ReadError("that chain's lines were deleted just now.")


def task(recordings: Recordings, task_id: str, column: str = "agent_id") -> Task:
    since, until = recordings.selection.span
    during = f"time >= {sql.number(since)} AND time < {sql.number(until)}"
    calls = _at_most(recordings, f"{column} = {sql.text(task_id)} AND {during}", "task")
    if chains := chains_of(_assembled(recordings, calls)):
        return Task(task_id, chains)
    raise ReadError("that task's calls are in no chain.")


def _at_most(recordings: Recordings, condition: str, what: str) -> list[Call]:
    calls = recordings.calls_where(condition, MOST_STEPS)
    if calls is None:
        raise ReadError(
            f"that {what} has over {MOST_STEPS:,} steps. Look at a part with: mcpsight tail --since --until"
        )
    return calls
