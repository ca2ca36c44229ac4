"""Tells a Loki that gets nothing from servers that are idle or dead, by the heartbeats that were arriving."""

from mcpsight.backends.loki import HOUR, NANOSECONDS
from mcpsight.events import Event, HeartbeatEvent
from mcpsight.record.detectors.base import listed
from mcpsight.rules.describing import utc
from mcpsight.rules.liveness import PROBE, SHIPPER
from mcpsight.watch.loki.schedule import CLOCKS_DIFFER_BY
from mcpsight.watch.loki.source import LokiSource

_USUAL_INTERVAL = 30
_SLACK = 15
_SHIPPER_COUNTS_FOR = 600
_SERVERS_COUNT_FOR = 86400
_MOST_SERVERS = 10_000


class Shipping:
    def __init__(self, source: LokiSource) -> None:
        self._source = source
        self._newest_line = 0
        self.heard = 0.0
        """When a new line last arrived."""
        self._shipper: tuple[float, HeartbeatEvent] | None = None
        self._servers: dict[str, tuple[float, HeartbeatEvent]] = {}

    def see(self, nanosecond: int, event: Event, arrived: float) -> None:
        self._newest_line, self.heard = max(self._newest_line, nanosecond), max(self.heard, arrived)
        if isinstance(event, HeartbeatEvent):
            self._hear(nanosecond / NANOSECONDS, event)

    def look(self, now: float, has_just_looked: bool) -> None:
        """Any line under the selector shows that shipping works, even one that is no event. Raises ServiceError."""
        end = int((now + CLOCKS_DIFFER_BY) * NANOSECONDS)
        newest = self._source.loki.newest(self._source.selector, end - HOUR * NANOSECONDS, end) or 0
        if newest > self._newest_line:
            self._newest_line = newest
            self.heard = max(self.heard, now if has_just_looked else newest / NANOSECONDS)

    def problem(self) -> str:
        unknown = f" It is not known whether {listed(servers)} can answer." if (servers := self._beating()) else ""
        return f"No line has reached Loki since {utc(self.heard)}. Check the shipper, such as Promtail.{unknown}"

    def _hear(self, time: float, beat: HeartbeatEvent) -> None:
        if beat.tap == SHIPPER:
            if not self._shipper or time > self._shipper[0]:
                self._shipper = time, beat
        elif beat.tap != PROBE and time >= self._servers.get(beat.server, (0,))[0]:
            self._servers.pop(beat.server, None)
            self._servers[beat.server] = time, beat
            if len(self._servers) > _MOST_SERVERS:
                del self._servers[next(iter(self._servers))]

    def is_overdue(self, now: float) -> bool:
        """Whether a shipper, or several servers at once, should have been heard by now.

        One server that falls silent alone is more likely dead, and is left to the evaluator.
        """
        if self._shipper and self.heard - self._shipper[0] < _SHIPPER_COUNTS_FOR:
            return now - self.heard > max(self._shipper[1].interval_s, _USUAL_INTERVAL) + _SLACK
        return _USUAL_INTERVAL + _SLACK < now - self.heard < _SERVERS_COUNT_FOR and len(self._beating()) > 1

    def _beating(self) -> list[str]:
        """The servers that were sending heartbeats when the last line came."""
        return sorted(
            name
            for name, (time, beat) in self._servers.items()
            if beat.phase != "stopped" and self.heard - time < _USUAL_INTERVAL + _SLACK
        )
