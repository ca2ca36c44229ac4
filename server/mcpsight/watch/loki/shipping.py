"""Tells a Loki that gets nothing from servers that are idle or dead, by the heartbeats that were arriving."""

from mcpsight.events import HeartbeatEvent

_SHIPPER, _PROBE = "shipper", "probe"
_USUAL_INTERVAL = 30
_SLACK = 15
_SHIPPER_COUNTS_FOR = 600
_SERVERS_COUNT_FOR = 86400
_MOST_SERVERS = 10_000


class Shipping:
    def __init__(self) -> None:
        self.heard = 0.0
        """When a new line last arrived."""
        self._shipper: tuple[float, HeartbeatEvent] | None = None
        self._servers: dict[str, tuple[float, HeartbeatEvent]] = {}

    def see(self, time: float, beat: HeartbeatEvent) -> None:
        if beat.tap == _SHIPPER:
            if not self._shipper or time > self._shipper[0]:
                self._shipper = time, beat
        elif beat.tap != _PROBE and time >= self._servers.get(beat.server, (0,))[0]:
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
        return _USUAL_INTERVAL + _SLACK < now - self.heard < _SERVERS_COUNT_FOR and len(self.servers()) > 1

    def servers(self) -> list[str]:
        """Those that were sending heartbeats when the last line came."""
        return sorted(
            name
            for name, (time, beat) in self._servers.items()
            if beat.phase != "stopped" and self.heard - time < _USUAL_INTERVAL + _SLACK
        )
