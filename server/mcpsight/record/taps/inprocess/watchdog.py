"""On the worker's thread: notices that the server's event loop is blocked, and samples where slow calls are."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from mcpsight.events import Moment
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.taps.heartbeat import Heartbeat, Unavailable
from mcpsight.record.taps.inprocess import stacks
from mcpsight.record.taps.inprocess.running import Running
from mcpsight.record.taps.inprocess.stacks import Place, Stack

SLOW = 1.0
"""For a call, and for a block of the loop."""
FAILING_AFTER = 10.0
_BUSY_INTERVAL, _IDLE_INTERVAL = 0.1, 0.5
_SAMPLED_AFTER = _SHORTEST_STALL = 0.25
_CPU_SHARE_FOR_SAMPLING = 0.02
_SUSPEND_THRESHOLD = 0.6


class Loop(NamedTuple):
    loop: asyncio.AbstractEventLoop
    thread: int


class Block(NamedTuple):
    seconds: float
    holder: Running | None
    place: Place | None


class _Samples:
    """The seconds spent at each place."""

    def __init__(self) -> None:
        self._seconds: defaultdict[str, Counter[str | None]] = defaultdict(Counter)

    def add(self, place: Place | None, seconds: float) -> None:
        if place:
            self._seconds[place.at][place.package] += round(seconds * 1000)

    def leading(self) -> Place | None:
        if not self._seconds:
            return None
        at, packages = max(self._seconds.items(), key=lambda each: each[1].total())
        return Place(at, packages.most_common(1)[0][0])


class _Watched:
    """An open call."""

    samples: _Samples | None = None
    sampled_seconds = waiting_for_user_seconds = 0.0
    blocked_seconds = stalled_seconds = 0.0
    """Its waits for the event loop: in blocks, and in stalls that were too short to count as blocks."""

    def __init__(self, call: LiveCall, at: Moment) -> None:
        self.call, self._started = call, at.mono

    def own_seconds(self, at: Moment) -> float:
        """How long the call has run, apart from its waits for a blocked loop and for the user."""
        return at.mono - self._started - self.blocked_seconds - self.waiting_for_user_seconds

    def add_sample(self, place: Place, at: Moment) -> None:
        self.samples, seconds = self.samples or _Samples(), self.own_seconds(at) - self.stalled_seconds
        self.samples.add(place, seconds - self.sampled_seconds)
        self.sampled_seconds = seconds
        self.explain_if_slow(at)

    def explain_if_slow(self, at: Moment) -> None:
        """Names the call's slow line, unless most of its time went to stalls that other code caused."""
        if (seconds := self.own_seconds(at)) < SLOW:
            return
        if self.stalled_seconds > seconds / 2:
            self.call.slow_at = self.call.slow_in = None
            self.call.blocked_ms = round((self.blocked_seconds + self.stalled_seconds) * 1000, 3)
        elif self.samples:
            self.call.slow_at, self.call.slow_in = self.samples.leading() or (None, None)
            self.call.blocked_ms = round(self.blocked_seconds * 1000, 3) or None


class _Stall:
    """A time in which the loop has not turned. Most end long before they count as a block."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.samples = _Samples()
        self.holders: defaultdict[Running | None, float] = defaultdict(float)
        self.waiters: defaultdict[Running, float] = defaultdict(float)
        self.is_reported = False

    def as_block(self) -> Block:
        holder = max(self.holders, key=self.holders.__getitem__)
        return Block(self.seconds, holder, self.samples.leading())


class Watchdog:
    def __init__(
        self,
        heartbeat: Heartbeat,
        open_calls: Callable[[], set[LiveCall]],
        on_pong: Callable[[], None],
        report: Callable[[Block, Moment], None],
    ) -> None:
        """`on_pong` is run on the loop, and must queue a job that calls `pong`."""
        self._heartbeat, self._open_calls, self._on_pong, self._report = heartbeat, open_calls, on_pong, report
        self.loop: Loop | None = None
        """Set from the event loop. None under trio."""
        self._pinged: Loop | None = None
        self._calls: dict[Running, _Watched] = {}
        self._stall: _Stall | None = None
        self._last_turn = self._last_look = self._cpu_at_last_look = 0.0
        self._next_sample = self._last_sample_cost = 0.0

    @property
    def poll_interval(self) -> float | None:
        if self._calls or self._pinged:
            return _BUSY_INTERVAL
        return _IDLE_INTERVAL if self.loop and self._heartbeat.poll_interval else None

    def call_started(self, running: Running, call: LiveCall, at: Moment) -> None:
        self._calls[running] = _Watched(call, at)

    def call_ending(self, running: Running, at: Moment) -> None:
        if watched := self._calls.pop(running, None):
            watched.explain_if_slow(at)

    def pong(self, at: Moment) -> None:
        self._pinged = None
        self.loop_turned(at)

    def loop_turned(self, at: Moment) -> None:
        """Ends any stall. Each message proves that the loop has turned, so a busy loop is never pinged."""
        self._last_turn = at.mono
        if (stall := self._stall) is None:
            return
        self._stall = None
        if (unseen := at.mono - self._last_look) > 0 and not self._was_suspended(unseen):
            self._lengthen(stall, unseen, stall.waiters.keys() & self._calls.keys())
        if stall.seconds >= SLOW:
            self._heartbeat.alive()
            self._report(stall.as_block(), at)
        for running, seconds in stall.waiters.items():
            watched = self._calls.get(running)
            if watched and stall.seconds >= SLOW:
                watched.blocked_seconds += seconds
                watched.call.blocked_ms = round(watched.blocked_seconds * 1000, 3)
            elif watched and stall.seconds >= _SHORTEST_STALL:
                watched.stalled_seconds += seconds

    def look(self, now: Moment) -> None:
        """Checks the loop and samples slow calls. Call it every `poll_interval`, after the jobs from before `now`."""
        elapsed = now.mono - self._last_look
        if elapsed < _BUSY_INTERVAL / 2:
            return
        if self._was_suspended(elapsed):
            elapsed = 0
        self._last_look, self._cpu_at_last_look = now.mono, time.process_time()
        if self._calls:  # A call may end with no reply, as when it is cancelled.
            still_open = self._open_calls()
            self._calls = {running: watched for running, watched in self._calls.items() if watched.call in still_open}
            for watched in self._calls.values():
                watched.waiting_for_user_seconds += elapsed if watched.call.waits else 0
        loop = self.loop if self.loop and self.loop.loop.is_running() else None
        if self._pinged and self._pinged is not loop:
            self.pong(now)
        quiet, holder = now.mono - self._last_turn, None
        if loop and quiet >= _BUSY_INTERVAL / 2:
            # A call that held the interpreter's lock has kept this thread from pinging.
            if self._pinged or (self._calls and asyncio.current_task(loop.loop)):
                holder = self._note_stall(loop, min(elapsed, quiet), now)
            if not self._pinged and self.poll_interval:
                self._ping(loop)
        self._sample(loop, holder, now)

    def _was_suspended(self, since_last_look: float) -> bool:
        """Whether the machine slept or the process was stopped. A tool that held up this thread has used the CPU."""
        is_late = since_last_look > _SUSPEND_THRESHOLD
        return is_late and time.process_time() - self._cpu_at_last_look < since_last_look / 10

    def _lengthen(self, stall: _Stall, seconds: float, waiters: set[Running]) -> None:
        stall.seconds += seconds
        for running in waiters:
            stall.waiters[running] += seconds
            self._calls[running].call.last_heard += seconds  # Only the call that holds the loop is hung.

    def _ping(self, loop: Loop) -> None:
        with suppress(RuntimeError):  # The loop has just closed.
            loop.loop.call_soon_threadsafe(self._on_pong)
            self._pinged = loop

    def _note_stall(self, loop: Loop, seconds: float, now: Moment) -> tuple[Running | None, Stack] | None:
        if (found := stacks.loop_holder(*loop)) is None:
            return None
        stall = self._stall = self._stall or _Stall()
        holder, stack = found
        stall.holders[holder] += seconds
        stall.samples.add(stacks.place_in([stack]), seconds)
        self._lengthen(stall, seconds, self._calls.keys() - stacks.thread_stacks().keys() - {holder})
        if stall.seconds >= FAILING_AFTER and not stall.is_reported:
            stall.is_reported, block = True, stall.as_block()
            call = block.holder.call if block.holder else None
            tool_name, place = call.public_name if call else None, block.place.at if block.place else None
            self._heartbeat.failing(Unavailable("blocked_loop", now.mono - stall.seconds, tool_name, place))
            self._report(block, now)  # The block may never end.
        return found

    def _sample(self, loop: Loop | None, holder: tuple[Running | None, Stack] | None, now: Moment) -> None:
        waiters = self._stall.waiters if self._stall and holder else {}
        due = {
            running: watched
            for running, watched in self._calls.items()
            if running not in waiters and not watched.call.waits and watched.own_seconds(now) >= _SAMPLED_AFTER
        }
        if not due or now.mono < self._next_sample:
            return
        cpu = time.thread_time()
        holder = holder or (stacks.loop_holder(*loop) if loop else None)
        in_threads, in_tasks = stacks.thread_stacks(), stacks.task_stacks(loop.loop, due) if loop else {}
        for running, watched in due.items():
            found = in_threads.get(running, []) + in_tasks.get(running, [])
            if holder and holder[0] is running:
                found.append(holder[1])
            if place := stacks.place_in(found):
                watched.add_sample(place, now)
        # One costly round, as when the garbage collector runs in it, must not leave a call's next seconds unsampled.
        cost = time.thread_time() - cpu
        self._next_sample = now.mono + min(cost, self._last_sample_cost) / _CPU_SHARE_FOR_SAMPLING
        self._last_sample_cost = cost
