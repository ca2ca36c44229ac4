"""One tool's latest calls, in order of time, from which the figures of any window among them are quickly had."""

from array import array
from bisect import bisect, insort
from operator import attrgetter
from statistics import mode
from typing import NamedTuple

from mcpsight.model.calls import Call
from mcpsight.rules.figures import NOTICEABLE_MS, POLLED_WITHIN, RUN_WITHIN, Figures, Run, Tally
from mcpsight.settings import ToolSettings
from mcpsight.watch.alerts.history import History, p95

_TIME = attrgetter("time")
_NO_RUN = Run()
_UNTIMED = -1.0


class _Failure(NamedTuple):
    time: float
    why: tuple[str, str]
    """Its blame and cause."""
    chain_id: str | None


class _SlowCall(NamedTuple):
    time: float
    took: float
    chain_id: str | None


class Track:
    def __init__(self, limits: ToolSettings, window: float) -> None:
        self._window, self._min_calls = window, limits.alert_min_calls
        self._slow_ms = min(limits.alert_p95 * 1000, NOTICEABLE_MS)
        self.history = History()
        self.last_polled = self._last_success = 0.0
        self._ends, self._took = array("d"), array("d")
        self._failures: list[_Failure] = []
        self._slow: list[_SlowCall] = []
        self._run: list[_Failure] = []

    def add(self, call: Call, time: float, is_recent: bool) -> bool:
        """True if it failed, or was slow enough for a rule to care. One that is not recent only adds to the history."""
        self.history.add(call, time)
        if call.is_error:
            failure = _Failure(time, (str(call.blame), str(call.cause)), call.chain_id)
            if call.blame == "server" and time > self._last_success:
                insort(self._run, failure, key=_TIME)
            if is_recent:
                insort(self._failures, failure, key=_TIME)
        elif time >= self._last_success:
            self._last_success = time
            if self._run:
                del self._run[: bisect(self._run, time, key=_TIME)]
        if not is_recent:
            return False
        ends, took = self._ends, _UNTIMED if call.waited or call.duration_ms is None else call.duration_ms
        if ends and time < ends[-1]:
            ends.insert(place := bisect(ends, time), time)
            self._took.insert(place, took)
        else:
            ends.append(time)
            self._took.append(took)
        if took > self._slow_ms:
            insort(self._slow, _SlowCall(time, took, call.chain_id), key=_TIME)
            return True
        return call.is_error

    def calls_since(self, start: float) -> int:
        return len(self._ends) - bisect(self._ends, start)

    def figures(self, clock: float, as_of_last_call: bool = False) -> Figures:
        start = (self._ends[-1] if as_of_last_call and self._ends else clock) - self._window
        recent = Tally(self.calls_since(start))
        if self._failures and self._failures[-1].time > start:
            self._count_failures(recent, start)
        if self._slow and self._slow[-1].time > start:
            self._count_slow(recent, start)
        usual = self.history.usual(clock, with_p95=recent.p95_ms is not None)
        return Figures(
            recent, usual, self._run_at(clock) if self._run else _NO_RUN, self.last_polled > clock - POLLED_WITHIN
        )

    def _count_failures(self, recent: Tally, start: float) -> None:
        for _, why, chain_id in self._failures[bisect(self._failures, start, key=_TIME) :]:
            recent.failed += 1
            recent.server_failed += why[0] == "server"
            recent.causes[why] = recent.causes.get(why, 0) + 1
            if why[0] == "server" or not recent.server_failed:
                recent.failed_chain = chain_id

    def _count_slow(self, recent: Tally, start: float) -> None:
        slow, took = self._slow[bisect(self._slow, start, key=_TIME) :], self._took[bisect(self._ends, start) :]
        recent.timed = len(took) - took.count(_UNTIMED)
        # With fewer slow calls than this, the 95th percentile is not among them.
        if recent.timed >= self._min_calls and len(slow) >= (recent.timed - 1) // 20:
            recent.p95_ms = p95(each for each in took if each != _UNTIMED)
            recent.noticeable = sum(each.took > NOTICEABLE_MS for each in slow)
            recent.slow_chain = max(slow, key=attrgetter("took")).chain_id

    def _run_at(self, clock: float) -> Run:
        run = self._run
        del run[: bisect(run, clock - RUN_WITHIN, key=_TIME)]
        if not run:
            return _NO_RUN
        return Run(len(run), run[-1].time - run[0].time, mode(each.why[1] for each in run), run[-1].chain_id)

    def forget_old(self, clock: float) -> bool:
        """True if nothing is left. Two windows are kept, since one may end at a call that is almost a window old."""
        start = clock - 2 * self._window
        old = bisect(self._ends, start)
        del self._ends[:old], self._took[:old]
        del self._failures[: bisect(self._failures, start, key=_TIME)]
        del self._slow[: bisect(self._slow, start, key=_TIME)]
        del self._run[: bisect(self._run, clock - RUN_WITHIN, key=_TIME)]
        self.history.usual(clock)
        return not (self._ends or self.history.calls)
