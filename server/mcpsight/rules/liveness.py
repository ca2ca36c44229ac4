"""What heartbeats say about one server. A server is up while any one of its instances is."""

import math
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec

from mcpsight.events import HeartbeatEvent
from mcpsight.privacy import printable
from mcpsight.rules.figures import DAY, HOUR, MINUTE
from mcpsight.wording import shortened

GRACE = 75
"""A shorter fault may be a restart. A fault can take 30 s to show, and must be told within two minutes."""
BACK_WITHIN = 90
"""After an orderly stop."""
LATE_BY = 10
"""How late a heartbeat may be, and the margin around an interruption."""
PROBE, SHIPPER = "probe", "shipper"
STDIO = "wrap"
"""This tap lives only as long as one client's session, so its end is no outage."""
_SETTLED_AFTER = 55
"""An instance that has sent three heartbeats is past its start."""
_CRASH_LOOP_RESTARTS, _CRASH_LOOP_WITHIN = 4, 10 * MINUTE
_LONGEST_INTERVAL = HOUR
_MOST_INSTANCES = 1000
_PROBE_FAILURES = {
    "unreachable": "The probe cannot connect.",
    "timeout": "The probe gets no answer.",
    "tls_failed": "The probe's TLS connection fails. Check the server's certificate.",
    "redirected": "The probe is redirected. Set `probe` to the final URL.",
    "credentials_refused": "It refuses the probe's credentials.",
    "not_mcp": "Its answer to the probe is not MCP.",
    "handshake_failed": "The probe's handshake fails.",
    "listing_failed": "The probe cannot list its tools.",
    "empty_tool_list": "Its tool list has become empty.",
}


class Trouble(NamedTuple):
    """A reason to think that clients cannot use a server."""

    kind: str
    since: float
    outage_at: float
    """When it becomes an outage, if it lasts. Infinite while there is too little evidence."""
    last_seen: float
    """The time of the latest event that shows it."""
    summary: str
    place: str | None = None


class Instance(msgspec.Struct):
    tap: str
    first: float
    last: float
    phase_since: float
    phase: str = "alive"
    interval: float = 30
    reason: str | None = None
    tool: str | None = None
    place: str | None = None
    host: str | None = None
    relapses: list[float] = []
    """The times at which it failed again soon after recovering."""

    def is_current(self, now: float) -> bool:
        return self.phase != "stopped" and now <= self.last + self.interval + LATE_BY

    def is_alive(self, now: float) -> bool:
        return self.phase == "alive" and self.is_current(now)

    def add_heartbeat(self, beat: HeartbeatEvent, time: float, until: float) -> None:
        if beat.phase != self.phase or not self.is_current(time):
            if beat.phase == "failing" and beat.reason != "blocked_loop":
                is_relapse = self.phase == "alive" and time - self.phase_since < _SETTLED_AFTER
                self.relapses = [*self.relapses[-_MOST_INSTANCES:], time] if is_relapse else [time]
            self.first = time if self.phase == "stopped" else self.first
            self.phase, self.phase_since = beat.phase, time
        if beat.phase == "failing":
            self.phase_since = min(self.phase_since, time - min(max(beat.duration_ms or 0, 0) / 1000, DAY))
        self.last, self.interval = until, min(max(beat.interval_s or 30, 1), _LONGEST_INTERVAL)
        self.reason, self.tool, self.place, self.host = beat.reason, beat.tool_name, beat.slow_at, beat.host


class Liveness(msgspec.Struct):
    instances: dict[str, Instance] = {}
    """The recent ones, and each tap's last."""
    unbroken: tuple[float, float] = (0, 0)
    """The start and end of the latest period in which heartbeats came with no break of over an hour."""
    is_always_on: bool = False
    """Heartbeats have come for a day with no such break."""
    has_run_for_a_day: bool = False
    """It is always on, or one process has run for a day, even if its machine slept meanwhile."""

    def add_heartbeat(self, beat: HeartbeatEvent, time: float, until: float) -> bool:
        """Records heartbeats like `beat` from `time` to `until`. True if the instance has just started or recovered."""
        known = self.instances.get(key := f"{beat.tap} {beat.instance}")
        # A probe stops with `watch`, and what it last saw still stands.
        if (known and time < known.last) or (beat.tap, beat.phase) == (PROBE, "stopped"):
            return False
        came_up = beat.phase == "alive" and not (known and known.is_alive(time))
        if not known:
            self._forget_old(time)
            known = self.instances[key] = Instance(beat.tap, time, time, time)
        known.add_heartbeat(beat, time, until)
        if beat.tap != PROBE:
            since, last = self.unbroken
            self.unbroken = since, last = (since if time - last <= HOUR else time), max(last, until)
            self.is_always_on |= last - since >= DAY - MINUTE
            self.has_run_for_a_day |= self.is_always_on or until - known.first >= DAY - MINUTE
        return came_up

    def _forget_old(self, now: float) -> None:
        by_age = sorted(self.instances.items(), key=lambda item: item[1].last)
        last_of_tap = {each.tap: key for key, each in by_age}.values()
        self.instances = {
            key: each
            for key, each in by_age[-_MOST_INSTANCES:]
            if key in last_of_tap or each.is_current(now - _CRASH_LOOP_WITHIN)
        }

    @property
    def recorders(self) -> list[Instance]:
        return [each for each in self.instances.values() if each.tap != PROBE]

    def passes_probe(self, now: float) -> bool:
        return any(each.tap == PROBE and each.is_alive(now) for each in self.instances.values())

    def troubles(self, now: float, is_expected: bool, last_answer: float) -> Iterator[Trouble]:
        """What is wrong, for each tap with no live instance. The proxy, the server and the probe must all work."""
        by_tap: dict[str, list[Instance]] = {}
        for each in self.instances.values():
            by_tap.setdefault(each.tap, []).append(each)
        for tap, instances in by_tap.items():
            if loop := _crash_loop(instances, now, is_expected, last_answer):
                yield loop
            if any(each.is_alive(now) for each in instances):
                continue
            last = max(instances, key=attrgetter("last"))
            starts = (each.first for each in self.recorders if tap == PROBE)
            last_sign = max(last_answer, *starts, 0)
            if failing := [each for each in instances if each.is_current(now)]:
                yield _failing(max(failing, key=attrgetter("phase_since")))
            elif last_sign > last.last + last.interval + LATE_BY:
                continue  # It has been answering since, so only this tap is gone.
            elif last.phase == "failing":
                yield _failing(last)
            elif tap == PROBE:
                continue
            elif last.phase == "alive":
                summary = "It has sent no heartbeat, and told of no stop: it was killed or is frozen."
                since = max(last.last, last_answer)
                yield Trouble("silent", since, last.last + last.interval + GRACE, last.last, summary)
            elif not any(each.is_alive(now) for each in self.recorders):
                outage_at = last.last + BACK_WITHIN if is_expected else math.inf
                yield Trouble("stopped", last.last, outage_at, last.last, "It was stopped, and has not started again.")


def _failing(instance: Instance) -> Trouble:
    reason, place = as_plain_text(instance.reason or "unknown"), instance.place and as_plain_text(instance.place)
    if instance.tap == PROBE:
        other = f"It answers the probe with HTTP {reason[5:]}." if reason.startswith("http_") else "The probe fails."
        kind, summary = PROBE, _PROBE_FAILURES.get(reason, other)
    elif reason == "blocked_loop":
        by = f" by {as_plain_text(instance.tool)}" if instance.tool else ""
        kind, summary = reason, f"Its event loop is blocked{by}{f' at {place}' if place else ''}."
    elif reason == "unreachable":
        kind, summary = reason, "The proxy cannot connect to it."
    else:
        kind, summary = "unreachable", f"Its recorder says that it cannot answer ({reason})."
    return Trouble(kind, instance.phase_since, instance.phase_since + GRACE, instance.last, summary, place)


def _crash_loop(instances: Sequence[Instance], now: float, is_expected: bool, last_answer: float) -> Trouble | None:
    """Finds a series of short-lived processes, each of which alone would pass for a restart."""
    if len(instances) < _CRASH_LOOP_RESTARTS and not any(
        len(each.relapses) >= _CRASH_LOOP_RESTARTS for each in instances
    ):
        return None
    settled = [each for each in instances if each.phase == "alive" and each.last - each.phase_since >= _SETTLED_AFTER]
    if any(each.is_current(now) for each in settled):
        return None
    ends: list[float] = []
    after = max((each.last for each in settled), default=0)
    for each in sorted(instances, key=attrgetter("first")):
        # Workers that are recycled stop in good order after their work. Workers that start together count once.
        is_failure = each.phase != "stopped" or (is_expected and last_answer < each.first)
        is_short = each.last - each.first < _SETTLED_AFTER and not each.is_current(now)
        if is_short and is_failure and each.first > after:
            ends.append(each.last)
            after = each.last + 1
    ends = max(ends, *(each.relapses for each in instances), key=len)
    if len(ends) < _CRASH_LOOP_RESTARTS or ends[-1] < now - _CRASH_LOOP_WITHIN:
        return None
    summary = f"It keeps restarting: {len(ends):,} times so far, and it never stays up for a minute."
    return Trouble("crash_loop", ends[0], ends[0] + GRACE, ends[-1], summary)


def as_plain_text(text: str) -> str:
    return printable(shortened(text, 128))
