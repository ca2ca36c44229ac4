"""Failures and findings in groups, each with its count, its first and last time, and its newest samples."""

from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

import msgspec

from mcpsight.events import LogEvent
from mcpsight.log.files import ReadError
from mcpsight.log.lines import read_lines
from mcpsight.model.calls import reason_of
from mcpsight.model.chains import cause_in, exception_in
from mcpsight.model.documents import timestamp
from mcpsight.model.findings import NEARBY_SECONDS, Finding
from mcpsight.query import events, sql
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import period_around

SAMPLES = 3
_SEVERITIES = {"critical": 0, "info": 2}
_MEANWHILE_SECONDS = 300
_NEW_FOR_SECONDS = 86400
_LOOK_BACK = timedelta(days=7)
_GROUP = "server, tool_name, method, coalesce(error_type, outcome) AS error_type, cause, blame, error_group"
_OF_SAMPLE = "time chain_id step span_id error_message invalid_fields nearest_tool raised_at truncated stack trace_id"


class FailureSample(msgspec.Struct):
    timestamp: str
    chain_id: str | None
    step: int | None
    span_id: str | None
    error_message: str | None
    invalid_fields: dict[str, str] | None
    nearest_tool: str | None
    raised_at: str | None
    truncated: bool
    stack: list[str]
    trace_id: str | None
    logged_exception: str | None = None

    @property
    def reason(self) -> str:
        return reason_of(self.error_message, self.invalid_fields, self.nearest_tool)


class WrongArgument(msgspec.Struct):
    name: str
    rule: str
    count: int


class FailureGroup(msgspec.Struct):
    server: str
    tool_name: str | None
    method: str | None
    """For a request that is no tool call."""
    error_type: str
    cause: str
    blame: str
    error_group: str | None
    count: int
    first: str
    last: str
    unflagged: int
    """How many of them had a result that did not set `isError`."""
    samples: list[FailureSample]
    """The newest first."""
    arguments: list[WrongArgument] = []
    """The commonest first."""
    is_new: bool = False
    """It began in the last day of the selection, and before that its tool was called without it."""
    rate: float | None = None
    users: int = 0
    tenants: int = 0
    """How many were hit. Zero where the calls do not say who made them."""
    only_user: str | None = None
    """Set if this user alone got the error, more than once, while other users' calls of the tool succeeded."""
    cause_is_from_log: bool = False
    """Its events say `unknown`, and the exceptions that its samples logged agree on `cause`."""
    silenced: bool = False
    silence: str | None = None


class FindingGroup(msgspec.Struct):
    anomaly: str
    severity: str
    server: str
    tool_name: str | None
    rule: str | None
    count: int
    first: str
    last: str
    samples: list[Finding]
    """The newest first. One that names no call has the nearest chain of its session."""
    rate: float | None = None
    users: int = 0
    tenants: int = 0
    still_open: int | None = None
    """Of hung calls, how many have no reply yet. This and the silence are filled in by the view."""
    silenced: bool = False
    silence: str | None = None

    @property
    def newest(self) -> Finding:
        """With the newest diagnosis that any sample has."""
        guess = next(filter(None, (sample.diagnosis for sample in self.samples)), None)
        return msgspec.structs.replace(self.samples[0], diagnosis=guess)


def failures(recordings: Recordings, most_samples: int = SAMPLES) -> list[FailureGroup]:
    """The largest first."""
    sample = ", ".join(f'"{name}" := {name}' for name in _OF_SAMPLE.split())
    rows = recordings.tuples(f"""
        SELECT {_GROUP}, count(*) AS count, min(time) AS first, max(time), count_if(outcome = 'unflagged_error'),
            to_json(arg_max(struct_pack({sample}), (time, coalesce(step, 0)), {most_samples})),
            count(DISTINCT "user"), count(DISTINCT tenant)
        FROM {{failures}} GROUP BY ALL ORDER BY count DESC, first, server, tool_name
    """)
    groups, began = {}, {}
    for *key, count, first, last, unflagged, newest, users, tenants in rows:
        samples = [each | {"timestamp": timestamp(each["time"])} for each in msgspec.json.decode(newest)]
        figures = [count, timestamp(first), timestamp(last), unflagged, msgspec.convert(samples, list[FailureSample])]
        groups[tuple(key)], began[tuple(key)] = FailureGroup(*key, *figures), first
        groups[tuple(key)].users, groups[tuple(key)].tenants = users, tenants
    if groups:
        _count_arguments(recordings, groups)
        _mark_lone_users(recordings, groups)
        _add_logged_exceptions(recordings, list(groups.values()))
        with suppress(ReadError):  # A damaged day before the selection must not stop its answer.
            _mark_new(recordings, groups, began)
    return list(groups.values())


_Key = tuple[str | None, ...]


def _count_arguments(recordings: Recordings, groups: dict[_Key, FailureGroup]) -> None:
    counts: defaultdict[tuple[_Key, str, str], int] = defaultdict(int)
    query = f"SELECT {_GROUP}, invalid_fields, count(*) FROM {{failures}} WHERE invalid_fields IS NOT NULL GROUP BY ALL"
    for *key, fields, count in recordings.tuples(query):
        for name, rule in msgspec.json.decode(fields).items():
            counts[tuple(key), name, rule] += count
    for (group, name, rule), count in sorted(counts.items(), key=lambda item: (-item[1], item[0][1:])):
        if group in groups:
            groups[group].arguments.append(WrongArgument(name, rule, count))


def _mark_lone_users(recordings: Recordings, groups: dict[_Key, FailureGroup]) -> None:
    """One user's own trouble, such as an expired token. It is judged among everybody's calls, whoever is selected."""
    if not any(group.users == 1 and group.count > 1 and not group.method for group in groups.values()):
        return
    everybody = recordings.narrowed(recordings.selection.of_everybody())
    lone = f"""
        SELECT {_GROUP}, min("user") AS name, min(time) - {_MEANWHILE_SECONDS} AS first,
            max(time) + {_MEANWHILE_SECONDS} AS last
        FROM {{failures}} WHERE method IS NULL GROUP BY ALL
        HAVING count(*) > 1 AND count("user") = count(*) AND min("user") = max("user")
    """
    for *key, name, _, _ in everybody.tuples(f"""
        FROM ({lone}) AS lone SEMI JOIN {{calls}} AS other
        ON other.server = lone.server AND other.tool_name = lone.tool_name AND other.outcome = 'ok'
            AND other."user" <> lone.name AND other.time BETWEEN lone.first AND lone.last
    """):
        if group := groups.get(tuple(key)):
            group.only_user = name


def _add_logged_exceptions(recordings: Recordings, groups: list[FailureGroup]) -> None:
    spans = sql.texts(sample.span_id for group in groups for sample in group.samples if sample.span_id)
    found = recordings.events(f"FROM {{every_event}} WHERE event = 'log' AND span_id IN {spans}")
    logs = {log.span_id: log for _, log in found if isinstance(log, LogEvent) and log.error_type}
    for group in groups if logs else ():
        its_logs = [logs.get(sample.span_id) for sample in group.samples]
        for sample, log in zip(group.samples, its_logs, strict=True):
            sample.logged_exception = exception_in(log) if log else None
        if group.cause == "unknown" and len(causes := {cause_in(log) for log in its_logs if log}) == 1:
            group.cause = causes.pop()
            group.cause_is_from_log = group.cause != "unknown"


def _mark_new(recordings: Recordings, groups: dict[_Key, FailureGroup], began: dict[_Key, float]) -> None:
    selection = recordings.selection
    since, until = selection.span
    recent = max(since, min(until, max(last for _, last in recordings.stretches())) - _NEW_FOR_SECONDS)
    if not (candidates := [key for key in groups if began[key] >= recent]):
        return
    start = period_around(since, since, _LOOK_BACK.total_seconds()).since
    before = recordings.narrowed(selection._replace(since=start, until=period_around(recent - 1, recent - 1).until))
    seen = set(before.tuples(f"SELECT DISTINCT {_GROUP} FROM {{failures}}"))
    # Each release that groups errors differently gives ids of another length. An earlier failure of the same tool with
    # such an id, or with none, may have been this very error.
    lengths: defaultdict[_Key, set[int]] = defaultdict(set)
    for key in seen:
        lengths[key[:3]].add(len(key[-1] or ""))
    if candidates := [key for key in candidates if key not in seen and lengths[key[:3]] <= {len(key[-1] or "")}]:
        names = "SELECT server, tool_name, NULL FROM {tallies} UNION SELECT server, tool_name, method FROM {requests}"
        called = set(before.tuples(names))
        for key in candidates:
            groups[key].is_new = key[:3] in called


def findings(recordings: Recordings, most_samples: int = SAMPLES) -> list[FindingGroup]:
    """The worst first, and among equals the newest."""
    rows = recordings.tuples(f"""
        SELECT anomaly, severity, server, tool_name, rule, count(*), min(time), max(time),
            count(DISTINCT "user"), count(DISTINCT tenant), arg_max(line, time, {most_samples})
        FROM {{events}} WHERE event = 'anomaly' GROUP BY ALL ORDER BY ALL
    """)
    samples: defaultdict[_Key, list[Finding]] = defaultdict(list)
    for each in reversed(events.diagnosed(recordings, read_lines([line.encode() for row in rows for line in row[-1]]))):
        samples[each.anomaly, each.severity, each.server, each.tool_name, each.rule].append(each)
    groups = []
    for *key, count, first, last, users, tenants, _ in rows:
        figures = [count, timestamp(first), timestamp(last), samples[tuple(key)], None, users, tenants]
        groups.append(FindingGroup(*key, *figures))
    groups.sort(key=lambda group: (_SEVERITIES.get(group.severity, 1), -group.samples[0].time, group.anomaly))
    if loose := [each for group in groups for each in group.samples if each.session_id and not each.chain_id]:
        _add_nearest_chains(recordings, loose)
    return groups


def _add_nearest_chains(recordings: Recordings, loose: list[Finding]) -> None:
    times = [finding.time for finding in loose]
    spans: defaultdict[str | None, list[tuple[str, float, float]]] = defaultdict(list)
    for session, *span in recordings.narrowed(period_around(min(times), max(times), NEARBY_SECONDS)).tuples(f"""
        SELECT session_id, chain_id, min(started), max(coalesce(started + duration_ms / 1000, time)) FROM {{every_call}}
        WHERE session_id IN {sql.texts({finding.session_id or "" for finding in loose})} AND chain_id IS NOT NULL
        GROUP BY ALL
    """):
        spans[session].append(tuple(span))
    for finding in loose:
        near = [
            (max(start - finding.time, finding.time - end), chain)
            for chain, start, end in spans[finding.session_id]
            if finding.is_near(start, end)
        ]
        finding.chain_id = min(near)[1] if near else None
