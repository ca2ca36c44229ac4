"""One tool's latest calls, in order of time, so that any window's figures are quick to compute."""

from array import array
from bisect import bisect, insort
from collections.abc import Callable, Collection, Sequence
from operator import attrgetter

import msgspec

from mcpsight.model.calls import Call
from mcpsight.rules.baseline import Baseline, PeriodCounts
from mcpsight.rules.figures import LONGEST_RUN, NOTICEABLE_MS, POLLED_WITHIN, RUN_WITHIN, CallCounts, took_ms

_TIME = attrgetter("time")
_UNTIMED = -1.0

IsExcused = Callable[[Call], bool] | None


class ToolMemory(msgspec.Struct):
    """What is known of a tool from before the window."""

    periods: dict[int, PeriodCounts] = {}
    last_success: float = 0
    run: list[Call] = []
    pollers: dict[str, float] = {}
    """When each agent last began to poll it."""


class Track:
    def __init__(self, memory: ToolMemory, p95_limit: float) -> None:
        self.memory, self.baseline = memory, Baseline(memory.periods)
        self.set_limit(p95_limit)
        self.ends, self.took = array("d"), array("d")
        self.failures: list[Call] = []
        self.slow: list[Call] = []
        self.corrections: list[Call] = []
        self.users: dict[str, float] = {}
        """When each last called."""

    def set_limit(self, p95_limit: float) -> None:
        self._slow_ms = min(p95_limit * 1000, NOTICEABLE_MS)

    def add(self, call: Call, is_recent: bool, is_remembered: bool) -> bool:
        """True if it is recent, and failed or was slow enough for a rule to care."""
        time, took = call.time, took_ms(call)
        if not is_remembered:
            self.baseline.add(call, time, took)
            self.extend_run(call)
        if not is_recent:
            return False
        place = bisect(self.ends, time) if self.ends and time < self.ends[-1] else len(self.ends)
        self.ends.insert(place, time)
        self.took.insert(place, _UNTIMED if took is None else took)
        if call.user and time > self.users.get(call.user, 0):
            self.users[call.user] = time
        if call.is_error:
            insort(self.failures, _bare(call), key=_TIME)
        elif call.changed_arguments and call.outcome == "ok":
            insort(self.corrections, _bare(call), key=_TIME)
        if took is not None and took > self._slow_ms:
            insort(self.slow, _bare(call), key=_TIME)
            return True
        return call.is_error

    def extend_run(self, call: Call) -> None:
        memory = self.memory
        if call.time < memory.last_success:
            return
        if not call.is_error:
            memory.last_success = call.time
            if memory.run:
                del memory.run[: bisect(memory.run, call.time, key=_TIME)]
        elif call.blame == "server" and call.time > memory.last_success:
            insort(memory.run, _bare(call), key=_TIME)
            del memory.run[:-LONGEST_RUN]

    def run(self, clock: float, is_excused: IsExcused) -> Sequence[Call]:
        return _after(self.memory.run, clock - RUN_WITHIN, is_excused) if self.memory.run else ()

    def good_calls_in_a_row(self, slow_ms: float | None) -> int:
        """Since the last call that failed or, with `slow_ms`, took longer than that."""
        slow = (call.time for call in reversed(self.slow) if slow_ms is not None and (took_ms(call) or 0) > slow_ms)
        return len(self.ends) - bisect(self.ends, max(next(slow, 0), self.failures[-1].time if self.failures else 0))

    def pollers(self, clock: float) -> Collection[str]:
        return {agent for agent, time in self.memory.pollers.items() if time > clock - POLLED_WITHIN}

    def forget_old(self, clock: float, start: float) -> bool:
        """True if nothing is left. Calls after `start` are kept."""
        old = bisect(self.ends, start)
        del self.ends[:old], self.took[:old]
        for calls in (self.failures, self.slow, self.corrections):
            del calls[: bisect(calls, start, key=_TIME)]
        self.users = {user: time for user, time in self.users.items() if time > start}
        memory = self.memory
        del memory.run[: bisect(memory.run, clock - RUN_WITHIN, key=_TIME)]
        memory.pollers = {agent: memory.pollers[agent] for agent in self.pollers(clock)}
        self.baseline.forget_old(clock)
        return not (self.ends or memory.periods)


class RecentCalls:
    """A track's calls after `start`, less those that an outage explains."""

    __slots__ = ("_failures", "_slow", "_start", "_track", "counts", "p95_ms", "timed")

    def __init__(self, track: Track, start: float, is_excused: IsExcused) -> None:
        self._track, self._start = track, start
        first = bisect(track.ends, start)
        self._failures = _after(track.failures, start, is_excused)
        self._slow = _after(track.slow, start, is_excused)
        excused = len(track.failures) - bisect(track.failures, start, key=_TIME) - len(self._failures)
        by_server = [call.blame for call in self._failures].count("server")
        self.counts = CallCounts(len(track.ends) - first - excused, len(self._failures), by_server)
        self.timed = 0
        self.p95_ms: float | None = None
        if self._slow:
            took = track.took[first:]
            self.timed = len(took) - took.count(_UNTIMED)
            # With fewer slow calls than this, the 95th percentile is not among them.
            if len(self._slow) >= (self.timed - 1) // 20:
                self.p95_ms = _p95(sorted(took)[len(took) - self.timed :])

    def failures(self) -> Sequence[Call]:
        return self._failures

    def slower_than(self, milliseconds: float) -> Sequence[Call]:
        return [call for call in self._slow if (took_ms(call) or 0) > milliseconds]

    def corrected_chains(self) -> Collection[str | None]:
        return {call.chain_id for call in _after(self._track.corrections, self._start, None)}

    def users(self) -> Collection[str]:
        return [user for user, time in self._track.users.items() if time > self._start]


def _after(calls: list[Call], start: float, is_excused: IsExcused) -> list[Call]:
    later = calls[bisect(calls, start, key=_TIME) :]
    return [call for call in later if not is_excused(call)] if is_excused else later


def _bare(call: Call) -> Call:
    """Without what no rule reads, and a saved state must not hold."""
    return msgspec.structs.replace(call, arguments=None, result=None, error_message=None, args_shape=None, stack=[])


def _p95(ordered: Sequence[float]) -> float:
    """Interpolated, as in `report`."""
    below, share = divmod(0.95 * (len(ordered) - 1), 1)
    lower, upper = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
    return lower + (upper - lower) * share
