"""The hosts that ship lines to Loki. While one is silent, the silence of its servers shows nothing."""

from collections.abc import Iterator

from mcpsight.events import HeartbeatEvent
from mcpsight.rules.figures import DAY
from mcpsight.rules.liveness import GRACE, SHIPPER, Instance, Liveness

_OWN_HOST = "local"
"""The stack's own rules cover its shipper."""
_TIME_TO_CATCH_UP = 25


class Hosts:
    def __init__(self, shippers: dict[str, Instance]) -> None:
        self._shippers = shippers

    def add_heartbeat(self, beat: HeartbeatEvent, time: float, until: float) -> None:
        """Only a line from Loki has a host. Files need no shipper."""
        if beat.host:
            shipper = self._shippers.setdefault(beat.host, Instance(SHIPPER, time, time, time))
            if time >= shipper.last:
                shipper.add_heartbeat(beat, time, until)

    def silent(self, now: float) -> Iterator[tuple[str, float]]:
        """Each with the time of its last heartbeat."""
        for host, shipper in self._shippers.items():
            if host != _OWN_HOST and shipper.phase == "alive" and shipper.interval + GRACE <= now - shipper.last:
                yield host, shipper.last

    def is_shipping(self, host: str, now: float) -> bool:
        return host in self._shippers and self._shippers[host].is_alive(now)

    def hides(self, server: Liveness, now: float) -> bool:
        """Whether any of the server's instances that may be running is on a host from which lines are missing."""
        if not self._shippers:
            return False
        for instance in server.recorders:
            if instance.phase != "stopped" and (shipper := self._shippers.get(instance.host or "")):
                went_silent_with_it = instance.is_current(shipper.last)
                is_catching_up = shipper.last - shipper.phase_since < _TIME_TO_CATCH_UP
                if (went_silent_with_it and not shipper.is_alive(now)) or (is_catching_up and shipper.is_alive(now)):
                    return True
        return False

    def forget_old(self, clock: float) -> None:
        for host in [host for host, shipper in self._shippers.items() if shipper.last < clock - DAY]:
            del self._shippers[host]
