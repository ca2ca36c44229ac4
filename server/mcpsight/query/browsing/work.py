"""Lists of chains, agents and tasks, the newest first."""

from typing import Literal

import msgspec

from mcpsight.model.calls import Call
from mcpsight.query import sql
from mcpsight.query.browsing.calls import call_page, with_ended
from mcpsight.query.browsing.paging import Page, Paging, fetched, newest
from mcpsight.query.chain_list import ChainSummary, summaries
from mcpsight.query.ids import ID_OF
from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import summed

WorkKind = Literal["agent", "task"]


class Work(msgspec.Struct):
    """The selected calls of one agent or task."""

    id: str
    client: str | None
    user: str | None
    servers: list[str]
    calls: int
    errors: int
    unended: int
    first: float
    last: float


def chain_page(recordings: Recordings, failed: bool, paging: Paging) -> Page[tuple[ChainSummary, float]]:
    """Each with the time that orders them: of its last selected call, or with `failed` of its last failure."""
    query = f"""
        SELECT chain_id, max(time) AS last FROM {"{failures}" if failed else "{begun}"}
        WHERE chain_id <> '' AND {paging.time_condition} GROUP BY chain_id ORDER BY last DESC, chain_id
    """
    rows = newest(recordings, query, paging)
    ids = [chain_id for chain_id, _ in rows]
    found = {chain.chain_id: chain for chain in summaries(recordings, ids)} if ids else {}
    listed = [(found[chain_id], last) for chain_id, last in rows if chain_id in found]
    return fetched(listed, paging.from_newest(rows[0][1] if rows else None))


def work_page(recordings: Recordings, kind: WorkKind, unended: str, paging: Paging) -> Page[Work]:
    """`unended` is the table that `calls.unended` gives."""
    had_begun = "true" if paging.up_to is None else f"min(first) <= {sql.number(paging.up_to)}"
    query = f"FROM ({_work(kind, unended)} HAVING {had_begun}) ORDER BY last DESC, id {paging.limit}"
    rows = recordings.rows(Work, query)
    return fetched(rows, paging.from_newest(rows[0].last if rows else None))


def one_work(recordings: Recordings, kind: WorkKind, unended: str, name: str) -> Work | None:
    return next(iter(recordings.rows(Work, f"{_work(kind, unended)} HAVING id = {sql.text(name)}")), None)


def calls_of(recordings: Recordings, kind: WorkKind, unended: str, work: Work, paging: Paging) -> Page[Call]:
    its_own = f"(FROM {with_ended(unended)} WHERE {ID_OF[kind]} = {sql.text(work.id)})"
    return call_page(recordings.during(work.first, work.last), its_own, paging)


def _work(kind: WorkKind, unended: str) -> str:
    def sums(calls: str) -> str:
        return f"""
            SELECT {ID_OF[kind]} AS id, max(client) AS client, max("user") AS "user",
                list(DISTINCT server) AS servers, count(*) AS calls,
                count(*) FILTER (is_error) AS errors, count(*) FILTER (outcome = 'unended') AS unended,
                min(least(started, time)) AS first, max(time) AS last
            FROM {calls} WHERE id <> '' GROUP BY id
        """

    return f"""
        SELECT id, max(client) AS client, max("user") AS "user",
            list_sort(list_distinct(flatten(list(servers)))) AS servers, sum(calls) AS calls,
            sum(errors) AS errors, sum(unended) AS unended, min(first) AS first, max(last) AS last
        FROM ({summed(sums("{calls}"))} UNION ALL BY NAME ({sums(unended)})) GROUP BY id
    """
