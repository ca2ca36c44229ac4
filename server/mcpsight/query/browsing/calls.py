"""Lists of calls: the newest, the slowest, the open ones, or those of one error group."""

import hashlib
from typing import Literal

from mcpsight.model.calls import Call
from mcpsight.query import sql
from mcpsight.query.browsing.paging import Page, Paging, fetched
from mcpsight.query.browsing.recent import during, newest
from mcpsight.query.groups import FailureGroup
from mcpsight.query.recordings import Recordings

Order = Literal["time", "duration_ms", "content_length"]

_ERROR_KEY = ("server", "tool_name", "method", "coalesce(error_type, outcome)", "cause", "blame", "error_group")
_KEY_LENGTH = 16


def key_of_group(group: FailureGroup) -> str:
    """Stands for the group in an address."""
    parts = group.server, group.tool_name, group.method, group.error_type, group.cause, group.blame, group.error_group
    return hashlib.sha256("\n".join(part or "" for part in parts).encode()).hexdigest()[:_KEY_LENGTH]


def failures_of_group(key: str) -> str:
    """A table, in SQL."""
    parts = ", ".join(f"coalesce({column}, '')" for column in _ERROR_KEY)
    return f"(FROM {{failures}} WHERE left(sha256(concat_ws(chr(10), {parts})), {_KEY_LENGTH}) = {sql.text(key)})"


def unended(recordings: Recordings) -> str:
    """A table, in SQL, of the calls that began in the selection and have no end, even outside it."""
    left = f"(SELECT start.* FROM {{unpaired}} AS start ANTI JOIN {{every_unusual}} AS later ON {sql.ENDS_IT})"
    if not recordings.tuples(f"SELECT 1 FROM {left} LIMIT 1"):
        return "(FROM {unpaired} WHERE false)"
    # A copied file may repeat the start of a call that is whole elsewhere.
    repeats = recordings.tuples(
        f"SELECT start.time FROM {left} AS start SEMI JOIN {{found}} AS later ON {sql.ENDS_IT}",
        where=f"started IN (SELECT started FROM {left})",
    )
    times = ", ".join(sql.number(time) for (time,) in repeats)
    return f"(FROM {left} WHERE time NOT IN ({times}))" if repeats else left


def all_calls(recordings: Recordings) -> str:
    """A table, in SQL, of the ended and the unended."""
    return f"({{calls}} UNION ALL BY NAME {unended(recordings)})"


def call_page(recordings: Recordings, table: str, paging: Paging, order: Order = "time") -> Page[Call]:
    """The greatest in `order` first. Only that column is read to find the page, which is far quicker."""
    rows = f"FROM {table} WHERE {paging.is_in_time} AND {order} IS NOT NULL"
    query = f"SELECT {order}, time {rows} ORDER BY {order} DESC, time DESC"
    keys = newest(recordings, query, paging) if order == "time" else recordings.tuples(f"{query} {paging.limit}")
    if not keys:
        return fetched([], paging)
    first_key, first_time = map(sql.number, map(float, keys[0]))
    times = [time for _, time in keys]
    tied_before = 0
    if paging.skipped:
        earlier = f"{order} > {first_key} OR ({order} = {first_key} AND time > {first_time})"
        tied_before = paging.skipped - recordings.tuples(f"SELECT count(*) {rows} AND ({earlier})")[0][0]
    on_page = f"""
        {rows} AND time IN ({", ".join(map(sql.number, set(times)))}) AND NOT ({earlier if paging.skipped else "false"})
        ORDER BY {order} DESC, time DESC, step DESC, span_id, request_id LIMIT {len(keys)} OFFSET {tied_before}
    """
    calls = list(during(recordings, min(times), max(times)).each_call(f"FROM ({on_page})"))
    calls.sort(key=lambda call: (-getattr(call, order), -call.time, -(call.step or 0), call.span_id or ""))
    if order == "time" and paging.up_to is None and paging.number == 1:
        paging = paging._replace(up_to=times[0])
    return fetched(calls, paging)


def call_at(recordings: Recordings, started: float, name: str, call_id: str) -> Call | None:
    """For a call or request that is in no chain."""
    named = f"coalesce(nullif(span_id, ''), request_id, '') = {sql.text(call_id)}"
    named += f" AND coalesce(method, tool_name, '') = {sql.text(name)}"
    found = recordings.calls_where(f"started = {sql.number(started)} AND {named}")
    return max(found, key=lambda call: call.time, default=None)
