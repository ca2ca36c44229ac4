"""Runs each of `watch`'s jobs on a thread of its own, and tries again when one cannot deliver."""

import threading
import time
from collections.abc import Iterable

from mcpsight.watch.base import Job, bug_report
from mcpsight.watch.delivery import UndeliveredError
from mcpsight.watch.state import Complain

_POLL = 0.25
_FIRST_RETRY, _SLOWEST_RETRY = 1.0, 60.0
_TIME_TO_FINISH = 20.0


class Runner:
    def __init__(self, complain: Complain) -> None:
        self._complain = complain
        self._running: dict[Job, tuple[threading.Thread, threading.Event]] = {}

    def start(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            stop = threading.Event()
            thread = threading.Thread(target=_work, args=[job, stop, self._complain], daemon=True)
            self._running[job] = thread, stop
            thread.start()

    def stop(self, jobs: Iterable[Job] | None = None) -> None:
        """By default, all. A delivery that is under way may finish, so that a restart does not repeat it."""
        stopping = [self._running.pop(job) for job in list(self._running if jobs is None else jobs)]
        deadline = time.monotonic() + _TIME_TO_FINISH
        for _, stop in stopping:
            stop.set()
        for thread, _ in stopping:
            thread.join(max(0.0, deadline - time.monotonic()))


def _work(job: Job, stop: threading.Event, complain: Complain) -> None:
    backoff = _FIRST_RETRY
    while not stop.is_set():
        try:
            pause = 0.0 if job.step(time.time()) else _POLL
            backoff = _FIRST_RETRY
        except UndeliveredError as failure:
            complain(f"{job.name}: {failure}. It will be tried again.")
            pause, backoff = max(backoff, failure.retry_after or 0), min(2 * backoff, _SLOWEST_RETRY)
        except Exception as fault:
            complain(bug_report(job.name, fault))
            pause = _FIRST_RETRY
        stop.wait(pause)
    job.finish()
