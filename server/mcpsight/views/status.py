"""What a report shows besides its sums: outages, objectives, silences, and which calls are still running."""

import math
from collections.abc import Sequence

import msgspec

from mcpsight import silences
from mcpsight.model.documents import timestamp
from mcpsight.query import objectives
from mcpsight.query.browsing.open_calls import open_calls
from mcpsight.query.recordings import Recordings
from mcpsight.query.report import Report
from mcpsight.query.selection import Selection, period_around
from mcpsight.rules import recorded
from mcpsight.rules.findings import rule_of
from mcpsight.settings import Settings
from mcpsight.silences import Silence


class Downtime(msgspec.Struct):
    """One outage, with its times written out."""

    server: str
    kind: str
    summary: str
    since: str
    until: str | None
    """None while the server is still down."""
    seconds: float
    """Within the selected period."""
    silenced: bool = False
    silence: str | None = None
    """Until when, and why."""


class Availability(objectives.Objective):
    seconds_down: float = 0
    """In the same 30 days. Calls that never arrived are in no availability, so this is shown beside it."""


class ServiceStatus(msgspec.Struct):
    outages: list[Downtime] = []
    """Those that still last come first, and then the newest."""
    objectives: list[Availability] = []
    open_calls: int | None = None
    """How many of the report's unended calls are still running. The rest were lost with their recorder."""

    @property
    def down(self) -> list[Downtime]:
        return [outage for outage in self.outages if outage.until is None]


def status_of(recordings: Recordings, settings: Settings, now: float, report: Report | None = None) -> ServiceStatus:
    """Also marks the groups of `report` that are silenced, and counts their calls that still hang."""
    status = ServiceStatus(downtimes(recordings, settings, now), availability(recordings, settings, now))
    if report:
        status.open_calls = _count_open(report, recordings, settings, now)
    if report and (active := silences.active(settings.home, now)):
        _mark_silenced(report, active)
    return status


def downtimes(recordings: Recordings, settings: Settings, now: float) -> list[Downtime]:
    """An outage hits every tool and caller, so only the selected period and server count."""
    selection, active = recordings.selection, silences.active(settings.home, now)
    whole = recordings.narrowed(Selection(selection.since, selection.until, selection.server))
    found = []
    for each in sorted(recorded.outages(whole, settings, now), key=lambda each: (each.until is not None, -each.since)):
        until = None if each.until is None else timestamp(each.until)
        found.append(Downtime(each.server, each.kind, each.summary, timestamp(each.since), until, each.seconds))
        if until is None and (silence := silences.covering(active, each.server, None, "server_down")):
            found[-1].silenced, found[-1].silence = True, silence.note
    return found


def down_at(recordings: Recordings, settings: Settings, now: float) -> list[Downtime]:
    """The selected servers that are down at that time, whatever period is selected."""
    moment = period_around(now, math.inf)._replace(server=recordings.selection.server)
    return [each for each in downtimes(recordings.narrowed(moment), settings, now) if each.until is None]


def availability(recordings: Recordings, settings: Settings, now: float) -> list[Availability]:
    found = [Availability(*msgspec.structs.astuple(each)) for each in objectives.objectives(recordings, settings)]
    month = recordings.narrowed(objectives.period_of(recordings.selection))
    outages = recorded.outages(month, settings, now) if found else []
    for each in found:
        each.seconds_down = sum(outage.seconds for outage in outages if outage.server == each.server)
    return found


def _count_open(report: Report, recordings: Recordings, settings: Settings, now: float) -> int:
    hung = [group for group in report.findings if group.anomaly == "hung_call"]
    running = open_calls(recordings, settings, now) if report.unended or hung else []
    since, until = recordings.selection.span
    for group in hung:
        group.still_open = sum(
            (call.server, call.tool_name) == (group.server, group.tool_name)
            and any(hang.severity == group.severity and since <= time < until for time, hang in hangs)
            for call, hangs in running
        )
    return sum(since <= each.call.time < until for each in running)


def _mark_silenced(report: Report, active: Sequence[Silence]) -> None:
    for finding in report.findings:
        rule = rule_of(finding.anomaly, finding.severity).name
        if silence := silences.covering(active, finding.server, finding.tool_name, rule):
            finding.silenced, finding.silence = True, silence.note
    for failure in (*report.failures, *report.failed_requests):
        name = None if failure.method else "error_rate"
        if silence := silences.covering(active, failure.server, failure.method or failure.tool_name, name):
            failure.silenced, failure.silence = True, silence.note
