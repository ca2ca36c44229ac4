"""The verdict at one moment. The evaluator gets the events of its window one by one, and the rest as sums."""

from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple

from mcpsight.events import Event
from mcpsight.log.files import ReadError
from mcpsight.log.lines import TimedEvent
from mcpsight.model.assembly import assemble
from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.query.recordings import Recordings
from mcpsight.rules.alert import Alert
from mcpsight.rules.availability import REMEMBERED
from mcpsight.rules.baseline import PERIOD, usual_periods
from mcpsight.rules.figures import DAY, NOTICEABLE_MS, RUN_WITHIN, took_ms
from mcpsight.rules.recorded import reading
from mcpsight.rules.recorded.reading import IS_REJECTED, between
from mcpsight.rules.recorded.uptime import load_uptime, new_evaluator
from mcpsight.rules.requests import is_rejection
from mcpsight.settings import Settings


class Look(NamedTuple):
    alerts: list[Alert]
    """Outages first."""
    findings: list[Finding]
    """Those that would notify a person."""
    doubts: list[str]
    """A sentence for each server that cannot answer, but may only be restarting."""


def firing(recordings: Recordings, settings: Settings, now: float) -> list[Alert]:
    """The alerts that hold at `now`, outages first. The selection's times play no part."""
    return look(recordings, settings, now).alerts


def look(recordings: Recordings, settings: Settings, now: float) -> Look:
    start = now - 2 * settings.alert_window
    evaluator = new_evaluator(recordings, settings, now - REMEMBERED, now)
    recent = between(recordings, start, now)
    calls = reading.calls_in(
        recent, f"(FROM ({{calls}} UNION ALL BY NAME {{requests}}) WHERE NOT (history OR {IS_REJECTED}))"
    )
    lines = recent.events("FROM {events} WHERE event IN ('anomaly', 'gap', 'heartbeat', 'rpc', 'session', 'tools')")
    others, rejections = assemble(lines), [line for line in lines if is_rejection(line.event)]
    findings = [each for each in others.findings if each.is_above_info and each.time > now - settings.alert_window]

    load_uptime(evaluator, recordings, settings, start, start)
    reading.load_runs(evaluator, between(recordings, now - RUN_WITHIN, start))
    reading.load_context(evaluator, recordings, findings, start, now)
    with suppress(ReadError):
        if findings or any(map(_is_noticeable, calls)):
            earlier = between(recordings, start - DAY, start)
            for finding in reading.findings_in(earlier, "severity <> 'info' OR anomaly = 'loop'"):
                evaluator.window(finding.server).add_finding(finding)
    for time, seen in sorted(_timed(calls, others.findings, others.others + rejections), key=itemgetter(0)):
        evaluator.add_event(time, seen, now, is_new=False)
    if recordings.selection.tool or recordings.selection.names_callers:
        # The events that such a selection leaves out are those that show whether a server is up.
        whole = new_evaluator(recordings, settings, now - REMEMBERED, now)
        load_uptime(whole, recordings, settings, start, now)
        for name in whole.servers:
            evaluator.window(name).availability = whole.window(name).availability
    alerts = evaluator.current_alerts(now)
    if reading.load_baselines_read(evaluator, between(recordings, usual_periods(now).start * PERIOD, start)):
        alerts = evaluator.current_alerts(now)
    return Look(alerts, evaluator.notifying(findings), evaluator.doubts(now))


def _timed(
    calls: list[Call], findings: list[Finding], events: list[TimedEvent]
) -> Iterator[tuple[float, Call | Finding | Event]]:
    yield from ((each.time, each) for each in calls)
    yield from ((each.time, each) for each in findings)
    yield from events


def _is_noticeable(call: Call) -> bool:
    return (took_ms(call) or 0) > NOTICEABLE_MS
