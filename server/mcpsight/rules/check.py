"""Whether anything in the selected recordings would notify a person."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import msgspec

from mcpsight.events import AUTH_REJECTED, OTHER_TOOL, GapEvent, HeartbeatEvent, RpcEvent
from mcpsight.log.files import ReadError
from mcpsight.model.calls import READS
from mcpsight.query import events, groups, sql
from mcpsight.query.figures import Totals, totals
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import period_around
from mcpsight.rules import RULES
from mcpsight.rules.figures import (
    HISTORY,
    HISTORY_ENDS,
    NOTICEABLE_MS,
    POLLED_WITHIN,
    RUN_WITHIN,
    Admissions,
    Figures,
    Run,
    ServerFigures,
    Tally,
)
from mcpsight.rules.findings import LONG_CALLS_WITHIN, LongCalls, is_long_success, rule_for
from mcpsight.rules.latency import tells_of_polling
from mcpsight.rules.recorders import REMEMBERED, silent_for
from mcpsight.settings import Settings

_Subject = tuple[str, str, bool]
"""A server, a tool's label or a method, and whether it is a method."""
_SUBJECT = f"server, coalesce(method, tool_label, tool_name, '{OTHER_TOOL}') AS label, method IS NOT NULL AS is_method"
_IS_REJECTED = f"error_type IS NOT DISTINCT FROM '{AUTH_REJECTED}'"
_JUDGED = f"""(
    SELECT {_SUBJECT}, time, is_error, blame, cause, chain_id, if(waited, NULL, duration_ms) AS took
    FROM ({{calls}} UNION ALL BY NAME (FROM {{requests}} WHERE method IN {sql.texts(READS)} AND NOT ({_IS_REJECTED})))
    WHERE NOT history
)"""
_EACH = "OVER (PARTITION BY server, label, is_method)"


class Alert(msgspec.Struct):
    rule: str
    server: str
    tool_name: str | None
    summary: str
    chain_id: str | None


class Verdict(Totals):
    ok: bool
    alerts: list[Alert]
    findings: list[groups.FindingGroup]


def check(recordings: Recordings, settings: Settings, now: float | None = None) -> Verdict:
    """All that is selected is one window. With `now`, that is the alert window which ends then, as in `watch`."""
    figures = _figures(recordings, now)
    servers = _by_server(figures, recordings, now)
    alerts = _alerts(servers, settings)
    if alerts and now is not None:
        # Time alone begins no incident, as when a tool's older, good calls leave the window.
        longer = _last(recordings, 2 * settings.alert_window, now)
        until_last_call = f"(FROM {_JUDGED} QUALIFY time > max(time) {_EACH} - {settings.alert_window})"
        for subject, tally in _tallies(longer, until_last_call).items():
            figures.get(subject, Figures()).recent = tally
        held = {(alert.rule, alert.server, alert.tool_name) for alert in _alerts(servers, settings)}
        alerts = [alert for alert in alerts if (alert.rule, alert.server, alert.tool_name) in held]
    findings = _findings(recordings, settings)
    return Verdict(
        **msgspec.structs.asdict(totals(recordings)), ok=not (alerts or findings), alerts=alerts, findings=findings
    )


def _alerts(servers: dict[str, ServerFigures], settings: Settings) -> list[Alert]:
    return [
        Alert(rule.name, name, breach.subject, breach.summary, breach.chain_id)
        for name, server in sorted(servers.items())
        for rule in RULES
        for breach in (rule.test(server, settings) if rule.test else ())
    ]


def _between(recordings: Recordings, since: float, until: float) -> Recordings:
    period = period_around(since, until, 0)
    return recordings.narrowed(recordings.selection._replace(since=period.since, until=period.until))


def _last(recordings: Recordings, seconds: float, now: float | None) -> Recordings:
    return recordings if now is None else _between(recordings, now - seconds, now)


def _figures(recordings: Recordings, now: float | None) -> dict[_Subject, Figures]:
    if not (recent := _tallies(recordings)):
        return {}
    usual, runs = _history(recordings), _runs(_last(recordings, RUN_WITHIN, now))
    polls = filter(tells_of_polling, events.findings(_last(recordings, POLLED_WITHIN, now)))
    polled = {(poll.server, poll.label, False) for poll in polls}
    return {
        subject: Figures(tally, usual.get(subject, Tally()), runs.get(subject, Run()), subject in polled)
        for subject, tally in recent.items()
    }


def _by_server(figures: dict[_Subject, Figures], recordings: Recordings, now: float | None) -> dict[str, ServerFigures]:
    servers: dict[str, ServerFigures] = {}

    def server(name: str) -> ServerFigures:
        return servers.setdefault(name, ServerFigures(name))

    for (name, label, is_method), its in figures.items():
        (server(name).methods if is_method else server(name).tools)[label] = its
    for name, admissions in _admissions(recordings).items():
        server(name).admissions = admissions
    for _, gap in events.of_kind(recordings, GapEvent):
        if isinstance(gap, GapEvent) and not gap.history:
            server(gap.server).dropped += gap.dropped
    for name, seconds in _silences(recordings, now).items() if now is not None else ():
        server(name).silent_for = seconds
    return servers


def _tallies(recordings: Recordings, calls: str = _JUDGED) -> dict[_Subject, Tally]:
    rows = recordings.tuples(f"""
        SELECT server, label, is_method, count(*), count_if(is_error), count(*) FILTER (is_error AND blame = 'server'),
            count(took), count(*) FILTER (took > {NOTICEABLE_MS}), quantile_cont(took, 0.95),
            histogram(blame || ' ' || cause) FILTER (is_error),
            arg_max(chain_id, (blame = 'server', time)) FILTER (is_error), arg_max(chain_id, took)
        FROM {calls} GROUP BY ALL ORDER BY server, label
    """)
    tallies = {}
    for server, label, is_method, *counts, causes, failed_chain, slow_chain in rows:
        by_why = {why.partition(" ")[::2]: times for why, times in (causes or {}).items()}
        tallies[server, label, is_method] = replace(
            Tally(*counts), causes=by_why, failed_chain=failed_chain, slow_chain=slow_chain
        )
    return tallies


def _history(recordings: Recordings) -> dict[_Subject, Tally]:
    """None comes before a selection that has no start."""
    if recordings.selection.since:
        start, end = recordings.selection.span
        until = min(start, (end if recordings.selection.until else time.time()) - HISTORY_ENDS)
        with suppress(ReadError):  # A damaged day before the selection must not stop its answer.
            return _tallies(_between(recordings, until - HISTORY, until))
    return {}


def _runs(recordings: Recordings) -> dict[_Subject, Run]:
    rows = recordings.tuples(f"""
        SELECT server, label, is_method, count(*), max(time) - min(time), mode(cause), arg_max(chain_id, time) FROM (
            FROM (FROM {_JUDGED} WHERE is_error AND blame = 'server') JOIN (
                SELECT server, label, is_method, max(time) AS last, max(time) FILTER (NOT is_error) AS last_success
                FROM {_JUDGED} GROUP BY ALL
            ) USING (server, label, is_method)
        ) WHERE time > greatest(last_success, last - {RUN_WITHIN}) GROUP BY ALL
    """)
    return {(server, label, is_method): Run(*run) for server, label, is_method, *run in rows}


def _admissions(recordings: Recordings) -> dict[str, Admissions]:
    rejected = f"SELECT server, list(time) FROM {{requests}} WHERE {_IS_REJECTED} AND NOT history GROUP BY ALL"
    if not (rejections := recordings.tuples(rejected)):
        return {}
    calls = recordings.tuples("SELECT server, count(*), max(time) FROM {calls} WHERE NOT history GROUP BY ALL")
    accepted = {server: (count, last) for server, count, last in calls}
    for at, event in events.of_kind(recordings, RpcEvent):
        is_live = not (event.history or event.source == "replay")
        if isinstance(event, RpcEvent) and is_live and event.sender == "client" and event.error_type != AUTH_REJECTED:
            count, last = accepted.get(event.server, (0, 0))
            accepted[event.server] = count + 1, max(last, at)
    found = {}
    for server, times in rejections:
        count, last = accepted.get(server, (0, 0))
        found[server] = Admissions(count, len(times), sum(at > last for at in times))
    return found


def _silences(recordings: Recordings, now: float) -> dict[str, float | None]:
    newest: defaultdict[str, dict[str, tuple[float, str]]] = defaultdict(dict)
    with suppress(ReadError):
        for at, beat in events.of_kind(_between(recordings, now - REMEMBERED, now), HeartbeatEvent):
            if isinstance(beat, HeartbeatEvent):
                newest[beat.server][beat.tap] = at, beat.phase
    return {server: silent_for(beats, now) for server, beats in newest.items()}


def _findings(recordings: Recordings, settings: Settings) -> list[groups.FindingGroup]:
    found = [finding for finding in events.findings(recordings) if finding.is_above_info]
    took: defaultdict[tuple[str, str | None], list[float]] = defaultdict(list)
    if any(finding.duration_ms for finding in found):
        with suppress(ReadError):
            past = _between(recordings, found[0].time - LONG_CALLS_WITHIN, recordings.selection.span[1])
            for each in filter(is_long_success, events.findings(past)):
                took[each.server, each.label].append(each.duration_ms or 0)
    long_calls = defaultdict(lambda: LongCalls.of([]), {tool: LongCalls.of(some) for tool, some in took.items()})
    notifying = {
        (each.anomaly, each.severity, each.server, each.tool_name, each.rule)
        for each in found
        if rule_for(each, long_calls[each.server, each.label], settings)
    }
    return [
        group
        for group in (groups.findings(recordings) if notifying else ())
        if (group.anomaly, group.severity, group.server, group.tool_name, group.rule) in notifying
    ]
