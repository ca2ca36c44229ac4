"""The verdict on a whole period as one window. The index counts, and fetches single calls only when a rule asks."""

import math
import time
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from mcpsight.events import AUTH_REJECTED, GapEvent
from mcpsight.model.calls import Call
from mcpsight.query import events, sql
from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import TOOL, summed
from mcpsight.rules import describing
from mcpsight.rules.alert import Alert
from mcpsight.rules.availability import Interruption
from mcpsight.rules.baseline import ENDS_AGO, BaselineAt
from mcpsight.rules.evaluator import Evaluator
from mcpsight.rules.figures import DAY, HOUR, NOTICEABLE_MS, Admissions, CallCounts, ServerFigures, WindowFigures
from mcpsight.rules.liveness import LATE_BY
from mcpsight.rules.recorded import reading
from mcpsight.rules.recorded.moment import Look
from mcpsight.rules.recorded.reading import IS_REJECTED, SUBJECT, TOOK, TRACKED, Subject, between
from mcpsight.rules.recorded.uptime import load_uptime, new_evaluator, outages_of
from mcpsight.rules.requests import counted_rejection, is_rejection
from mcpsight.settings import Settings

_MOST_INTERRUPTIONS, _NEVER = 200, 2**34
_SUMS = summed(f"""
    SELECT {TOOL}, method, count(*) AS calls, count(*) FILTER (is_error) AS failed,
        count(*) FILTER (is_error AND blame = 'server') AS by_server, count({TOOK}) AS timed,
        count(*) FILTER ({TOOK} > {NOTICEABLE_MS}) AS noticeable, max(time) AS last,
        max(time) FILTER (NOT is_error) AS last_success
    FROM {TRACKED} GROUP BY ALL
""")


class _IndexedCalls:
    def __init__(self, recordings: Recordings, subject: Subject, counts: CallCounts, timed: int) -> None:
        server, label, is_method = self._subject = subject
        self._recordings = recordings.narrowed(recordings.selection._replace(server=server))
        self._is_own = f"{reading.LABEL} = {sql.text(label)} AND (method IS NOT NULL) = {is_method}"
        self.counts, self.timed = counts, timed
        self.p95_ms: float | None = None
        self.fetched: list[Call] | None = None if counts.failed else []
        self._interruptions: Sequence[Interruption] = ()

    def leave_out(self, interruptions: Sequence[Interruption], during: Sequence[Call]) -> None:
        """`during` are its failures during the interruptions."""
        self._interruptions = interruptions
        explained = [call for call in during if self.is_explained(call)]
        by_server = sum(call.blame == "server" for call in explained)
        calls, failed, server_failed = self.counts
        self.counts = CallCounts(calls - len(explained), failed - len(explained), server_failed - by_server)

    def is_explained(self, call: Call) -> bool:
        return any(each.explains(call) for each in self._interruptions)

    def failures(self) -> Sequence[Call]:
        if self.fetched is None:
            self.fetched = _failures_of(self._recordings, [self._subject]).get(self._subject, [])
        return [call for call in self.fetched if not self.is_explained(call)] if self._interruptions else self.fetched

    def slower_than(self, milliseconds: float) -> Sequence[Call]:
        least = sql.number(milliseconds)
        slow = f"(FROM {TRACKED} WHERE {self._is_own} AND duration_ms > {least} AND {TOOK} > {least})"
        return [call for call in reading.calls_in(self._recordings, slow) if not self.is_explained(call)]

    def corrected_chains(self) -> Collection[str | None]:
        return self._distinct("chain_id", "outcome = 'ok' AND len(changed_arguments) > 0")

    def users(self) -> Collection[str]:
        return self._distinct('"user"', '"user" IS NOT NULL')

    def _distinct(self, column: str, condition: str) -> set[str]:
        query = f"SELECT DISTINCT {column} FROM {TRACKED} WHERE {self._is_own} AND {condition}"
        return {value for (value,) in self._recordings.tuples(query)}


def _failures_of(recordings: Recordings, subjects: list[Subject], condition: str = "true") -> dict[Subject, list[Call]]:
    found: dict[Subject, list[Call]] = {}
    is_counted = f"NOT history AND NOT ({IS_REJECTED})"
    table = f"(FROM {{failures}} WHERE {reading.is_among(subjects)} AND {is_counted} AND ({condition}))"
    for call in reading.calls_in(recordings, table) if subjects else ():
        found.setdefault((call.server, call.label, call.method is not None), []).append(call)
    return found


class _Before(NamedTuple):
    """The day before the period. Every stretch of the latest calls is the whole period."""

    baseline: BaselineAt
    counts: CallCounts

    def usual(self) -> CallCounts:
        return self.baseline.usual()

    def usual_p95(self) -> tuple[int, float | None]:
        return self.baseline.usual_p95()

    def latest(self, seconds: float) -> CallCounts:
        return self.counts


def look_over(recordings: Recordings, settings: Settings, is_own_home: bool = False) -> Look:
    since, until = recordings.selection.span
    stretches = recordings.stretches()
    first, last = min((first for first, _ in stretches), default=0), max((last for _, last in stretches), default=0)
    # Files may be copies of any age, so the silence after their last event means something only in a home in use.
    is_current = math.isfinite(since) or math.isfinite(until) or (is_own_home and 0 < time.time() - last < HOUR)
    end = min(until, time.time()) if is_current else last + 0.001
    evaluator = new_evaluator(recordings, settings, max(since, first), end)
    load_uptime(evaluator, recordings, settings, since, end)
    outages = describing.of_past_outages(list(outages_of(evaluator, since, end)), end)

    found = reading.findings_in(recordings, "severity <> 'info'")
    reading.load_context(evaluator, recordings, found, max(since, first), math.inf)
    for finding in found:
        evaluator.window(finding.server).add_finding(finding)
    baseline_ends = max(0, min(since, end - ENDS_AGO))
    servers = _figures(evaluator, recordings, settings, baseline_ends)

    def verdict() -> list[Alert]:
        return [alert for name in sorted(servers) for alert in describing.alerts_on(servers[name], settings, end, None)]

    alerts = verdict()
    if baseline_ends and reading.load_baselines_read(
        evaluator, between(recordings, baseline_ends - DAY, baseline_ends)
    ):
        alerts = verdict()
    return Look(outages + alerts, evaluator.notifying(found), [])


def _figures(
    evaluator: Evaluator, recordings: Recordings, settings: Settings, baseline_ends: float
) -> dict[str, ServerFigures]:
    tools: dict[Subject, _IndexedCalls] = {}
    slow: list[Subject] = []
    failing: dict[Subject, tuple[float, float | None]] = {}
    for *key, calls, failed, by_server, timed, noticeable, last, last_success in recordings.tuples(f"""
        SELECT {SUBJECT}, sum(calls), sum(failed), sum(by_server), sum(timed), sum(noticeable), max(last),
            max(last_success)
        FROM {_SUMS} GROUP BY ALL ORDER BY ALL
    """):
        server, label, is_method = subject = tuple(key)
        tools[subject] = _IndexedCalls(recordings, subject, CallCounts(calls, failed, by_server), timed)
        has_low_limit = settings.for_tool(server, label).alert_p95 * 1000 < NOTICEABLE_MS
        if not is_method and (has_low_limit or noticeable >= max(1, (timed - 1) // 20)):
            slow.append(subject)
        if by_server and last > (last_success or 0):
            failing[subject] = last, last_success
    if slow:
        p95s = (
            f"SELECT {SUBJECT}, quantile_cont({TOOK}, 0.95) FROM {TRACKED} WHERE {reading.is_among(slow)} GROUP BY ALL"
        )
        for *key, p95_ms in recordings.tuples(p95s):
            tools[tuple(key)].p95_ms = p95_ms
        for finding in reading.findings_in(recordings, "anomaly = 'loop' AND severity = 'info'"):
            evaluator.window(finding.server).add_finding(finding)
    _leave_out_interruptions(tools, evaluator, recordings)
    _fetch_failures(tools, recordings, settings)
    if failing:
        reading.load_runs_after(evaluator, recordings, failing)

    servers: dict[str, ServerFigures] = {}
    for (server, label, is_method), calls in tools.items():
        track = evaluator.window(server).track(label, is_method)
        before = _Before(BaselineAt(track.baseline, baseline_ends + ENDS_AGO), calls.counts)
        figures = servers.setdefault(server, ServerFigures(server))
        (figures.methods if is_method else figures.tools)[label] = WindowFigures(
            calls, before, [call for call in track.memory.run if not calls.is_explained(call)], track.memory.pollers
        )
    _add_admissions(servers, recordings)
    for _, gap in events.of_kind(recordings, GapEvent):
        if isinstance(gap, GapEvent) and not gap.history:
            servers.setdefault(gap.server, ServerFigures(gap.server)).dropped += gap.dropped
    return servers


def _leave_out_interruptions(tools: dict[Subject, _IndexedCalls], evaluator: Evaluator, recordings: Recordings) -> None:
    for server in evaluator.servers:
        every = evaluator.window(server).availability.uptime.interruptions
        if spans := [each for each in every if each.explains_until > each.since][-_MOST_INTERRUPTIONS:]:
            own = [subject for subject in tools if subject[0] == server]
            during = " OR ".join(
                f"(time >= {each.since - LATE_BY} AND started <= {min(each.explains_until, _NEVER)})" for each in spans
            )
            failures = _failures_of(recordings, [subject for subject in own if tools[subject].counts.failed], during)
            for subject in own:
                tools[subject].leave_out(spans, failures.get(subject, ()))


def _fetch_failures(tools: dict[Subject, _IndexedCalls], recordings: Recordings, settings: Settings) -> None:
    """One query for those that a rule is sure to ask for."""
    rates = {subject: calls.counts.server_failed / (calls.counts.calls or 1) for subject, calls in tools.items()}
    likely = [subject for subject, rate in rates.items() if rate > settings.for_tool(*subject[:2]).alert_error_rate]
    for subject, failures in _failures_of(recordings, likely).items():
        if subject in tools:
            tools[subject].fetched = failures


def _add_admissions(servers: dict[str, ServerFigures], recordings: Recordings) -> None:
    rejected: dict[str, list[Call]] = {}
    if not recordings.tuples(f"SELECT 1 FROM {{requests}} WHERE {IS_REJECTED} LIMIT 1"):
        return
    for at, event in recordings.events(f"FROM {{events}} WHERE event = 'rpc' AND contains(line, '{AUTH_REJECTED}')"):
        if is_rejection(event) and not event.history and (call := counted_rejection(at, event)):
            rejected.setdefault(call.server, []).append(call)
    if not rejected:
        return
    rows = recordings.tuples(f"""
        SELECT server, count(*), max(time) FROM (
            SELECT server, time FROM {{calls}} WHERE NOT history
            UNION ALL SELECT server, time FROM {{events}} WHERE event = 'rpc' AND (line ->> 'sender') = 'client'
            AND (line ->> 'error_type') IS DISTINCT FROM '{AUTH_REJECTED}'
            AND (line ->> 'history') IS DISTINCT FROM 'true' AND (line ->> 'source') IS DISTINCT FROM 'replay'
        ) GROUP BY server
    """)
    accepted = {server: (count, last) for server, count, last in rows}
    for server, calls in rejected.items():
        count, last = accepted.get(server, (0, 0))
        servers.setdefault(server, ServerFigures(server)).admissions = Admissions(calls, last, partial(int, count))
