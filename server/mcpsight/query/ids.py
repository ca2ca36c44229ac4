"""Finds what an id names: a chain, a call, a trace, an agent or a task. Every view resolves ids here."""

import re
from typing import Literal, NamedTuple

from mcpsight.log.files import ReadError
from mcpsight.query import sql
from mcpsight.query.recordings import Recordings

Kind = Literal["chain", "task", "agent", "span", "trace"]

AGENT = "coalesce(agent_id, session_id, 'unknown')"
"""In SQL. Where nothing identifies a client, its session stands for the agent."""
ID_OF: dict[Kind, str] = {
    "chain": "chain_id",
    "task": "task_id",
    "agent": AGENT,
    "span": "span_id",
    "trace": "trace_id",
}
_TRACE = re.compile(r"(?:[0-9a-f]{2}-)?([0-9a-f]{32})(?:-[0-9a-f]{16}-[0-9a-f]{2})?", re.IGNORECASE)
_SHORT_ID = 8


class Resolved(NamedTuple):
    kind: Kind
    id: str
    """In full."""
    chain_id: str | None = None
    """Set for a chain, for a call in a chain, and for a trace whose calls are all in one chain."""
    span_id: str | None = None
    """Set for a call, and for a trace that has only one."""


def resolve(recordings: Recordings, text: str) -> Resolved:
    """`text` is an id or its start, in any letter case, or a `traceparent`. Raises ReadError unless it names one."""
    text = text.strip()
    matches = []
    if trace := _TRACE.fullmatch(text):
        # A call that joins the server's own trace drops ours, which a log line may have. Ours starts with the chain id.
        matches = _matches(recordings, "trace", trace[1]) or _matches(recordings, "chain", trace[1][:16])
    matches = matches or _matches(recordings, "chain", text)
    # Views print the first characters of a chain's id, so those mean a chain even if an agent's id starts the same.
    if not _exact(matches, text) and (not matches or len(text) > _SHORT_ID):
        matches += _matches(recordings, "task", text) + _matches(recordings, "agent", text)
    matches = matches or _matches(recordings, "span", text) or _matches(recordings, "trace", text)
    if not matches:
        where = " within these filters" if any(recordings.selection) else ""
        what = f"no chain, call, trace, agent or task{where} has an id that starts with {text[:64]}"
        raise ReadError(f"{what}. List the chains with: mcpsight chains")
    if matches[1:] and not _exact(matches, text):
        some = ", ".join(match.id[:64] for match in matches[:5])
        raise ReadError(f"several ids start with {text[:64]}, such as {some}. Give more of the id.")
    return _placed(recordings, (_exact(matches, text) or matches)[0])


def _exact(matches: list[Resolved], text: str) -> list[Resolved]:
    return [match for match in matches if match.id.lower() == text.lower()]


def _matches(recordings: Recordings, kind: Kind, prefix: str) -> list[Resolved]:
    wanted = f"lower({sql.text(prefix)})"
    found = recordings.tuples(f"""
        SELECT {ID_OF[kind]} AS id FROM {{begun}} WHERE starts_with(lower(id), {wanted})
        GROUP BY id ORDER BY lower(id) <> {wanted}, max(time) DESC LIMIT 6
    """)
    return [Resolved(kind, each) for (each,) in found]


def _placed(recordings: Recordings, match: Resolved) -> Resolved:
    if match.kind not in ("span", "trace"):
        return match._replace(chain_id=match.id if match.kind == "chain" else None)
    only = "CASE WHEN min({0}) = max({0}) THEN min({0}) END"
    query = f"SELECT {only.format('chain_id')}, {only.format('span_id')} FROM {{every_call}}"
    ((chain_id, span_id),) = recordings.tuples(f"{query} WHERE {ID_OF[match.kind]} = {sql.text(match.id)}")
    return match._replace(chain_id=chain_id, span_id=span_id)
