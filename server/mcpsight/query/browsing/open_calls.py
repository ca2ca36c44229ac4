"""Which of the calls with no end are still running. The others were lost when their recorder was killed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mcpsight.events import FindingEvent, SessionEvent
from mcpsight.model.calls import Call
from mcpsight.query import sql
from mcpsight.query.browsing.calls import unended
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import period_around
from mcpsight.record.process import is_running
from mcpsight.settings import Settings

_LONGEST_SECONDS = 86400
_MOST_CALLS = 5000
_GRACE_SECONDS = 60
"""How late a live recorder may be with a heartbeat or a finding."""
_WARNING_AFTER = 4
"""A hang's warning comes after this many times the silence of its first finding."""


Hang = tuple[float, FindingEvent]


class OpenCall(NamedTuple):
    call: Call
    hangs: list[Hang]
    """Its `hung_call` findings with their times, in order."""


class _Instance(NamedTuple):
    """A recorder that sends heartbeats."""

    first: float
    last: float
    interval: float
    has_stopped: bool

    def was_running(self, time: float) -> bool:
        return self.first - 1 <= time <= self.last + (0 if self.has_stopped else self.interval + _GRACE_SECONDS)


def open_calls(recordings: Recordings, settings: Settings, now: float) -> list[OpenCall]:
    """The oldest first. They are of the selected server, tool and callers, whatever time is selected."""
    day = period_around(now - _LONGEST_SECONDS, float("inf"))
    lately = recordings.narrowed(recordings.selection._replace(since=day.since, until=None))
    calls = list(lately.each_call(f"FROM (FROM {unended(lately)} ORDER BY time DESC LIMIT {_MOST_CALLS})"))
    if not calls:
        return []
    everything = recordings.narrowed(day)
    sessions, hangs, instances = _sessions(everything, calls), _hangs(everything, calls), _instances(everything)
    found = []
    for call in {(call.server, call.span_id or call.request_id, call.time): call for call in calls}.values():
        # The surest evidence comes first.
        is_alive = _process_runs(sessions[call.session_id])
        if is_alive is None:
            is_alive = _heartbeats_go_on(call, instances[call.server], now)
        if is_alive is None:
            is_alive = _findings_are_on_time(call, hangs[call.span_id], settings, now)
        if is_alive:
            found.append(OpenCall(call, hangs[call.span_id]))
    return found


def _process_runs(session: Sequence[tuple[float, SessionEvent]]) -> bool | None:
    """Several workers may serve one session."""
    newest = {event.process: (time, event.phase) for time, event in session}
    answers = {
        False if phase == "end" else is_running(process, time) if process else None
        for process, (time, phase) in newest.items()
    }
    return True if True in answers else False if answers == {False} else None


def _heartbeats_go_on(call: Call, instances: Sequence[_Instance], now: float) -> bool | None:
    candidates = [each for each in instances if each.was_running(call.started)]
    return any(each.was_running(now) for each in candidates) if candidates else None


def _findings_are_on_time(call: Call, hangs: Sequence[Hang], settings: Settings, now: float) -> bool:
    """A live recorder reports a silent call twice: as info, and then as a warning."""
    latest = hangs[-1][1] if hangs else None
    if latest and latest.severity != "info":
        return True
    hung_after = settings.for_tool(call.server, call.tool_name).hung_after
    due = _WARNING_AFTER * (latest.duration_ms or 0) / 1000 if latest else hung_after
    return now - call.started < due + _GRACE_SECONDS


def _sessions(recordings: Recordings, calls: Sequence[Call]) -> dict[str | None, list[tuple[float, SessionEvent]]]:
    found = defaultdict(list)
    ids = sql.texts({call.session_id or "" for call in calls})
    for time, event in recordings.events(f"FROM {{every_event}} WHERE event = 'session' AND session_id IN {ids}"):
        if isinstance(event, SessionEvent):
            found[event.session_id].append((time, event))
    return found


def _hangs(recordings: Recordings, calls: Sequence[Call]) -> dict[str | None, list[Hang]]:
    found = defaultdict(list)
    ids = sql.texts({call.span_id or "" for call in calls})
    for time, event in recordings.events(f"FROM {{events}} WHERE anomaly = 'hung_call' AND span_id IN {ids}"):
        if isinstance(event, FindingEvent):
            found[event.span_id].append((time, event))
    return found


def _instances(recordings: Recordings) -> dict[str, list[_Instance]]:
    found = defaultdict(list)
    for server, first, last, interval, phase in recordings.tuples("""
        SELECT server, min(time), max(time), try_cast(arg_max(line, time)->>'interval_s' AS DOUBLE),
            arg_max(line, time)->>'phase'
        FROM {events} WHERE event = 'heartbeat' AND (line->>'tap') NOT IN ('probe', 'shipper')
        GROUP BY server, line->>'instance'
    """):
        found[server].append(_Instance(first, last, interval or 0, phase == "stopped"))
    return found
