"""When a long-lived recorder says that it is alive, so that its silence means that it was killed."""

import os
from collections.abc import Callable
from typing import Literal

from mcpsight.events import HeartbeatEvent, Moment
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


class Heartbeat:
    def __init__(self, tap: str, instance: str, is_running: Callable[[], bool] = lambda: True) -> None:
        self._tap, self._instance, self._is_running = tap, instance, is_running
        self._last: float | None = None
        """None while stopped."""
        self._has_run = self._owes_a_stop = False

    @property
    def patience(self) -> float | None:
        return None if self._last is None else min(_LOOK_EVERY, INTERVAL)

    def start(self, now: Moment) -> None:
        if self._last is None and not is_serverless():
            # An app that is started and stopped for each request would otherwise write two events each time.
            self._last = now.wall if self._has_run else 0.0
            self._has_run = True

    def is_due(self, now: Moment) -> bool:
        return self._last is not None and abs(now.wall - self._last) >= INTERVAL and self._is_running()

    def beat(self, server: RecordedServer, now: Moment) -> None:
        self._last, self._owes_a_stop = now.wall, True
        self._record(server, "alive", now)

    def stop(self, server: RecordedServer) -> None:
        if self._owes_a_stop:
            self._record(server, "stopped", Moment.now())
        self._last, self._owes_a_stop = None, False

    def _record(self, server: RecordedServer, phase: Literal["alive", "stopped"], at: Moment) -> None:
        stamp = server.stamp(at, None)
        server.record(HeartbeatEvent(*stamp, instance=self._instance, phase=phase, interval_s=INTERVAL, tap=self._tap))
