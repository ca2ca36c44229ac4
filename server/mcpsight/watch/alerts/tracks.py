"""One tool's figures, kept up to date: over the alert window, and over the day before."""

import math
from array import array
from collections import Counter, deque
from dataclasses import replace

from mcpsight.model.calls import Call
from mcpsight.rules.figures import HISTORY, HISTORY_ENDS, NOTICEABLE_MS, POLLED_WITHIN, RUN_WITHIN, Figures, Run, Tally

PERIOD = 300
"""The history is kept in periods of this many seconds."""
_DURATIONS_A_PERIOD = 2000
_MOST_OF_A_RUN = 10_000


class Slot:
    """The calls that ended in one second of the window, or in one period of the history."""

    __slots__ = ("calls", "durations", "failures", "noticeable", "slow")

    def __init__(self) -> None:
        self.calls = self.noticeable = self.slow = 0
        self.durations = array("d")
        self.failures: dict[tuple[str, str], int] = {}
        """By blame and cause."""


class Track:
    def __init__(self, limit_ms: float, window: float) -> None:
        self._window = window
        self.figures = Figures()
        self.seconds: dict[int, Slot] = {}
        self._just_left: deque[tuple[int, Slot]] = deque()
        """The seconds of the window before this one."""
        self._periods: dict[int, Slot] = {}
        self._slow_ms = min(limit_ms, NOTICEABLE_MS)
        self._slow = 0
        """Calls in the window that are slow enough for a rule to need the p95."""
        self._run: deque[tuple[float, str | None]] = deque(maxlen=_MOST_OF_A_RUN)
        self._last_success = self.last_polled = 0.0
        self._usual_until: int | None = None

    @property
    def is_troubled(self) -> bool:
        return bool(self.figures.recent.failed or self._slow or self._run)

    def add(self, call: Call, second: Slot) -> None:
        recent, took = self.figures.recent, call.duration_ms
        second.calls += 1
        recent.calls += 1
        if took is not None and not call.waited:
            second.durations.append(took)
            recent.timed += 1
            if took > self._slow_ms:
                second.slow += 1
                self._slow += 1
                second.noticeable += took > NOTICEABLE_MS
                recent.noticeable += took > NOTICEABLE_MS
                recent.slow_chain = call.chain_id
        if call.is_error:
            why = self._note_failure(call, second)
            _count_failures(recent, why, 1)
            if call.blame == "server" or not recent.server_failed:
                recent.failed_chain = call.chain_id
        elif call.time > self._last_success:
            self._note_success(call.time)

    def add_late(self, call: Call, at: int) -> None:
        """For a call that has only just left the window when it comes."""
        self.add(call, self.seconds.setdefault(at, Slot()))
        self.retire(at)

    def add_to_history(self, call: Call) -> None:
        """For a call that is already older than the window."""
        period = self._periods.get(number := int(call.time // PERIOD)) or self._periods.setdefault(number, Slot())
        period.calls += 1
        if call.duration_ms is not None and not call.waited and len(period.durations) < _DURATIONS_A_PERIOD:
            period.durations.append(call.duration_ms)
        if call.is_error:
            self._note_failure(call, period)
        elif call.time > self._last_success:
            self._note_success(call.time)
        self._usual_until = None

    def _note_failure(self, call: Call, slot: Slot) -> tuple[str, str]:
        why = str(call.blame), str(call.cause)
        slot.failures[why] = slot.failures.get(why, 0) + 1
        if call.blame == "server" and call.time > self._last_success:
            self._run.append((call.time, call.cause))
            self.figures.run.chain_id = call.chain_id
        return why

    def _note_success(self, time: float) -> None:
        self._last_success = time
        while self._run and self._run[0][0] <= time:
            self._run.popleft()

    def retire(self, at: int) -> None:
        """Moves that second from the window to the history."""
        second, recent = self.seconds.pop(at), self.figures.recent
        period = self._periods.get(number := (at - 1) // PERIOD) or self._periods.setdefault(number, Slot())
        self._just_left.append((at, second))
        while self._just_left[0][0] < at - self._window:
            self._just_left.popleft()
        recent.calls -= second.calls
        recent.timed -= len(second.durations)
        recent.noticeable -= second.noticeable
        self._slow -= second.slow
        period.calls += second.calls
        period.durations += second.durations[: _DURATIONS_A_PERIOD - len(period.durations)]
        for why, times in second.failures.items():
            _count_failures(recent, why, -times)
            period.failures[why] = period.failures.get(why, 0) + times

    def forget_before(self, clock: float) -> bool:
        """True if nothing is left."""
        oldest = (clock - HISTORY_ENDS - HISTORY) // PERIOD
        self._periods = {number: period for number, period in self._periods.items() if number >= oldest}
        return not (self._periods or self.seconds)

    def calls_in_day(self) -> int:
        return self.figures.recent.calls + sum(period.calls for period in self._periods.values())

    def settle(self, clock: float) -> None:
        """Works out the figures that cost too much to keep up with each call."""
        figures, run = self.figures, self._run
        figures.is_polled = self.last_polled > clock - POLLED_WITHIN
        while run and run[0][0] <= clock - RUN_WITHIN:
            run.popleft()
        if run:
            ((cause, _),) = Counter(cause for _, cause in run).most_common(1)
            figures.run = Run(len(run), run[-1][0] - run[0][0], cause, figures.run.chain_id)
        else:
            figures.run.length = 0
        # With fewer slow calls than this, the 95th percentile is not among them.
        may_be_slow = self._slow and self._slow >= (figures.recent.timed - 1) // 20
        figures.recent.p95_ms = _p95(list(self.seconds.values())) if may_be_slow else None
        if (until := int((clock - HISTORY_ENDS) // PERIOD)) != self._usual_until:
            self._usual_until = until
            figures.usual = _tally(self._usual_periods(until))
        if may_be_slow and figures.usual.p95_ms is None:
            figures.usual.p95_ms = _p95(self._usual_periods(until))

    def as_of_last_call(self) -> Figures:
        """With the window that ended at its last call."""
        start = max(self.seconds, default=math.inf) - self._window
        slots = [*self.seconds.values(), *(second for at, second in self._just_left if at > start)]
        return replace(self.figures, recent=replace(_tally(slots), p95_ms=self.figures.recent.p95_ms and _p95(slots)))

    def _usual_periods(self, until: int) -> list[Slot]:
        return [period for number, period in self._periods.items() if until - HISTORY // PERIOD <= number < until]


def _tally(slots: list[Slot]) -> Tally:
    tally = Tally()
    for slot in slots:
        tally.calls += slot.calls
        tally.timed += len(slot.durations)
        tally.noticeable += slot.noticeable
        for why, times in slot.failures.items():
            _count_failures(tally, why, times)
    return tally


def _count_failures(tally: Tally, why: tuple[str, str], times: int) -> None:
    tally.failed += times
    tally.server_failed += times if why[0] == "server" else 0
    tally.causes[why] = tally.causes.get(why, 0) + times
    if not tally.causes[why]:
        del tally.causes[why]


def _p95(slots: list[Slot]) -> float | None:
    """Interpolated, as in Loki and in `report`."""
    ordered = sorted(took for slot in slots for took in slot.durations)
    if not ordered:
        return None
    below, share = divmod(0.95 * (len(ordered) - 1), 1)
    lower, upper = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
    return lower + (upper - lower) * share
