"""Lists of calls: the newest, the slowest, the open ones, or those of one error group."""

import hashlib
from typing import Literal

from mcpsight.model.calls import Call
from mcpsight.query import figures, sql
from mcpsight.query.browsing.paging import Page, Paging, fetched, newest
from mcpsight.query.groups import FailureGroup
from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import TOOL, summed

Order = Literal["time", "duration_ms", "content_length"]

_ERROR_KEY = ("server", "tool_name", "method", "coalesce(error_type, outcome)", "cause", "blame", "error_group")
_KEY_LENGTH = 16
_KEPT_OF_A_PART, _KEPT_OF_A_TOOL = 301, 51
_UNLISTED = ("trace_id", "args_hash", "session_id", "client_call_id", "args_shape", "arguments", "result")
_LISTED = f"* REPLACE ({', '.join(f'NULL::VARCHAR AS {column}' for column in _UNLISTED)})"


def key_of_group(group: FailureGroup) -> str:
    """The id by which an address names the group."""
    cause = "unknown" if group.cause_is_from_log else group.cause  # As the index has it.
    parts = group.server, group.tool_name, group.method, group.error_type, cause, group.blame, group.error_group
    return hashlib.sha256("\n".join(part or "" for part in parts).encode()).hexdigest()[:_KEY_LENGTH]


def failures_of_group(key: str) -> str:
    """A table, in SQL, of the failures whose group has that key."""
    parts = ", ".join(f"coalesce({column}, '')" for column in _ERROR_KEY)
    return f"(FROM {{failures}} WHERE left(sha256(concat_ws(chr(10), {parts})), {_KEY_LENGTH}) = {sql.text(key)})"


def unended(recordings: Recordings) -> str:
    """A table, in SQL, of the calls that began in the selection and have no end, even outside it."""
    named = f"coalesce({sql.call_id('start')}, '') || start.time::VARCHAR"
    names = [name for (name,) in recordings.tuples(f"SELECT {named} FROM {figures.UNENDED_STARTS} AS start")]
    is_one = f"{named} IN {sql.texts(names)}" if names else "false"
    return f"(FROM {{unpaired}} AS start WHERE {is_one})"


def hung(recordings: Recordings) -> str:
    """A table, in SQL, of the calls that were reported as hung, whether they have ended or not."""
    found = recordings.tuples(
        "SELECT DISTINCT span_id FROM {every_event} WHERE anomaly = 'hung_call' AND span_id <> ''"
    )
    is_one = f"span_id IN {sql.texts(span for (span,) in found)}" if found else "false"
    return f"(FROM {with_ended(unended(recordings))} WHERE {is_one})"


def with_ended(unended: str) -> str:
    """A table, in SQL, of all calls."""
    return f"({{calls}} UNION ALL BY NAME {unended})"


def call_page(recordings: Recordings, table: str, paging: Paging, order: Order = "time") -> Page[Call]:
    """The greatest in `order` first, without their values. Finding the page reads only that column, for speed."""
    rows = f"FROM {table} WHERE {paging.time_condition} AND {order} IS NOT NULL"
    query = f"SELECT {order}, time {rows} ORDER BY {order} DESC, time DESC"
    keys = newest(recordings, query, paging) if order == "time" else recordings.tuples(f"{query} {paging.limit}")
    if not keys:
        return fetched([], paging)
    key, time = (sql.number(float(each)) for each in keys[0])
    earlier = f"({order} > {key} OR ({order} = {key} AND time > {time}))"
    # Calls that tie with the page's first may be on the page before.
    tied = paging.skipped and paging.skipped - recordings.tuples(f"SELECT count(*) {rows} AND {earlier}")[0][0]
    times = [each for _, each in keys]
    on_page = f"""
        SELECT {_LISTED} {rows} AND time IN ({", ".join(map(sql.number, set(times)))}) AND NOT {earlier}
        ORDER BY {order} DESC, time DESC, step DESC, span_id, request_id LIMIT {len(keys)} OFFSET {tied}
    """
    calls = list(recordings.during(min(times), max(times)).each_call(f"FROM ({on_page})"))
    calls.sort(key=lambda call: (-getattr(call, order), -call.time, -(call.step or 0), call.span_id or ""))
    return fetched(calls, paging.from_newest(times[0]) if order == "time" else paging)


def greatest(recordings: Recordings, order: Order, paging: Paging) -> str:
    """A table, in SQL, of ended calls, which includes that page's. Each part's top calls are cached."""
    is_filtered = recordings.selection.server or recordings.selection.tool
    kept, among = (_KEPT_OF_A_TOOL, f"GROUP BY {TOOL}") if is_filtered else (_KEPT_OF_A_PART, "")
    if paging.skipped + paging.size >= kept or paging.up_to is not None or recordings.selection.names_callers:
        return "{calls}"
    times = f"SELECT arg_max(time, ({order}, time), {kept}) AS times FROM {{calls}} WHERE {order} IS NOT NULL {among}"
    return summed(f"SELECT {_LISTED} FROM {{calls}} WHERE time IN (SELECT unnest(times) FROM ({times}))")


def call_with_span(recordings: Recordings, span_id: str) -> Call | None:
    return max(recordings.calls_where(f"span_id = {sql.text(span_id)}"), key=lambda call: call.time, default=None)


def call_at(recordings: Recordings, started: float, name: str, call_id: str) -> Call | None:
    """For a call or request that has no span."""
    named = f"coalesce(nullif(span_id, ''), request_id, '') = {sql.text(call_id)}"
    named += f" AND coalesce(method, tool_name, '') = {sql.text(name)}"
    found = recordings.calls_where(f"started = {sql.number(started)} AND {named}")
    return max(found, key=lambda call: call.time, default=None)
