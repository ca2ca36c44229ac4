"""The one thread on which a long-lived process records, behind a bounded queue."""

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Protocol

from mcpsight.events import Moment
from mcpsight.log.append import stop_waiting_for_locks
from mcpsight.record.stderr import warn
from mcpsight.record.taps.harmless import harmless

LIMIT_BYTES = 256 * 1024 * 1024
BATCH_DELAY = 0.05
"""How long a job that nobody waits for stays queued, so that a burst is recorded in batches."""
_JOB_OVERHEAD = 512
_FLUSH_SECONDS = 0.1
_CATCH_UP_TIMEOUT = 1.0
_LOCK_TIMEOUT = GAP_WRITE_TIMEOUT = 0.3

# A burst is traffic that runs this many messages ahead of this rate.
_BURST_MESSAGES, _BURST_RATE = 64, 120.0
_BURST_ENDS_AFTER = 0.03
_SLOW_WRITE_SECONDS, _VERY_SLOW_WRITE_SECONDS, _STALLED_WRITE_SECONDS = 0.005, 0.05, 0.25
_SMALL_WRITE_MESSAGES = 16
# Work other than writing needs the interpreter's lock, so the server would have waited for it anyway.
_LONGEST_WAIT = 0.25

Job = Callable[[], object]


class WorkingTap(Protocol):
    """What the thread asks of each tap that gives it jobs."""

    @property
    def poll_interval(self) -> float | None:
        """How soon the tap next needs `time_passed`. None if never."""

    def attempt(self, job: Job) -> object: ...
    def woke(self, asleep: float) -> None: ...
    def time_passed(self, now: Moment) -> None: ...
    def flush(self) -> None: ...
    def shut_down(self) -> None: ...
    def report_dropped(self, messages: int) -> None: ...


class Worker:
    """Request threads queue jobs without a lock, since a signal handler may log in the middle of another call."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._jobs: SimpleQueue[tuple[WorkingTap | None, Job, int]] = SimpleQueue()
        self._skip_batch_delay: SimpleQueue[None] = SimpleQueue()
        self._started = threading.Lock()
        self._bytes_given = self._bytes_done = 0
        self._active: dict[WorkingTap, int] = {}
        """The taps that have work or a timer, each with its count of messages that are read but not yet written."""
        self._burst_level = self._last_message = 0.0
        self._overdue: threading.Lock | None = None
        """The lock of the last wait that timed out. It stays locked until the thread has caught up."""
        self._writing_since: float | None = None
        self._last_write_seconds = deque([0.0], maxlen=2)
        """One slow write may be chance. Two in a row mean a slow disk."""

    # On the request threads.

    def submit(self, tap: WorkingTap | None, job: Job, size: int = 0) -> bool:
        """Queues a job. Returns False if the queue is full. A job with no size is always queued."""
        if size:
            if self._bytes_given - self._bytes_done >= LIMIT_BYTES:
                return False
            size += _JOB_OVERHEAD
            self._bytes_given += size
        self._jobs.put((tap, job, size))
        if not self._started.locked() and self._started.acquire(blocking=False):
            try:
                threading.Thread(target=self._work, name="mcpsight", daemon=True).start()
            except RuntimeError:  # The system has no thread to spare. The next job tries again.
                self._started.release()
        return True

    @property
    def is_in_burst(self) -> bool:
        return self._burst_level >= _BURST_MESSAGES and time.monotonic() - self._last_message < _BURST_ENDS_AFTER

    def write_through(self) -> None:
        """Call this between submitting a message and passing it on, so that a kill cannot lose it.

        It blocks until the message is written. It returns at once in a burst, and while the disk is slow or stalled.
        """
        now = time.monotonic()
        level = self._burst_level - (now - self._last_message) * _BURST_RATE
        self._last_message = now
        if level >= _BURST_MESSAGES:
            self._burst_level = min(level + 1, _BURST_MESSAGES + _BURST_ENDS_AFTER * _BURST_RATE)
            return
        self._burst_level = max(0, level) + 1
        if min(self._last_write_seconds) > _SLOW_WRITE_SECONDS:
            self._skip_batch_delay.put(None)
        else:
            self._wait(_SLOW_WRITE_SECONDS, until_written=True)

    def wait_until_read(self) -> None:
        """Blocks until every job so far has run, in a burst too. A stalled or slow disk is soon not waited for."""
        is_disk_slow = min(self._last_write_seconds) > _VERY_SLOW_WRITE_SECONDS
        self._wait(0 if is_disk_slow else _STALLED_WRITE_SECONDS, until_written=False)

    def _wait(self, longest_write: float, *, until_written: bool) -> None:
        """Waits for the jobs so far. Gives up once a write has taken `longest_write` seconds, or at a deadline."""
        if self._has_written_for(longest_write) or (self._overdue and self._overdue.locked()):
            self._skip_batch_delay.put(None)
            return
        done = threading.Lock()
        done.acquire()
        self._run_now(done.release, until_written)
        deadline = time.monotonic() + (_LONGEST_WAIT if until_written else _CATCH_UP_TIMEOUT)
        while not done.acquire(timeout=_SLOW_WRITE_SECONDS) and not self._has_written_for(longest_write):
            if time.monotonic() > deadline:
                self._overdue = done
                return

    def _has_written_for(self, seconds: float) -> bool:
        since = self._writing_since
        return since is not None and time.monotonic() - since > seconds

    def drain(self) -> threading.Event:
        """Returns an event that is set once every job so far is written."""
        done = threading.Event()
        self._run_now(done.set, after_writing=True)
        return done

    def _run_now(self, job: Job, after_writing: bool) -> None:
        if not self._started.locked():
            job()
            return
        if after_writing:
            self._jobs.put((None, self._flush, 0))
        self._jobs.put((None, job, 0))
        self._skip_batch_delay.put(None)

    def catch_up(self) -> None:
        """Waits for the queue to empty, so that a scrape counts every call that was answered before it."""
        self.drain().wait(_CATCH_UP_TIMEOUT)

    def finish(self, seconds: float = 5.0) -> None:
        """For a process that is about to end: closes every session, and writes the backlog or a gap for it."""
        if not self._started.locked():
            return
        self.submit(None, self._shut_down)
        done = self.drain()
        if not done.wait(_LOCK_TIMEOUT):
            stop_waiting_for_locks()
            if not done.wait(seconds - _LOCK_TIMEOUT):
                self._drop_backlog()

    def _drop_backlog(self) -> None:
        lost = Counter(self._active.copy())
        self._active.update(dict.fromkeys(lost, 0))  # `finish` may be called again, by `atexit`.
        with suppress(Empty):
            while True:
                tap, _, size = self._jobs.get_nowait()
                self._bytes_done += size
                if tap and size:
                    lost[tap] += 1
        if not lost.total():
            return
        warn(f"recording had fallen behind when the process ended, so its last {lost.total():,} messages are missing.")

        def write_gaps() -> None:
            for tap, count in (+lost).items():
                tap.report_dropped(count)

        writer = threading.Thread(target=write_gaps, daemon=True)  # The disk may be what is stuck.
        with suppress(RuntimeError):
            writer.start()
            writer.join(GAP_WRITE_TIMEOUT)

    # On the thread.

    def _work(self) -> None:
        while True:
            with harmless:
                self._run_once()

    def _run_once(self) -> None:
        before, cpu_before = time.monotonic(), time.process_time()
        first = self._wait_for_a_job()
        # Every job from before `now` is in the batch, so the timers that run after it miss no reply.
        now, more = Moment.now(), self._jobs.qsize()
        # Inside a server, a tool that holds the interpreter's lock looks like sleep, but has used the CPU.
        asleep = now.mono - before - (time.process_time() - cpu_before)
        for tap in self._active:
            tap.woke(asleep)
        if first:
            self._run_batch(first, more)
        for tap in self._active:
            tap.time_passed(now)
        self._flush()

    def _wait_for_a_job(self) -> tuple[WorkingTap | None, Job, int] | None:
        intervals = {tap: interval for tap in self._active if (interval := tap.poll_interval)}
        self._active = dict.fromkeys(intervals, 0)
        first = None
        with suppress(Empty):
            first = self._jobs.get(timeout=min(intervals.values(), default=None))
            self._skip_batch_delay.get(timeout=BATCH_DELAY)
            while not self._skip_batch_delay.empty():  # This batch serves all who asked.
                self._skip_batch_delay.get_nowait()
        return first

    def _run_batch(self, first: tuple[WorkingTap | None, Job, int], more: int) -> None:
        active, next_flush = self._active, time.monotonic() + _FLUSH_SECONDS
        tap, job, size = first
        with suppress(Empty):  # A process that is ending may have taken the rest away.
            for left in range(more, -1, -1):
                if tap is None:
                    job()
                else:
                    active[tap] = active.get(tap, 0) + (size > 0)
                    tap.attempt(job)
                    self._bytes_done += size
                if time.monotonic() > next_flush:
                    self._flush()
                    next_flush = time.monotonic() + _FLUSH_SECONDS
                if left:
                    tap, job, size = self._jobs.get_nowait()

    def _flush(self) -> None:
        messages = sum(self._active.values())
        self._writing_since = started = time.monotonic()
        for tap in self._active:
            tap.flush()
            self._active[tap] = 0
        self._writing_since = None
        if 0 < messages <= _SMALL_WRITE_MESSAGES:  # A burst's batch takes long on any disk.
            self._last_write_seconds.append(time.monotonic() - started)

    def _shut_down(self) -> None:
        for tap in self._active:
            tap.attempt(tap.shut_down)


WORKER = Worker()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=WORKER._reset)
