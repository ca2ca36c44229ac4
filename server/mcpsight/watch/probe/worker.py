"""Probes one server at intervals, and records the verdicts as heartbeats and a changed tool list as drift."""

import os
from collections.abc import Callable
from pathlib import Path

import msgspec

from mcpsight.events import FORMAT, Event, FindingEvent, HeartbeatEvent, HeartbeatPhase, Moment
from mcpsight.hashing import digest
from mcpsight.log.append import Appender
from mcpsight.rules.liveness import PROBE
from mcpsight.watch.probe.client import ProbeClient, ProbeError
from mcpsight.watch.probe.listing import KnownListing
from mcpsight.watch.probe.target import Target
from mcpsight.watch.state import Complain, StateFile

_CHECK_EVERY, _CHECK_WHILE_FAILING = 15.0, 5.0
_BEAT_EVERY, _BEAT_WHILE_FAILING = 30.0, 10.0
# After a longer break in the checks, as in a sleep, the server may have been up in between.
_LONGEST_BREAK = 60.0


class _State(msgspec.Struct):
    instance: str
    url_hash: str
    listing: KnownListing = msgspec.field(default_factory=KnownListing)
    failing_since: float | None = None
    last_failure: float = 0


class Probe:
    def __init__(
        self,
        home: Path,
        target: Target,
        complain: Complain,
        also_to: Callable[[list[Event]], None] = lambda _: None,
    ) -> None:
        """The events go to the recordings, and to `also_to`."""
        self.name = f"probe of {target.server}"
        self._server, self._client, self._also_to = target.server, ProbeClient(target), also_to
        self._appender = Appender(home, target.server, complain)
        first = _State(os.urandom(6).hex(), digest(target.url, 2))
        self._file = StateFile(home, f"probe-{digest(target.server)}", first, complain)
        if self._file.value.url_hash != first.url_hash:  # What another address listed says nothing of this one.
            self._file.value = _State(self._file.value.instance, first.url_hash)
        self._state = self._file.value
        self._checked: float | None = None
        self._beaten = 0.0
        self._reason: str | None = None

    def step(self, now: float) -> bool:
        every = _CHECK_WHILE_FAILING if self._reason else _CHECK_EVERY
        if self._checked is not None and 0 <= now - self._checked < every:
            return False
        started = Moment.now()
        reason, drift = self._check(now)
        at = Moment(now + Moment.now().mono - started.mono, 0)
        self._note(reason, now, at.wall)
        events: list[Event] = [msgspec.structs.replace(drift, timestamp=at.timestamp)] if drift else []
        is_news = self._checked is None or reason != self._reason
        self._checked, self._reason = now, reason
        if is_news or not 0 <= now - self._beaten < (_BEAT_WHILE_FAILING if reason else _BEAT_EVERY):
            self._beaten = now
            events.append(self._heartbeat("failing" if reason else "alive", at))
        self._record(events)
        self._file.save()
        return False

    def finish(self) -> None:
        """Without this, the end of the probe's heartbeats would look like a kill."""
        if self._checked is not None:
            self._record([self._heartbeat("stopped", Moment.now())])

    def _check(self, now: float) -> tuple[str | None, FindingEvent | None]:
        try:
            catalog = self._client.check()
        except ProbeError as failure:
            return failure.reason, None
        if catalog is None:
            return None, None
        if self._state.listing.names and not catalog.tools:
            return "empty_tool_list", None
        return None, self._state.listing.compare(catalog, self._server, now)

    def _note(self, reason: str | None, began: float, ended: float) -> None:
        state = self._state
        if reason is None:
            state.failing_since = None
            return
        if state.failing_since is None or abs(began - state.last_failure) > _LONGEST_BREAK:
            state.failing_since = began
        state.last_failure = ended

    def _heartbeat(self, phase: HeartbeatPhase, at: Moment) -> HeartbeatEvent:
        state = self._state
        beat = HeartbeatEvent(
            FORMAT, at.timestamp, self._server, instance=state.instance, phase=phase, interval_s=_BEAT_EVERY, tap=PROBE
        )
        if phase == "failing" and state.failing_since is not None:
            beat.reason, beat.duration_ms = self._reason, round(max(0, at.wall - state.failing_since) * 1000, 1)
        return beat

    def _record(self, events: list[Event]) -> None:
        if events:
            self._also_to(events)
            self._appender.append(events)
