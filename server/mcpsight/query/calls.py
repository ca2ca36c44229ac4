"""Finds single calls: by their outcome, or by a piece of their error's text."""

from collections.abc import Iterator

from mcpsight.model.calls import UNENDED, Call
from mcpsight.query import figures, sql
from mcpsight.query.recordings import Recordings

# A server may hide an exception from its client. The exception's text is then only in the call's `log` event.
_LOGGED_EXCEPTION = "concat_ws(': ', line->>'error_type', line->>'error_message')"
_ERROR = "concat_ws(': ', nullif(error_type, outcome), error_message)"


def matching(text: str | None = None, outcome: str | None = None, failed: bool = False) -> str:
    """A table, in SQL, of the selected tool calls that have ended; or with the outcome `unended`, that have not.

    `text` is looked for in the error, in any letter case. It may also be an error group's id.
    """
    text = (text or "").strip()
    tests = ["method IS NULL", *([f"outcome = {sql.text(outcome)}"] if outcome else [])]
    if not (text or failed):
        return _unended() if outcome == UNENDED else f"(FROM {{calls}} WHERE {' AND '.join(tests)})"
    return f"(FROM {{failures}} WHERE {' AND '.join([*tests, _has_in_its_error(text)] if text else tests)})"


def _has_in_its_error(text: str) -> str:
    def holds(value: str) -> str:
        return f"contains(lower({value}), lower({sql.text(text)}))"

    logged = f"SELECT span_id FROM {{every_event}} WHERE event = 'log' AND {holds(_LOGGED_EXCEPTION)}"
    places = [holds(_ERROR), holds("invalid_fields::VARCHAR"), f"error_group = {sql.text(text)}"]
    return f"({' OR '.join(places)} OR span_id IN ({logged}))"


def _unended() -> str:
    key = f"server, tool_name, {sql.call_id('start')}"
    return f"""(
        FROM {{unpaired}} AS start WHERE ({key}) IN (SELECT ({key}) FROM {figures.UNENDED_STARTS} AS start)
        QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY time DESC) = 1
    )"""


def newest(recordings: Recordings, table: str, limit: int | None = None) -> Iterator[Call]:
    """The calls of a table such as `matching` gives, the newest first."""
    if limit is None:
        return recordings.each_call(f"FROM {table}", newest_first=True)
    # Reading only the times first is far quicker than sorting every column of every row.
    times = f"SELECT time FROM {table} ORDER BY time DESC LIMIT {limit}"
    found = recordings.lately().tuples(times)
    if not (found := found if len(found) == limit else recordings.tuples(times)):
        return iter(())
    first, last = found[-1][0], found[0][0]
    page = f"FROM {table} WHERE {sql.between(first, last)} ORDER BY time DESC, step DESC LIMIT {limit}"
    return recordings.during(first, last).each_call(f"FROM ({page})", newest_first=True)
