"""Lists of chains, agents and tasks, the newest first."""

from typing import Literal

import msgspec

from mcpsight.query import sql
from mcpsight.query.browsing.paging import Page, Paging, fetched
from mcpsight.query.browsing.recent import newest
from mcpsight.query.chain_list import ChainSummary, summaries
from mcpsight.query.recordings import Recordings

Worker = Literal["agent", "task"]

# Over HTTP nothing identifies a client's process, so there its session stands for the agent.
_ID: dict[Worker, str] = {"agent": "coalesce(agent_id, session_id, 'unknown')", "task": "task_id"}


class Work(msgspec.Struct):
    """The selected calls of one agent or task."""

    id: str
    servers: list[str]
    calls: int
    errors: int
    unended: int
    first: float
    last: float


def chain_page(recordings: Recordings, failed: bool, paging: Paging) -> Page[ChainSummary]:
    ids = _newest_ids(recordings, "chain_id", "{failures}" if failed else "{begun}", paging)
    found = {chain.chain_id: chain for chain in summaries(recordings, ids.rows)} if ids.rows else {}
    return Page([found[each] for each in ids.rows if each in found], ids.paging, ids.has_more)


def work_page(recordings: Recordings, kind: Worker, calls: str, paging: Paging) -> Page[Work]:
    """`calls` is a table, in SQL."""
    ids = _newest_ids(recordings, _ID[kind], calls, paging)
    if not ids.rows:
        return Page([], paging, False)
    query = f"""
        SELECT id, list_sort(list(server)) AS servers, sum(calls) AS calls, sum(errors) AS errors,
            sum(unended) AS unended, min(first) AS first, max(last) AS last
        FROM (
            SELECT {_ID[kind]} AS id, server, count(*) AS calls, count_if(is_error) AS errors,
                count_if(outcome = 'unended') AS unended, min(started) AS first, max(time) AS last
            FROM {calls_of(kind, calls, *ids.rows)} GROUP BY ALL
        ) GROUP BY id
    """
    found = {work.id: work for work in recordings.rows(Work, query)}
    return Page([found[each] for each in ids.rows if each in found], ids.paging, ids.has_more)


def calls_of(kind: Worker, calls: str, *ids: str) -> str:
    """A table, in SQL."""
    return f"(FROM {calls} WHERE {_ID[kind]} IN ({', '.join(map(sql.text, ids))}))"


def _newest_ids(recordings: Recordings, column: str, calls: str, paging: Paging) -> Page[str]:
    query = f"""
        SELECT {column} AS id, max(time) AS last FROM {calls} WHERE {column} <> '' AND {paging.is_in_time}
        GROUP BY id ORDER BY last DESC, id
    """
    rows = newest(recordings, query, paging)
    if rows and paging.up_to is None and paging.number == 1:
        paging = paging._replace(up_to=rows[0][1])
    return fetched([each for each, _ in rows], paging)
