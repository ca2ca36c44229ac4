"""Failed calls, counted by what went wrong and by what the agent did next."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

from mcpsight.privacy import MASK
from mcpsight.query import sql
from mcpsight.query.advice.items import Example, is_only_a_name, listed, times
from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import TOOL, summed
from mcpsight.record.protocol.failures.values import own_words, values_in
from mcpsight.wording import counted, shortened

Key = TypeVar("Key")

_RETRY_WITHIN_SECONDS = 300
"""A model may think for longer than a chain's gap, so a retry is looked for in the whole session."""
# Orders the calls of a session, also those that began in the same instant.
_SORT_KEY = "started + coalesce(step, 0) / 1e6"
_SESSION = "hash(server, session_id)"
_ROUNDING_SECONDS = 0.0005
_ALIKE = """
    server, tool_name, error, error_type, cause, blame, is_unflagged, invalid_fields, unknown_arguments,
    nearest_tool, shape, recovered, changed, retry_shape, worked_unchanged, next_tool, same_values, same_names
"""
"""The columns in which the calls of one `Failures` agree, in the order of its fields."""


class Failures(msgspec.Struct, array_like=True, gc=False):
    """Calls of one tool that failed alike, and after which the same thing happened."""

    server: str
    tool_name: str
    error: str
    """The error group, or for old recordings the start of the message."""
    error_type: str
    cause: str
    blame: str
    is_unflagged: bool
    invalid_fields: dict[str, str]
    unknown_arguments: tuple[str, ...]
    nearest_tool: str | None
    shape: dict[str, str]
    recovered: bool
    """The tool soon worked in that session."""
    changed: tuple[str, ...]
    """What the retry that worked changed. Only the last failure before it has any."""
    retry_shape: dict[str, str] | None
    """Of the retry that worked, if it came straight after."""
    worked_unchanged: bool
    next_tool: str | None
    """Another tool, which the agent turned to at once and with success."""
    next_has_same_values: bool
    next_has_same_names: bool
    calls: int
    repeats: int
    """Sent after the agent had seen this error."""
    episodes: int
    """Runs of this failure, each in one session."""
    in_several_sessions: bool
    message: str | None
    raised_at: str | None
    example: Example
    captured_arguments: str | None
    """Of the call that gave `message`, as JSON."""
    fixes: tuple[str, ...] = ()
    """`changed`, less names that may hold data, and inferred from the shapes for old recordings."""


_decode_failures = msgspec.json.Decoder(Failures).decode


def _each_failure() -> str:
    """A table of the selected failed calls, each with what followed it."""
    stretch = f"floor(started / {_RETRY_WITHIN_SECONDS})"
    return summed(f"""
        WITH failed AS MATERIALIZED (
            SELECT {TOOL}, coalesce(error_type, outcome) AS error_type, cause, blame, outcome, nearest_tool,
                invalid_fields, unknown_arguments, args_shape, args_hash, error_message, arguments,
                raised_at, chain_id, span_id, step, time, started, filename,
                {_SESSION} AS session, {_SORT_KEY} AS sort_key, time - {_ROUNDING_SECONDS} AS seen,
                coalesce(error_group, regexp_replace(left(error_message, 60), '[0-9]+', '', 'g'), '') AS error
            FROM {{nearby_unusual}} WHERE is_error AND method IS NULL AND tool_name IS NOT NULL
        ), worked AS NOT MATERIALIZED (
            SELECT tool_name, chain_id, step, started, args_shape, args_hash, changed_arguments,
                {_SESSION} AS session, {_SORT_KEY} AS sort_key
            FROM {{nearby_calls}} WHERE method IS NULL AND outcome = 'ok'
        ), stretches AS (
            SELECT DISTINCT session, tool_name, {stretch} + unnest([0, 1]) AS stretch FROM failed
        ), retry AS (
            FROM worked SEMI JOIN stretches
            ON worked.session = stretches.session AND worked.tool_name = stretches.tool_name AND {stretch} = stretch
        ), next AS (
            SELECT DISTINCT ON (chain_id, step) chain_id, step, tool_name, started, args_shape, args_hash
            FROM worked SEMI JOIN failed ON worked.chain_id = failed.chain_id AND worked.step = failed.step + 1
        ), joined AS (
            SELECT failed.*, coalesce(retry.started < time + {_RETRY_WITHIN_SECONDS}, false) AS recovered,
                retry.sort_key AS retried, retry.changed_arguments AS changed, retry.args_shape AS retry_shape,
                recovered AND retry.started >= seen AS retry_followed_error,
                retry_followed_error AND retry.chain_id = failed.chain_id
                    AND retry.step = failed.step + 1 AS came_at_once,
                retry_followed_error AND retry.args_hash = failed.args_hash AS worked_unchanged,
                CASE WHEN next.started >= seen THEN nullif(next.tool_name, failed.tool_name) END AS next_tool,
                next_tool IS NOT NULL AND next.args_hash = failed.args_hash AS same_values,
                next_tool IS NOT NULL
                    AND list_sort(json_keys(next.args_shape)) = list_sort(json_keys(failed.args_shape)) AS same_names
            FROM failed
            ASOF LEFT JOIN retry
                ON retry.session = failed.session AND retry.tool_name = failed.tool_name
                    AND retry.sort_key > failed.sort_key
            LEFT JOIN next ON next.chain_id = failed.chain_id AND next.step = failed.step + 1
        ), ordered AS (
            SELECT *, retry_followed_error AND retried IS DISTINCT FROM lead(retried) OVER calls AS is_last,
                coalesce(
                    error = lag(error) OVER calls AND retried IS NOT DISTINCT FROM lag(retried) OVER calls
                    AND started < lag(time) OVER calls + {_RETRY_WITHIN_SECONDS}, false
                ) AS goes_on,
                goes_on AND started >= lag(seen) OVER calls AS is_repeat
            FROM joined WINDOW calls AS (PARTITION BY session, tool_name ORDER BY sort_key)
        )
        SELECT {TOOL}, error, error_type, cause, blame, outcome = 'unflagged_error' AS is_unflagged,
            coalesce(invalid_fields, '{{ }}') AS invalid_fields, unknown_arguments, nearest_tool,
            coalesce(args_shape, '{{ }}') AS shape, recovered,
            CASE WHEN is_last THEN changed ELSE [] END AS changed,
            CASE WHEN came_at_once THEN coalesce(retry_shape, '{{ }}') END AS retry_shape,
            coalesce(worked_unchanged, false) AS worked_unchanged, next_tool,
            coalesce(same_values, false) AS same_values, coalesce(same_names, false) AS same_names,
            is_repeat, goes_on, session, time, error_message, raised_at, chain_id, span_id, arguments
        FROM ordered SEMI JOIN {{failures}} AS own USING (filename, time, server)
    """)


def failures_in(recordings: Recordings) -> list[Failures]:
    """With one tool selected, also the calls to names that may have been meant for it."""
    tool = recordings.selection.tool
    wanted = f"({sql.text(tool)} IN (tool_name, tool_label) OR error_type = 'unknown_tool')" if tool else "true"
    # A month has tens of thousands of rows, which msgspec builds from JSON far faster than DuckDB makes tuples.
    rows = recordings.narrowed(recordings.selection._replace(tool=None)).tuples(f"""
        SELECT json_array(
            {_ALIKE}, count(*), count_if(is_repeat)::BIGINT, count_if(NOT goes_on)::BIGINT, min(session) < max(session),
            arg_max(error_message, time), arg_max(raised_at, time), arg_max([chain_id, span_id], (is_repeat, time)),
            arg_max_null(arguments::VARCHAR, time) FILTER (error_message IS NOT NULL)
        ) FROM {_each_failure()} WHERE {wanted} GROUP BY {_ALIKE} ORDER BY {_ALIKE}
    """)
    return [_completed(_decode_failures(row)) for (row,) in rows]


def _completed(failures: Failures) -> Failures:
    if failures.message and failures.captured_arguments:  # Where values are captured, messages keep them.
        values = values_in(msgspec.json.decode(failures.captured_arguments))
        failures.message = own_words(failures.message, values, MASK)
    if changed := failures.changed or _reshaped(failures):
        failures.fixes = tuple(filter(is_only_a_name, changed))
    return failures


def _reshaped(failures: Failures) -> list[str]:
    """Recordings that do not say what a retry changed still show new names and types."""
    before, after = failures.shape, failures.retry_shape
    if after is None or failures.blame != "caller":
        return []
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def calls_of(failures: Iterable[Failures]) -> int:
    return sum([each.calls for each in failures])


def commonest(failures: Iterable[Failures], keys: Callable[[Failures], Iterable[Key]]) -> list[tuple[Key, int]]:
    """Each key with its number of calls."""
    return _by_count((key, each.calls) for each in failures if (found := keys(each)) for key in dict.fromkeys(found))


def commonest_value(failures: Iterable[Failures], value: Callable[[Failures], Key | None]) -> list[tuple[Key, int]]:
    """Each value that is not empty, with its number of calls."""
    return _by_count([(key, each.calls) for each in failures if (key := value(each))])


def _by_count(counted_keys: Iterable[tuple[Key, int]]) -> list[tuple[Key, int]]:
    counts = Counter[Key]()
    for key, count in counted_keys:
        counts[key] = counts.get(key, 0) + count
    return counts.most_common()


def example(failures: list[Failures]) -> Example:
    """The call that teaches most: one with a retry that worked, or else with retries that did not."""
    return max(failures, key=lambda each: (bool(each.fixes), each.repeats, each.calls)).example


def what_it_said(failures: list[Failures]) -> list[str]:
    messages = {each.error: each.message for each in failures if each.message}
    errors = _by_count([(each.error, each.calls) for each in failures if each.message])
    return [
        f"{counted(count, 'call')}: {shortened(' '.join(messages[error].split()), 200)}" for error, count in errors[:2]
    ]


def what_followed(failures: list[Failures]) -> list[str]:
    lines = []
    if repeats := sum(each.repeats for each in failures):
        lines.append(f"{counted(repeats, 'call')} repeated an error that the agent had just been given.")
    for names, count in commonest_value(failures, lambda each: each.fixes)[:2]:
        lines.append(f"The retry that worked changed {listed(names)}, {times(count)}.")
    if lost := calls_of(each for each in failures if not each.recovered):
        lines.append(f"After {lost:,} of {calls_of(failures):,}, the agent did not get the tool to work.")
    return lines
