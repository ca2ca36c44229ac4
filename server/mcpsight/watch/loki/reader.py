"""Follows Loki for the evaluator.

Loki finds lines by their own time, not by when they arrived. So the recent past is read again and again for lines
that came late: a short reach often, and a long one seldom. In all, a line is read about 25 times.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from mcpsight.backends.api import LoginError, ServiceError
from mcpsight.backends.loki import DAY, HOUR, NANOSECONDS, Row
from mcpsight.events import Event, FindingEvent, HeartbeatEvent, to_line
from mcpsight.hashing import digest
from mcpsight.log.lines import TimedEvent, read_lines
from mcpsight.record.detectors.base import listed
from mcpsight.rules.baseline import REACH
from mcpsight.watch.alerts.incidents import Incidents
from mcpsight.watch.alerts.notices import Notice
from mcpsight.watch.base import Blindness, SinkGroup, Status
from mcpsight.watch.channels.dispatch import BLIND_RULE
from mcpsight.watch.loki.lines import NewLines
from mcpsight.watch.loki.shipping import Shipping
from mcpsight.watch.loki.source import Source
from mcpsight.watch.state import StateFile

_POLL_EVERY, _POLL_OVERLAP = 5.0, 10.0
_CLOCKS_DIFFER_BY = 5.0
_FINDINGS_MAY_BE_LATE = 6 * HOUR
_FINDINGS_REACH, _HEARTBEATS_REACH = 7 * DAY, 2 * DAY
_SHORTEST_SPAN = 120
_TELL_AFTER = 60.0
# A shipper that is back sends its files side by side, so its first line does not mean that the backlog is in.
_TIME_FOR_A_BACKLOG = 10.0
_MOST_FROM_PROBES = 10_000


class _State(msgspec.Struct):
    source: str
    """A hash of the selector and the tenant."""
    read_until: float | None = None
    judged: float | None = None
    has_had_lines: bool = False
    findings: dict[str, int] = {}
    told_blind: bool = False


@dataclass
class _Sweep:
    """Reads the last `reach` seconds again."""

    query: str
    reach: float
    every: float
    last: float = 0


@dataclass
class _Span:
    """What is still to be read of one query, in nanoseconds."""

    query: str
    start: int
    end: int
    pages: Iterator[list[Row]] | None = None


def _spans(query: str, since: float, until: float, longest: int = HOUR) -> Iterator[_Span]:
    """In pieces, since Loki limits how long a query may be and take."""
    start, end, step = int(since * NANOSECONDS), int(until * NANOSECONDS), longest * NANOSECONDS
    return (_Span(query, first, min(first + step, end)) for first in range(start, end, step))


class LokiReader:
    name = "incidents"

    def __init__(self, source: Source, incidents: Incidents, tell: Callable[[list[Notice]], None]) -> None:
        self._source, self._incidents, self._tell = source, incidents, tell
        self._group = SinkGroup(incidents)
        first = _State(digest(f"{source.selector} {source.tenant}"))
        self._file = StateFile(incidents.settings.home, "loki", first, incidents.complain)
        if self._file.value.source != first.source:
            self._file.value = msgspec.structs.replace(first, told_blind=self._file.value.told_blind)
        self._state = self._file.value
        self.status = Status(judged=self._state.judged, lines_read=0)
        window = incidents.settings.alert_window
        self._poll_every = max(1.0, min(_POLL_EVERY, window / 5))
        self._recent = _Sweep(source.events, reach := max(300.0, window), reach / 15)
        self._widest = _Sweep(source.events, reach := max(HOUR, 2 * window), reach / 6)
        self._findings = _Sweep(source.narrowed('event="anomaly", history!="true"'), _FINDINGS_MAY_BE_LATE, 30)
        self._lines, self._shipping = NewLines(self._state.findings), Shipping()
        self._from_probes: deque[Event] = deque(maxlen=_MOST_FROM_PROBES)
        self._unread: deque[_Span] = deque()
        self._round: float | None = None
        """When the round of reading began that is under way or was the last."""
        self._is_first_round, self._is_extra_round = True, False
        self._recall_between = 0.0, 0.0
        self._newest_line = 0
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
            if not self._unread and not self._begin_round(now):
                return False
            self._read_a_page(now)
            if self._unread:
                return True
            self._end_round(now)
        except ServiceError as error:
            self._retry_with_less()
            advice = " Check --loki-user, its password and --loki-tenant." if isinstance(error, LoginError) else ""
            self._incidents.complain(f"{error}{advice}")
            self._be_blind(now, "loki_unreadable", f"{error}{advice}")
        return False

    def finish(self) -> None:
        self._group.save()
        self._file.save()

    def _begin_round(self, now: float) -> bool:
        if self._awaits_lines:
            if self._gets_nothing(now):
                self._be_blind(now, "loki_gets_nothing", self._about_no_lines())
            else:
                self._awaits_lines, self._paused_until = False, now + _TIME_FOR_A_BACKLOG
            return False
        self._round, until = now, now + _CLOCKS_DIFFER_BY
        if self._is_first_round:
            self._plan_first_round(now, until)
            return True
        read_until = min(self._state.read_until or now, now)
        # After a spell of not knowing, the first verdict waits for the lines that came late.
        overlap = self._recent.reach if self._blind_since is not None else _POLL_OVERLAP
        for sweep in (self._findings, self._recent, self._widest):
            if abs(now - sweep.last) >= sweep.every:
                sweep.last = now
                if sweep is self._findings:
                    self._unread += _spans(sweep.query, now - sweep.reach, read_until - overlap, DAY)
                else:
                    overlap = max(overlap, sweep.reach)
        self._unread += _spans(self._source.events, max(read_until - overlap, now - REACH), until)
        return True

    def _plan_first_round(self, now: float, until: float) -> None:
        """A first start reads what the baselines need. A later one reads an hour again, to know those lines."""
        self._recent.last = self._widest.last = now
        if self._state.read_until is None:
            since = now - REACH
            self._unread += _spans(self._findings.query, now - _FINDINGS_REACH, now - _HEARTBEATS_REACH, DAY)
            older = self._source.narrowed('event=~"anomaly|heartbeat"')
            self._unread += _spans(older, now - _HEARTBEATS_REACH, since, DAY)
        else:
            read_until = min(self._state.read_until, now)
            self._recall_between = self._incidents.recalls_from(now), read_until
            since = max(now - REACH, min(self._recall_between[0], read_until - self._widest.reach))
        self._unread += _spans(self._source.events, since, until)

    def _read_a_page(self, now: float) -> None:
        span = self._unread[0]
        span.pages = span.pages or self._source.loki.pages(span.query, span.start, span.end)
        if (rows := next(span.pages, None)) is None:
            self._unread.popleft()
        elif rows:
            span.start = rows[0].nanosecond
            self._take(rows, now)
            if span.query == self._source.events:
                self._forget(span.start / NANOSECONDS)

    def _retry_with_less(self) -> None:
        """The query may have been too long for this Loki's limits or its speed."""
        if self._unread:
            span = self._unread[0]
            span.pages = None
            if span.end - span.start > _SHORTEST_SPAN * NANOSECONDS:
                middle = (span.start + span.end) // 2
                self._unread.insert(1, _Span(span.query, middle, span.end))
                span.end = middle

    def _take(self, rows: list[Row], now: float) -> None:
        self.status.lines_read = (self.status.lines_read or 0) + len(rows)
        recall_from, taken_until = self._recall_between if self._is_first_round else (0, 0)
        recalled: list[TimedEvent] = []
        new: list[TimedEvent] = []
        for row in rows:
            if not (entry := self._lines.event_of(row)):
                continue
            time, event = row.nanosecond / NANOSECONDS, entry.event
            self._shipping.heard = max(self._shipping.heard, min(time, now) if self._is_first_round else now)
            if isinstance(event, HeartbeatEvent):
                self._shipping.see(time, event)
            is_warning = isinstance(event, FindingEvent) and event.severity != "info"
            if self._lines.is_new_finding(entry, row.nanosecond) if is_warning else time >= taken_until:
                new.append(entry)
            elif recall_from < time < taken_until:
                recalled.append(entry)
        self._newest_line = max(self._newest_line, rows[-1].nanosecond)
        self._state.has_had_lines |= bool(self._shipping.heard)
        self._group.hand_out(recalled, now, recalled=True)
        self._group.hand_out(new, now)

    def _forget(self, read_until: float) -> None:
        self._lines.forget(read_until - self._widest.reach - 60, read_until - _FINDINGS_MAY_BE_LATE - 60)

    def _end_round(self, now: float) -> None:
        state, began = self._state, self._round or now
        self._is_first_round = False
        # After a long catch-up, one more round reads what came meanwhile, before any verdict.
        self._is_extra_round = bool(self.status.blind) and now - began > _POLL_OVERLAP and not self._is_extra_round
        if self._is_extra_round:
            state.read_until = began
            return
        if self._gets_nothing(began):
            state.read_until = max(state.read_until or 0, self._shipping.heard)
            self._awaits_lines = True
            self._be_blind(now, "loki_gets_nothing", self._about_no_lines())
            return
        state.read_until = began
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

    def _gets_nothing(self, now: float) -> bool:
        """Any line under the selector shows that shipping works, though it be no event."""
        shipping = self._shipping
        if shipping.is_overdue(now):
            start = max(self._newest_line + 1, int((now - HOUR) * NANOSECONDS))
            end = int((now + _CLOCKS_DIFFER_BY) * NANOSECONDS)
            if start < end and (newest := self._source.loki.newest(self._source.selector, start, end)):
                self._newest_line = newest
                shipping.heard = now if self._awaits_lines else max(shipping.heard, newest / NANOSECONDS)
        return shipping.is_overdue(now)

    def _about_no_lines(self) -> str:
        since = f"{datetime.fromtimestamp(self._shipping.heard, UTC):%Y-%m-%d %H:%M:%S} UTC"
        servers = self._shipping.servers()
        unknown = f" It is not known whether {listed(servers)} can answer." if servers else ""
        return f"No line has reached Loki since {since}. Check the shipper, such as Promtail.{unknown}"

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
        self._paused_until = now + self._poll_every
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
