"""Runs each of `watch`'s workers on a thread of its own, and tries again when one cannot deliver."""

import threading
import time
from collections.abc import Sequence

from mcpsight.watch.base import Worker, bug_report
from mcpsight.watch.delivery import UndeliveredError
from mcpsight.watch.state import Complain

_POLL = 0.25
_FIRST_RETRY, _SLOWEST_RETRY = 1.0, 60.0
_TIME_TO_FINISH = 20.0


def run(workers: Sequence[Worker], stop: threading.Event, complain: Complain) -> None:
    """Until `stop` is set. A delivery that is under way may finish, so that a restart does not repeat it."""
    threads = [threading.Thread(target=_work, args=[worker, stop, complain], daemon=True) for worker in workers]
    for thread in threads:
        thread.start()
    stop.wait()
    deadline = time.monotonic() + _TIME_TO_FINISH
    for thread in threads:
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
