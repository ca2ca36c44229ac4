"""What to read from Loki in each round.

Loki finds lines by their own time, not by when they arrived. So the recent past is read again and again for lines
that came late: a short reach often, and a long one seldom. In all, a line is fetched about 25 times.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from mcpsight.backends.loki import DAY, HOUR, NANOSECONDS, Row
from mcpsight.rules.baseline import REACH
from mcpsight.watch.loki.source import LokiSource

FINDINGS_MAY_BE_LATE = 6 * HOUR
CLOCKS_DIFFER_BY = 5.0
USUAL_DELAY = 10.0
"""Nearly every line is in Loki within this time."""
_FINDINGS_REACH, _HEARTBEATS_REACH = 7 * DAY, 2 * DAY
_SHORTEST_SPAN = 120

Purpose = Literal["events", "history", "late_findings"]


@dataclass
class _Sweep:
    """Reads the last `reach` seconds again."""

    reach: float
    every: float
    last: float = 0

    def take_turn(self, now: float) -> bool:
        if is_due := abs(now - self.last) >= self.every:
            self.last = now
        return is_due


@dataclass
class _Span:
    """What is still to be read of one query, in nanoseconds."""

    purpose: Purpose
    query: str
    start: int
    end: int
    pages: Iterator[list[Row]] | None = None


class Schedule:
    def __init__(self, source: LokiSource, alert_window: float) -> None:
        self._source = source
        self._recent = _Sweep(reach := max(300.0, alert_window), reach / 15)
        self._widest = _Sweep(reach := max(HOUR, 2 * alert_window), reach / 6)
        self._findings = _Sweep(FINDINGS_MAY_BE_LATE, 30)
        self._unread: deque[_Span] = deque()

    @property
    def is_done(self) -> bool:
        return not self._unread

    @property
    def longest_reach(self) -> float:
        return self._widest.reach

    def plan_first_start(self, now: float) -> None:
        """What the baselines need. Older days are searched only by our labels, which keeps that cheap."""
        findings, rare = self._source.narrowed('event="anomaly"'), self._source.narrowed('event=~"anomaly|heartbeat"')
        self._add("history", findings, now - _FINDINGS_REACH, now - _HEARTBEATS_REACH)
        self._add("history", rare, now - _HEARTBEATS_REACH, now - REACH)
        self.plan_restart(now, now - REACH, now)

    def plan_restart(self, now: float, since: float, read_until: float) -> None:
        """All that a later sweep will cover is read again, so that those lines are known then."""
        self._recent.last = self._widest.last = now
        self._add_events(min(since, read_until - self._widest.reach), now)

    def plan_round(self, now: float, read_until: float, is_thorough: bool) -> None:
        sweeps = (sweep.reach for sweep in (self._recent, self._widest) if sweep.take_turn(now))
        since = read_until - max([self._recent.reach if is_thorough else USUAL_DELAY, *sweeps])
        if self._findings.take_turn(now):
            findings = self._source.narrowed('event="anomaly", history!="true"')
            self._add("late_findings", findings, now - self._findings.reach, since)
        self._add_events(since, now)

    def next_page(self) -> tuple[Purpose, list[Row]]:
        """Raises ServiceError, and can then be called again."""
        span = self._unread[0]
        # An error ends the iterator, so it is put back only after a page has come.
        pages, span.pages = span.pages or self._source.loki.pages(span.query, span.start, span.end), None
        if (rows := next(pages, None)) is None:
            self._unread.popleft()
        elif rows:
            span.start = rows[0].nanosecond
        span.pages = pages
        return span.purpose, rows or []

    def ask_for_less(self) -> None:
        """After an error: the query may have been too long for this Loki's limits or its speed."""
        if self._unread and (span := self._unread[0]).end - span.start > _SHORTEST_SPAN * NANOSECONDS:
            middle = (span.start + span.end) // 2
            self._unread.insert(1, _Span(span.purpose, span.query, middle, span.end))
            span.end, span.pages = middle, None

    def _add_events(self, since: float, now: float) -> None:
        self._add("events", self._source.events, max(since, now - REACH), now + CLOCKS_DIFFER_BY)

    def _add(self, purpose: Purpose, query: str, since: float, until: float) -> None:
        start, end = int(since * NANOSECONDS), int(until * NANOSECONDS)
        step = (HOUR if purpose == "events" else DAY) * NANOSECONDS
        self._unread += (_Span(purpose, query, first, min(first + step, end)) for first in range(start, end, step))
