"""What is usual for one tool: its calls of the day before, in periods of a few minutes."""

from array import array
from collections.abc import Iterable

from mcpsight.model.calls import Call
from mcpsight.rules.figures import HISTORY, HISTORY_ENDS, Tally

_PERIOD = 600
_DURATIONS_A_PERIOD = 4000
_RENEWED = 0.05
"""The usual p95 is worked out again when this share of the history has changed."""


class _Period:
    __slots__ = ("calls", "durations", "failed", "server_failed")

    def __init__(self) -> None:
        self.calls = self.failed = self.server_failed = 0
        self.durations = array("d")


class History:
    def __init__(self) -> None:
        self._periods: dict[int, _Period] = {}
        self._usual = Tally()
        self._counted = range(0)
        """The periods that `_usual` holds."""
        self._changed_since_p95 = 0

    def add(self, call: Call, time: float) -> None:
        if (period := self._periods.get(number := int(time // _PERIOD))) is None:
            period = self._periods[number] = _Period()
        period.calls += 1
        if call.is_error:
            period.failed += 1
            period.server_failed += call.blame == "server"
        if call.duration_ms is not None and not call.waited and len(period.durations) < _DURATIONS_A_PERIOD:
            period.durations.append(call.duration_ms)
        if number < self._counted.stop:
            self._counted = range(0)

    @property
    def calls(self) -> int:
        """Up to now."""
        return sum(period.calls for period in self._periods.values())

    def usual(self, clock: float, with_p95: bool = False) -> Tally:
        if (until := round((clock - HISTORY_ENDS) / _PERIOD)) != self._counted.stop:
            self._move_to(range(until - HISTORY // _PERIOD, until))
        if with_p95 and self._changed_since_p95 >= self._usual.timed * _RENEWED:
            self._changed_since_p95 = 0
            counted = (period for number, period in self._periods.items() if number in self._counted)
            self._usual.p95_ms = p95(took for period in counted for took in period.durations)
        return self._usual

    def _move_to(self, new: range) -> None:
        old = self._counted
        if not old.start < new.start < old.stop:
            self._periods = {number: period for number, period in self._periods.items() if number >= new.start}
            self._usual, old = Tally(), range(new.start, new.start)
        for number in range(old.start, new.start):
            self._count(self._periods.pop(number, None), -1)
        for number in range(old.stop, new.stop):
            self._count(self._periods.get(number), 1)
        self._counted = new

    def _count(self, period: _Period | None, sign: int) -> None:
        if period:
            self._usual.calls += sign * period.calls
            self._usual.failed += sign * period.failed
            self._usual.server_failed += sign * period.server_failed
            self._usual.timed += sign * len(period.durations)
            self._changed_since_p95 += len(period.durations)


def p95(durations: Iterable[float]) -> float | None:
    """Interpolated, as in Loki and in `report`."""
    if not (ordered := sorted(durations)):
        return None
    below, share = divmod(0.95 * (len(ordered) - 1), 1)
    lower, upper = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
    return lower + (upper - lower) * share
