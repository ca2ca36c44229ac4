"""Failed calls, counted by what went wrong and by what the agent did next."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import TypeVar

import msgspec

from mcpsight.privacy import MASK
from mcpsight.query import sql
from mcpsight.query.advice.items import is_only_a_name, listed, times
from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import TOOL, summed
from mcpsight.record.protocol.failures.causes import Reason, reason_for
from mcpsight.record.protocol.failures.values import own_words, values_in
from mcpsight.wording import counted, shortened

Key = TypeVar("Key")

_PATIENCE_SECONDS = 300
"""A model may think for longer than a chain's gap, so a retry is looked for in the whole session."""
# Orders the calls of a session, also those that began in the same instant.
_PLACE = "started + coalesce(step, 0) / 1e6"
_SESSION = "hash(server, session_id)"
_ROUNDING_SECONDS = 0.0005
_REMEMBERED = 1024


class Failures(msgspec.Struct, dict=True):
    """Calls of one tool that failed alike, and after which the same thing happened."""

    server: str
    tool_name: str
    error: str
    """The same for the same error."""
    error_type: str
    cause: str
    blame: str
    is_unflagged: bool
    invalid_fields: dict[str, str]
    unknown_arguments: list[str]
    nearest_tool: str | None
    shape: dict[str, str]
    recovered: bool
    """The tool soon worked in that session."""
    changed: list[str]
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
    sessions: int
    message: str | None
    raised_at: str | None
    chain_id: str | None

    @cached_property
    def fixes(self) -> list[str]:
        """The arguments that the retry changed. Recordings that do not say so still show new names and types."""
        after = self.shape if self.retry_shape is None or self.blame != "caller" else self.retry_shape
        reshaped = sorted(name for name in self.shape | after if self.shape.get(name) != after.get(name))
        return [name for name in self.changed or reshaped if is_only_a_name(name)]


def _each_failure() -> str:
    """A table of the selected failed calls, each with what followed it."""
    stretch = f"floor(started / {_PATIENCE_SECONDS})"
    return summed(f"""
        WITH failed AS MATERIALIZED (
            SELECT {TOOL}, coalesce(error_type, outcome) AS error_type, cause, blame, outcome, nearest_tool,
                invalid_fields, unknown_arguments, args_shape, args_hash, error_message, arguments,
                raised_at, chain_id, step, time, started, filename,
                {_SESSION} AS session, {_PLACE} AS place, time - {_ROUNDING_SECONDS} AS seen,
                coalesce(error_group, regexp_replace(left(error_message, 60), '[0-9]+', '', 'g'), '') AS error
            FROM {{nearby_unusual}} WHERE is_error AND method IS NULL AND tool_name IS NOT NULL
        ), worked AS NOT MATERIALIZED (
            SELECT tool_name, chain_id, step, started, args_shape, args_hash, changed_arguments,
                {_SESSION} AS session, {_PLACE} AS place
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
            SELECT failed.*, coalesce(retry.started < time + {_PATIENCE_SECONDS}, false) AS recovered,
                retry.place AS retried, retry.changed_arguments AS changed, retry.args_shape AS retry_shape,
                recovered AND retry.started >= seen AS is_answered,
                is_answered AND retry.chain_id = failed.chain_id AND retry.step = failed.step + 1 AS came_at_once,
                is_answered AND retry.args_hash = failed.args_hash AS worked_unchanged,
                CASE WHEN next.started >= seen THEN nullif(next.tool_name, failed.tool_name) END AS next_tool,
                next_tool IS NOT NULL AND next.args_hash = failed.args_hash AS same_values,
                next_tool IS NOT NULL
                    AND list_sort(json_keys(next.args_shape)) = list_sort(json_keys(failed.args_shape)) AS same_names
            FROM failed
            ASOF LEFT JOIN retry
                ON retry.session = failed.session AND retry.tool_name = failed.tool_name AND retry.place > failed.place
            LEFT JOIN next ON next.chain_id = failed.chain_id AND next.step = failed.step + 1
        ), ordered AS (
            SELECT *, is_answered AND retried IS DISTINCT FROM lead(retried) OVER calls AS is_last,
                coalesce(
                    error = lag(error) OVER calls AND retried IS NOT DISTINCT FROM lag(retried) OVER calls
                    AND started < lag(time) OVER calls + {_PATIENCE_SECONDS}, false
                ) AS goes_on,
                goes_on AND started >= lag(seen) OVER calls AS is_repeat
            FROM joined WINDOW calls AS (PARTITION BY session, tool_name ORDER BY place)
        )
        SELECT {TOOL}, error, error_type, cause, blame, outcome = 'unflagged_error' AS is_unflagged,
            coalesce(invalid_fields, '{{ }}') AS invalid_fields, unknown_arguments, nearest_tool,
            coalesce(args_shape, '{{ }}') AS shape, recovered,
            CASE WHEN is_last THEN changed ELSE [] END AS changed,
            CASE WHEN came_at_once THEN coalesce(retry_shape, '{{ }}') END AS retry_shape,
            coalesce(worked_unchanged, false) AS worked_unchanged, next_tool,
            coalesce(same_values, false) AS same_values, coalesce(same_names, false) AS same_names,
            is_repeat, goes_on, session, time, error_message, raised_at, chain_id, arguments
        FROM ordered SEMI JOIN {{failures}} AS own USING (filename, time, server)
    """)


def failures_in(recordings: Recordings) -> list[Failures]:
    """With one tool selected, also the calls to names that may have been meant for it."""
    tool = recordings.selection.tool
    wanted = f"({sql.text(tool)} IN (tool_name, tool_label) OR error_type = 'unknown_tool')" if tool else "true"
    rows = recordings.narrowed(recordings.selection._replace(tool=None)).tuples(f"""
        SELECT server, tool_name, error, error_type, cause, blame, is_unflagged, invalid_fields, unknown_arguments,
            nearest_tool, shape, recovered, changed, retry_shape, worked_unchanged, next_tool, same_values, same_names,
            count(*) AS calls, count_if(is_repeat), count_if(NOT goes_on), count(DISTINCT session),
            arg_max(error_message, time), arg_max(raised_at, time), arg_max(chain_id, (is_repeat, time)),
            arg_max_null(arguments, time) FILTER (error_message IS NOT NULL)
        FROM {_each_failure()} WHERE {wanted} GROUP BY ALL ORDER BY ALL
    """)
    return [_completed(Failures(*row), captured) for *row, captured in rows]


def _completed(failures: Failures, captured_arguments: str | None) -> Failures:
    for name in ("invalid_fields", "shape", "retry_shape"):
        setattr(failures, name, msgspec.json.decode(getattr(failures, name) or "null"))
    if failures.message and captured_arguments:  # Where values are captured, messages keep them.
        failures.message = own_words(failures.message, values_in(msgspec.json.decode(captured_arguments)), MASK)
    if failures.message and failures.cause == "unknown":  # Older recordings have no causes.
        failures.cause, failures.blame, _ = _reason_for(failures.message)
    return failures


@lru_cache(_REMEMBERED)
def _reason_for(message: str) -> Reason:
    return reason_for(message, [])


def calls_of(failures: Iterable[Failures]) -> int:
    return sum(each.calls for each in failures)


def commonest(failures: Iterable[Failures], keys: Callable[[Failures], Iterable[Key]]) -> list[tuple[Key, int]]:
    """Each key with its number of calls."""
    counts = Counter[Key]()
    for each in failures:
        if found := keys(each):
            for key in dict.fromkeys(found):
                counts[key] += each.calls
    return counts.most_common()


def example(failures: list[Failures]) -> str | None:
    """The chain that teaches most: one with a retry that worked, or else with retries that did not."""
    return max(failures, key=lambda each: (bool(each.fixes), each.repeats, each.calls)).chain_id


def what_it_said(failures: list[Failures]) -> list[str]:
    messages = {each.error: " ".join(each.message.split()) for each in failures if each.message}
    errors = commonest(failures, lambda each: [each.error] if each.message else [])
    return [f"{counted(count, 'call')}: {shortened(messages[error], 200)}" for error, count in errors[:2]]


def what_followed(failures: list[Failures]) -> list[str]:
    lines = []
    if repeats := sum(each.repeats for each in failures):
        lines.append(f"{counted(repeats, 'call')} repeated an error that the agent had just been given.")
    for names, count in commonest(failures, lambda each: [tuple(each.fixes)] if each.fixes else [])[:2]:
        lines.append(f"The retry that worked changed {listed(names)}, {times(count)}.")
    if lost := calls_of(each for each in failures if not each.recovered):
        lines.append(f"After {lost:,} of {calls_of(failures):,}, the agent did not get the tool to work.")
    return lines
