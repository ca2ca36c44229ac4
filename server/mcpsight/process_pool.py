"""Shares jobs among worker processes. Run as a program, this is one worker.

multiprocessing would run the caller's main module again in each worker, and leave them waiting if it were killed.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_JOBS_AHEAD = 4
"""For each worker. It bounds the results that wait for a slow reader."""


def map_in_processes(
    function: Callable[[Job], Result], jobs: Iterable[Job], processes: int
) -> Generator[Result | None, None, None]:
    """`function(job)` for each job, in order. All three are pickled. Closing the generator ends the workers.

    A result is None where the function raised, or its worker died or could not start. The caller then does that job
    itself, and so meets the exception in its own process.
    """
    workers: list[subprocess.Popen[bytes]] = []
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
    threads = ThreadPoolExecutor(processes)
    pending: deque[Future[Result | None] | None] = deque()
    try:
        with suppress(OSError):
            for _ in range(processes):
                command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
                workers.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL))
                idle.put(workers[-1])
        for job in jobs:
            try:
                pending.append(threads.submit(_hand_over, function, job, idle) if workers else None)
            except RuntimeError:  # No thread could be started. A job that was queued must not be done twice.
                pending.append(None)
                _end(workers)
            if len(pending) > _JOBS_AHEAD * processes:
                yield _result_of(pending.popleft())
        while pending:
            yield _result_of(pending.popleft())
    finally:
        _end(workers)
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.communicate()


def _end(workers: list["subprocess.Popen[bytes]"]) -> None:
    for worker in workers:
        worker.kill()


def _result_of(future: "Future[Result | None] | None") -> Result | None:
    return future.result() if future else None


def _hand_over(function: Callable[[Job], Result], job: Job, idle: "SimpleQueue[subprocess.Popen[bytes]]") -> Any:
    worker = idle.get()
    assert worker.stdin is not None
    assert worker.stdout is not None
    try:
        worker.stdin.write(pickle.dumps((function, job)))
        worker.stdin.flush()
        return pickle.load(worker.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        return None
    finally:
        idle.put(worker)


def _work() -> None:
    jobs: SimpleQueue[tuple[Callable[[Any], Any], Any]] = SimpleQueue()

    def read_jobs() -> None:
        """On a thread of its own, so that the parent's death ends a worker in the middle of a job."""
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    results, sys.stdout = sys.stdout.buffer, sys.stderr
    threading.Thread(target=read_jobs, daemon=True).start()
    while True:
        function, job = jobs.get()
        try:
            answer = pickle.dumps(function(job))
        except Exception:
            answer = pickle.dumps(None)
        results.write(answer)
        results.flush()


if __name__ == "__main__":
    try:
        _work()
    finally:
        os._exit(1)  # An orderly exit would wait for the thread that reads stdin.
