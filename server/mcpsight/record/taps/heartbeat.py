"""A long-lived recorder says at intervals whether its server can answer, so silence means that it was killed."""

import os
from typing import NamedTuple

from mcpsight.events import HeartbeatEvent, HeartbeatPhase, Moment
from mcpsight.record.protocol.server import RecordedServer

INTERVAL = 30.0
# The monotonic clock stands still while a machine sleeps, so the wall clock is looked at this often.
_LOOK_EVERY = 5.0


def may_vanish_between_requests() -> bool:
    """AWS Lambda, Azure Functions and Vercel freeze a process, and may discard it without waking it."""
    return any(map(os.environ.get, ("AWS_LAMBDA_FUNCTION_NAME", "FUNCTIONS_WORKER_RUNTIME", "VERCEL")))


def is_serverless() -> bool:
    """Cloud Run, which sets K_SERVICE, withholds the CPU between requests too, but sends TERM at the end."""
    return may_vanish_between_requests() or "K_SERVICE" in os.environ


def new_instance() -> str:
    return os.urandom(6).hex()


class Unavailable(NamedTuple):
    """Why a server cannot answer."""

    reason: str
    since: float
    """On the monotonic clock."""
    tool_name: str | None = None
    slow_at: str | None = None


class Heartbeat:
    """For the worker's thread only."""

    def __init__(self, tap: str, instance: str) -> None:
        self._tap, self._instance = tap, instance
        self._last: float | None = None
        """When the last one was written, on the wall clock. None while stopped, and 0 when one is due at once."""
        self._has_run = self._needs_stop_event = False
        self._outage: Unavailable | None = None

    @property
    def poll_interval(self) -> float | None:
        return None if self._last is None else min(_LOOK_EVERY, INTERVAL)

    def start(self, now: Moment) -> None:
        if self._last is None and not is_serverless():
            # An app that is started and stopped for each request would otherwise write two events each time.
            self._last = now.wall if self._has_run else 0.0
            self._has_run = True

    def failing(self, outage: Unavailable) -> None:
        """Repeating this keeps the outage's start, and causes no further event."""
        if self._outage is None:
            self._make_due()
        self._outage = outage._replace(since=self._outage.since) if self._outage else outage

    def alive(self) -> None:
        if self._outage:
            self._outage = None
            self._make_due()

    def beat_if_due(self, server: RecordedServer, now: Moment) -> None:
        if self._last is None or abs(now.wall - self._last) < INTERVAL:
            return
        self._last, self._needs_stop_event = now.wall, True
        event = self._event(server, "failing" if self._outage else "alive", now)
        if self._outage:
            event.reason, since, event.tool_name, event.slow_at = self._outage
            event.duration_ms = round(max(0, now.mono - since) * 1000, 3)
        server.record(event)

    def stop(self, server: RecordedServer) -> None:
        if self._needs_stop_event:
            server.record(self._event(server, "stopped", Moment.now()))
        self._last, self._needs_stop_event, self._outage = None, False, None

    def _make_due(self) -> None:
        if self._last is not None:
            self._last = 0.0

    def _event(self, server: RecordedServer, phase: HeartbeatPhase, at: Moment) -> HeartbeatEvent:
        stamp = server.stamp(at, None)
        return HeartbeatEvent(*stamp, instance=self._instance, phase=phase, interval_s=INTERVAL, tap=self._tap)
