"""The queries that fill an evaluator's memory from the index."""

import math
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from mcpsight.events import AUTH_REJECTED, OTHER_TOOL, SessionEvent
from mcpsight.log.files import ReadError
from mcpsight.model.assembly import assemble
from mcpsight.model.calls import READS, Call
from mcpsight.model.findings import Finding
from mcpsight.query import sql
from mcpsight.query.recordings import Recordings
from mcpsight.rules.baseline import PERIOD, PeriodCounts
from mcpsight.rules.evaluator import Evaluator
from mcpsight.rules.figures import DAY, LONGEST_RUN, RUN_WITHIN
from mcpsight.rules.finding_memory import MOST_CALLERS, ONE_AGENTS_AFFAIR, WEEK
from mcpsight.rules.findings import HANGS

Subject = tuple[str, str, bool]
"""A server, a tool's label or a method, and whether it is a method."""

LABEL = f"coalesce(method, tool_label, tool_name, '{OTHER_TOOL}')"
SUBJECT = f"server, {LABEL} AS label, method IS NOT NULL AS is_method"
TOOK = "if(waited OR duration_ms IS NULL, NULL, greatest(0, duration_ms - coalesce(blocked_ms, 0)))"
"""As `took_ms`."""
IS_REJECTED = f"error_type IS NOT DISTINCT FROM '{AUTH_REJECTED}'"
_READS = f"FROM {{requests}} WHERE method IN {READS} AND NOT ({IS_REJECTED})"
TRACKED = f"(FROM ({{calls}} UNION ALL BY NAME ({_READS})) WHERE NOT history)"
"""The calls and reads that a `Track` holds."""

_OF_EVERY_CALL = (
    "started time start_is_inferred method server outcome is_error tool_name tool_label duration_ms waited blocked_ms "
    "user tenant agent_id session_id chain_id span_id trace_id changed_arguments slow_at slow_in"
)
_OF_A_FAILURE = "error_type cause blame error_group raised_at repeats_argument args_hash"
_READ_BY_RULES = f"{_OF_EVERY_CALL} {_OF_A_FAILURE}".split()
_LATEST_TIME = 2**34


def between(recordings: Recordings, since: float, until: float) -> Recordings:
    """The same servers, tools and callers, in another period. A damaged line can hold any time."""
    start, end = (datetime.fromtimestamp(time, UTC) if 0 < time < _LATEST_TIME else None for time in (since, until))
    if until <= 0:
        end = datetime.fromtimestamp(0, UTC)
    return recordings.narrowed(recordings.selection._replace(since=start, until=end))


def earlier_rows(recordings: Recordings, query: str) -> list[tuple[Any, ...]]:
    """A damaged day before the selection must not stop its answer."""
    with suppress(ReadError):
        return recordings.tuples(query)
    return []


def calls_in(recordings: Recordings, table: str) -> list[Call]:
    """Oldest first, with only the fields that a rule reads."""
    columns = ", ".join(f'"{name}"' for name in _READ_BY_RULES)
    rows = recordings.tuples(f"SELECT {columns} FROM {table} ORDER BY time, step")
    return [Call(**dict(zip(_READ_BY_RULES, row, strict=True))) for row in rows]


def is_among(subjects: Iterable[Subject]) -> str:
    return f"server || chr(31) || {LABEL} IN {sql.texts(chr(31).join(subject[:2]) for subject in subjects)}"


def load_baselines(
    evaluator: Evaluator, past: Recordings, subjects: Collection[Subject], timed: Collection[Subject]
) -> None:
    """With the durations of those that are also in `timed`."""
    if not subjects:
        return
    # As `rounded_ms`.
    whole = f"floor({TOOK} + 0.5)::BIGINT"
    step = f"(10 ** greatest(0, length({whole}::VARCHAR) - 2))::BIGINT"
    rounded = f"({whole} + {step} // 2) // {step} * {step}"
    durations = f"histogram(if({is_among(timed)}, {rounded}, NULL))" if timed else "NULL"
    for server, label, is_method, number, calls, failed, by_server, counted in earlier_rows(
        past,
        f"""
        SELECT {SUBJECT}, floor(time / {PERIOD})::BIGINT, count(*), count(*) FILTER (is_error),
            count(*) FILTER (is_error AND blame = 'server'), {durations}
        FROM {TRACKED} WHERE {is_among(subjects)} GROUP BY ALL
        """,
    ):
        baseline = evaluator.window(server).track(label, is_method).baseline
        baseline.merge(number, PeriodCounts(calls, failed, by_server, counted or {}))


def load_baselines_read(evaluator: Evaluator, past: Recordings) -> bool:
    """Those that the rules have asked for in a first verdict. False if none, and then that verdict stands."""
    baselines = {
        (server, label, is_method): evaluator.window(server).track(label, is_method).baseline
        for server, memory in evaluator.memory.servers.items()
        for is_method, labels in ((False, memory.tools), (True, memory.methods))
        for label in labels
    }
    read = [subject for subject, baseline in baselines.items() if baseline.was_read]
    load_baselines(evaluator, past, read, [subject for subject in read if baselines[subject].were_durations_read])
    return bool(read)


def load_runs(evaluator: Evaluator, recordings: Recordings) -> None:
    """Each tool's failures since its last call that did not fail."""
    ends = f"""
        SELECT {SUBJECT}, max(time) AS last, max(time) FILTER (NOT is_error) AS last_success FROM {TRACKED} GROUP BY ALL
    """
    with suppress(ReadError):
        if failing := recordings.tuples(f"FROM ({ends}) WHERE last > coalesce(last_success, 0)"):
            load_runs_after(evaluator, recordings, {row[:3]: row[3:] for row in failing})


def load_runs_after(
    evaluator: Evaluator, recordings: Recordings, ends: dict[Subject, tuple[float, float | None]]
) -> None:
    """`ends` has the time of each tool's last call, and of its last that did not fail."""
    starts = {subject: max(success or 0, last - RUN_WITHIN) for subject, (last, success) in ends.items()}
    newest = f"""(
        FROM {{failures}} WHERE blame = 'server' AND NOT history AND {is_among(starts)}
        QUALIFY row_number() OVER (PARTITION BY server, {LABEL} ORDER BY time DESC) <= {LONGEST_RUN}
    )"""
    for call in calls_in(recordings.during(min(starts.values()), math.inf), newest):
        if call.time > starts.get((call.server, call.label, call.method is not None), math.inf):
            evaluator.window(call.server).track(call.label, call.method is not None).extend_run(call)


def findings_in(recordings: Recordings, condition: str) -> list[Finding]:
    return assemble(recordings.events(f"FROM {{events}} WHERE event = 'anomaly' AND ({condition})")).findings


def load_context(evaluator: Evaluator, recordings: Recordings, found: list[Finding], start: float, end: float) -> None:
    """What decides whether the findings from `start` to `end` matter: the tools' habits, and who else calls."""
    everybody = recordings.narrowed(recordings.selection.of_everybody())
    with suppress(ReadError):
        if any(finding.anomaly in HANGS for finding in found):
            ended = "anomaly = 'hung_call_resolved' AND severity = 'info'"
            for finding in findings_in(between(everybody, start - WEEK, end), ended):
                evaluator.add_event(finding.time, finding, end, is_new=False)
        last = {finding.server: finding.time for finding in found if finding.anomaly in ONE_AGENTS_AFFAIR}
        if last:
            whole_server = everybody.narrowed(everybody.selection._replace(tool=None))
            _load_audiences(evaluator, between(whole_server, min(last.values()) - DAY, end), last)


def _load_audiences(evaluator: Evaluator, recordings: Recordings, servers: Collection[str]) -> None:
    of_servers = f"server IN {sql.texts(servers)}"
    for server, user, agent, last in recordings.tuples(f"""
        SELECT server, "user", if("user" IS NULL, agent_id, NULL) AS agent, max(time) AS last FROM {{calls}}
        WHERE {of_servers} AND NOT history GROUP BY server, "user", agent
        QUALIFY row_number() OVER (PARTITION BY server, "user" IS NULL ORDER BY last DESC) <= {MOST_CALLERS}
    """):
        evaluator.window(server).memory.findings.audience.add(user, agent, last)
    newest = "QUALIFY row_number() OVER (PARTITION BY server ORDER BY time DESC) = 1"
    for _, event in recordings.events(f"FROM {{events}} WHERE event = 'session' AND {of_servers} {newest}"):
        if isinstance(event, SessionEvent):
            evaluator.window(event.server).memory.findings.audience.add_session(event)
