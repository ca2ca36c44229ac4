"""Follows Loki for the evaluator, and lets it judge only when all that was shipped has been read."""

from collections import deque
from collections.abc import Callable

import msgspec

from mcpsight.backends.api import LoginError, ServiceError
from mcpsight.backends.loki import NANOSECONDS, Row
from mcpsight.events import Event, FindingEvent, HeartbeatEvent, to_line
from mcpsight.hashing import digest
from mcpsight.log.lines import TimedEvent, read_lines
from mcpsight.watch.alerts.incidents import Incidents
from mcpsight.watch.alerts.notices import Notice
from mcpsight.watch.base import Blindness, ReaderStatus, SinkGroup
from mcpsight.watch.channels.dispatch import BLIND_RULE
from mcpsight.watch.loki.lines import NewLines
from mcpsight.watch.loki.schedule import FINDINGS_MAY_BE_LATE, USUAL_DELAY, Purpose, Schedule
from mcpsight.watch.loki.shipping import Shipping
from mcpsight.watch.loki.source import LokiSource
from mcpsight.watch.state import StateFile

_POLL_EVERY = 5.0
_TELL_AFTER = 60.0
# A shipper sends its files side by side, so its first line after a break does not mean that the backlog is in.
_TIME_FOR_A_BACKLOG = 15.0
_MOST_FROM_PROBES = 10_000


class _State(msgspec.Struct):
    source: str
    """A hash of the selector and the tenant."""
    read_until: float | None = None
    judged: float | None = None
    has_had_lines: bool = False
    findings: dict[str, int] = {}
    told_blind: bool = False


class LokiReader:
    name = "incidents"

    def __init__(self, source: LokiSource, incidents: Incidents, tell: Callable[[list[Notice]], None]) -> None:
        self._source, self._incidents, self._tell = source, incidents, tell
        self._group = SinkGroup(incidents)
        first = _State(digest(f"{source.selector} {source.tenant}"))
        self._file = StateFile(incidents.settings.home, "loki", first, incidents.complain)
        if self._file.value.source != first.source:
            self._file.value = msgspec.structs.replace(first, told_blind=self._file.value.told_blind)
        self._state = self._file.value
        self.status = ReaderStatus(judged=self._state.judged, lines_read=0)
        self._poll_every = max(1.0, min(_POLL_EVERY, incidents.settings.alert_window / 5))
        self._schedule = Schedule(source, incidents.settings.alert_window)
        self._lines, self._shipping = NewLines(self._state.findings), Shipping(source)
        self._from_probes: deque[Event] = deque(maxlen=_MOST_FROM_PROBES)
        self._round_began: float | None = None
        self._is_extra_round = False
        self._recall_between = 0.0, 0.0
        """In the first round after a restart, the lines of this period were judged by the earlier run."""
        self._paused_until = 0.0
        self._blind_since: float | None = None
        self._awaits_lines = False

    def take_from_probe(self, events: list[Event]) -> None:
        """From any thread. A probe's verdict must count when nothing gets through Loki."""
        self._from_probes.extend(events)

    def step(self, now: float) -> bool:
        if 0 < self._paused_until - now <= _TIME_FOR_A_BACKLOG:
            return False
        try:
            if self._awaits_lines:
                self._look_for_lines(now)
                return False
            if self._schedule.is_done:
                self._begin_round(now)
            self._take(*self._schedule.next_page(), now)
            if not self._schedule.is_done:
                return True
            self._end_round(now)
        except ServiceError as error:
            if not self._awaits_lines:
                self._schedule.ask_for_less()
            advice = " Check --loki-user, its password and --loki-tenant." if isinstance(error, LoginError) else ""
            self._incidents.complain(f"{error}{advice}")
            self._be_blind(now, "loki_unreadable", f"{error}{advice}")
        return False

    def finish(self) -> None:
        self._group.save()
        self._file.save()

    def _look_for_lines(self, now: float) -> None:
        """Reading goes on only when shipping does. An empty stretch would otherwise be judged as quiet."""
        self._shipping.look(now, has_just_looked=self.status.blind == "loki_gets_nothing")
        if self._shipping.is_overdue(now):
            self._be_blind(now, "loki_gets_nothing", self._shipping.problem())
        else:
            self._awaits_lines, self._paused_until = False, now + _TIME_FOR_A_BACKLOG

    def _begin_round(self, now: float) -> None:
        is_first, self._round_began = self._round_began is None, now
        read_until = min(self._state.read_until or now, now)
        if not is_first:
            self._schedule.plan_round(now, read_until, is_thorough=self._blind_since is not None)
        elif self._state.read_until is None:
            self._schedule.plan_first_start(now)
        else:
            self._recall_between = self._incidents.recalls_from(now), read_until
            self._schedule.plan_restart(now, *self._recall_between)

    def _take(self, purpose: Purpose, rows: list[Row], now: float) -> None:
        self.status.lines_read = (self.status.lines_read or 0) + len(rows)
        recall_from, judged_until = self._recall_between
        recalled: list[TimedEvent] = []
        new: list[TimedEvent] = []
        for row in rows:
            if not (entry := self._lines.event_of(row)):
                continue
            time, event = row.nanosecond / NANOSECONDS, entry.event
            if purpose == "events":
                self._state.has_had_lines = True
                # After a break, a line that is new to us may have arrived long ago.
                self._shipping.see(row.nanosecond, event, arrived=min(time, now) if self.status.blind else now)
            if isinstance(event, FindingEvent) and event.severity != "info":
                is_new = self._lines.is_new_finding(event, row.nanosecond)
            else:
                is_new = purpose != "late_findings" and time >= judged_until
            if is_new:
                new.append(entry)
            elif recall_from < time < judged_until:
                recalled.append(entry)
        self._group.hand_out(recalled, now, recalled=True)
        self._group.hand_out(new, now)
        if rows and purpose == "events":
            self._forget(rows[0].nanosecond / NANOSECONDS)

    def _forget(self, read_until: float) -> None:
        self._lines.forget(read_until - self._schedule.longest_reach - 60, read_until - FINDINGS_MAY_BE_LATE - 60)

    def _end_round(self, now: float) -> None:
        state, began = self._state, self._round_began or now
        self._recall_between = 0.0, 0.0
        # After a long catch-up, one more round reads what came meanwhile, before any verdict.
        self._is_extra_round = bool(self.status.blind) and now - began > USUAL_DELAY and not self._is_extra_round
        state.read_until = max(state.read_until or 0, self._shipping.heard) or began
        if self._shipping.is_overdue(began):
            self._shipping.look(began, has_just_looked=False)
        if self._shipping.is_overdue(began):
            self._be_blind(now, "loki_gets_nothing", self._shipping.problem())
            return
        state.read_until = began
        if self._is_extra_round:
            return
        self._forget(began)
        self._take_from_probes(now)
        self._group.caught_up(began)
        if state.has_had_lines:
            self._know(began)
        else:
            problem = f"No event in Loki matches {self._source.selector}. Check --loki-selector and --loki-tenant."
            self._note_blindness(now, "loki_gets_nothing", problem)
        self._paused_until = began + self._poll_every
        self.finish()

    def _take_from_probes(self, now: float, is_blind: bool = False) -> None:
        """While blind, heartbeats are only recalled, and findings wait: a new event would move the clock on."""
        events = [self._from_probes.popleft() for _ in range(len(self._from_probes))]
        if is_blind:
            self._from_probes += (event for event in events if not isinstance(event, HeartbeatEvent))
            events = [event for event in events if isinstance(event, HeartbeatEvent)]
        # The same lines may come back through Loki. A heartbeat can be heard twice, and a finding is known again.
        self._group.hand_out(read_lines([to_line(event) for event in events]), now, recalled=is_blind)

    def _be_blind(self, now: float, kind: Blindness, problem: str) -> None:
        self._take_from_probes(now, is_blind=True)
        self._incidents.blind(now)
        self._note_blindness(now, kind, problem)
        self._awaits_lines, self._paused_until = True, now + self._poll_every
        self.finish()

    def _note_blindness(self, now: float, kind: Blindness, problem: str) -> None:
        self.status.blind = kind
        if self._blind_since is None:
            self._blind_since = now
        if now - self._blind_since >= _TELL_AFTER and not self._state.told_blind:
            self._tell([_notice(now, f"{problem} Until that is mended, no alert is resolved and few can begin.")])
            self._state.told_blind = True

    def _know(self, now: float) -> None:
        self.status.blind = self._blind_since = None
        self.status.judged = self._state.judged = now
        if self._state.told_blind:
            self._tell([_notice(now, "Loki's lines can be read again, and what was missed has been judged.", True)])
            self._state.told_blind = False


def _notice(now: float, text: str, resolved: bool = False) -> Notice:
    return Notice(
        now, "Alerts are blind", "critical", "", None, text, resolved=resolved, rule=BLIND_RULE, key=BLIND_RULE
    )
