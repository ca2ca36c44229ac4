"""Turns Loki's rows into events, each once, however often it was shipped or read."""

from collections import defaultdict

from mcpsight.backends.loki import NANOSECONDS, Row
from mcpsight.events import FindingEvent, HeartbeatEvent
from mcpsight.hashing import digest
from mcpsight.log.lines import TimedEvent, read_line

_MINUTE = 60 * NANOSECONDS
_EVENT_BEGINS = '{"event":'
_MOST_FINDINGS = 20_000


class NewLines:
    def __init__(self, findings: dict[str, int]) -> None:
        """`findings` has the hash and the minute of each one that was taken. It is changed in place, to be saved."""
        self._findings = findings
        self._by_minute: defaultdict[int, set[int]] = defaultdict(set)

    def event_of(self, row: Row) -> TimedEvent | None:
        """None for a line that was seen before, or is no event."""
        seen = self._by_minute[row.nanosecond // _MINUTE]
        if (number := hash(row.line)) in seen:
            return None
        seen.add(number)
        # In a pod's log, an event may follow the runtime's prefix or the server's own output.
        entry = read_line(row.line[max(0, row.line.find(_EVENT_BEGINS)) :].encode(errors="replace"))
        if entry and isinstance(entry.event, HeartbeatEvent):
            entry.event.host = row.labels.get("host")
        return entry

    def is_new_finding(self, event: FindingEvent, nanosecond: int) -> bool:
        """Across restarts too, so that one that came late is told, and no other is told twice."""
        key = digest(repr((event.timestamp, event.server, event.session_id, event.anomaly, event.span_id)))
        if key in self._findings:
            return False
        self._findings[key] = nanosecond // _MINUTE
        if len(self._findings) > _MOST_FINDINGS:
            del self._findings[next(iter(self._findings))]
        return True

    def forget(self, lines_before: float, findings_before: float) -> None:
        for minute in [minute for minute in self._by_minute if minute < lines_before // 60]:
            del self._by_minute[minute]
        for key in [key for key, minute in self._findings.items() if minute < findings_before // 60]:
            del self._findings[key]
