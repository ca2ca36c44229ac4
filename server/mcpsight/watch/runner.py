"""Runs each of `watch`'s workers on a thread of its own, and tries again when one cannot deliver."""

import threading
import time
from collections.abc import Iterable

from mcpsight.watch.base import Worker, bug_report
from mcpsight.watch.delivery import UndeliveredError
from mcpsight.watch.state import Complain

_POLL = 0.25
_FIRST_RETRY, _SLOWEST_RETRY = 1.0, 60.0
_TIME_TO_FINISH = 20.0


class Runner:
    def __init__(self, complain: Complain) -> None:
        self._complain = complain
        self._running: dict[Worker, tuple[threading.Thread, threading.Event]] = {}

    def start(self, workers: Iterable[Worker]) -> None:
        for worker in workers:
            stop = threading.Event()
            thread = threading.Thread(target=_work, args=[worker, stop, self._complain], daemon=True)
            self._running[worker] = thread, stop
            thread.start()

    def stop(self, workers: Iterable[Worker] | None = None) -> None:
        """By default, all. A delivery that is under way may finish, so that a restart does not repeat it."""
        stopping = [self._running.pop(worker) for worker in list(self._running if workers is None else workers)]
        deadline = time.monotonic() + _TIME_TO_FINISH
        for _, stop in stopping:
            stop.set()
        for thread, _ in stopping:
            thread.join(max(0.0, deadline - time.monotonic()))


def _work(worker: Worker, stop: threading.Event, complain: Complain) -> None:
    backoff = _FIRST_RETRY
    while not stop.is_set():
        try:
            pause = 0.0 if worker.step(time.time()) else _POLL
            backoff = _FIRST_RETRY
        except UndeliveredError as failure:
            complain(f"{worker.name}: {failure}. It will be tried again.")
            pause, backoff = max(backoff, failure.retry_after or 0), min(2 * backoff, _SLOWEST_RETRY)
        except Exception as fault:
            complain(bug_report(worker.name, fault))
            pause = _FIRST_RETRY
        stop.wait(pause)
    worker.finish()
