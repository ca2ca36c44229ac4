"""What is usual for one tool: its calls of the day before, in periods of a few minutes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median_low
from typing import NamedTuple

import msgspec

from mcpsight.model.calls import Call
from mcpsight.rules.figures import DAY, MINUTE, CallCounts, added
from mcpsight.rules.rates import is_unusual

PERIOD = 10 * MINUTE
ENDS_AGO = 30 * MINUTE
"""The baseline ends this long ago, so that an incident is not compared with itself."""
REACH = DAY + ENDS_AGO + PERIOD
"""No older call plays a part in any verdict."""
_FEWEST_IN_AN_INCIDENT = 5
_LEAST_TYPICAL_RATE = 0.1
"""So a tool that fails now and then, at random, has no incidents."""
_SLOWER_BY = 2


def rounded_ms(milliseconds: float) -> int:
    """To two digits, so that a period holds few different durations."""
    whole, step = int(milliseconds + 0.5), 1
    while whole >= 100 * step:
        step *= 10
    return (whole + step // 2) // step * step


def usual_periods(clock: float) -> range:
    until = round((clock - ENDS_AGO) / PERIOD)
    return range(until - DAY // PERIOD, until)


class PeriodCounts(msgspec.Struct, array_like=True, gc=False):
    calls: int = 0
    failed: int = 0
    server_failed: int = 0
    durations: dict[int, int] = {}
    """How many calls took each rounded number of milliseconds."""


class Baseline:
    def __init__(self, periods: dict[int, PeriodCounts]) -> None:
        """`periods` are by number, counted from 1970."""
        self.periods = periods
        self.was_read = self.were_durations_read = False
        """By a rule. Only then must `check` fetch them."""
        self._summed = range(0)
        self._usual = CallCounts()
        self._usual_p95: tuple[int, float | None] | None = None

    def add(self, call: Call, time: float, took: float | None) -> None:
        if (period := self.periods.get(number := int(time // PERIOD))) is None:
            period = self.periods[number] = PeriodCounts()
        period.calls += 1
        if call.is_error:
            period.failed += 1
            period.server_failed += call.blame == "server"
        if took is not None:
            rounded = rounded_ms(took)
            period.durations[rounded] = period.durations.get(rounded, 0) + 1
        if number < self._summed.stop:
            self._summed = range(0)

    def merge(self, number: int, more: PeriodCounts) -> None:
        period = self.periods.setdefault(number, PeriodCounts())
        period.calls += more.calls
        period.failed += more.failed
        period.server_failed += more.server_failed
        period.durations = Counter(period.durations) + Counter(more.durations) if period.durations else more.durations
        self._summed = range(0)

    def usual(self, clock: float) -> CallCounts:
        if (wanted := usual_periods(clock)) != self._summed:
            self._summed, self._usual, self._usual_p95 = (
                wanted,
                _added(_without_failure_spikes(self._among(wanted))),
                None,
            )
        return self._usual

    def usual_p95(self, clock: float) -> tuple[int, float | None]:
        self.usual(clock)
        self.were_durations_read = True
        if self._usual_p95 is None:
            durations: Counter[int] = Counter()
            for period in _without_slow_spikes(self._among(self._summed)):
                durations.update(period.durations)
            self._usual_p95 = durations.total(), _quantile(durations, 0.95) if durations else None
        return self._usual_p95

    def total(self, numbers: Sequence[int]) -> CallCounts:
        return _added(self._among(numbers))

    def _among(self, numbers: Sequence[int]) -> list[PeriodCounts]:
        self.was_read = True
        return [period for period in map(self.periods.get, numbers) if period and period.calls]

    def forget_old(self, clock: float) -> None:
        oldest = usual_periods(clock).start
        for number in [number for number in self.periods if number < oldest]:
            del self.periods[number]


class BaselineAt(NamedTuple):
    """A baseline as the rules see it at one time."""

    baseline: Baseline
    clock: float
    interrupted: Sequence[tuple[float, float]] = ()
    """When the server was down. That has an alert of its own, and must not set off another afterwards."""

    def usual(self) -> CallCounts:
        return self.baseline.usual(self.clock)

    def usual_p95(self) -> tuple[int, float | None]:
        return self.baseline.usual_p95(self.clock)

    def latest(self, seconds: float) -> CallCounts:
        numbers: Sequence[int] = range(round((self.clock - seconds) / PERIOD), int(self.clock // PERIOD) + 1)
        for since, until in self.interrupted:
            numbers = [number for number in numbers if not since // PERIOD <= number <= until // PERIOD]
        return self.baseline.total(numbers)


def _added(periods: Iterable[PeriodCounts]) -> CallCounts:
    return added([CallCounts(each.calls, each.failed, each.server_failed) for each in periods])


def _without_failure_spikes(periods: list[PeriodCounts]) -> list[PeriodCounts]:
    """An incident must not excuse its repeat. So a period that is far worse than the median one is left out."""
    typical = max(_LEAST_TYPICAL_RATE, median_low([each.failed / each.calls for each in periods] or [0]))
    return [
        each
        for each in periods
        if each.failed < _FEWEST_IN_AN_INCIDENT or not is_unusual(each.failed, typical * each.calls)
    ]


def _without_slow_spikes(periods: list[PeriodCounts]) -> list[PeriodCounts]:
    timed = [each for each in periods if each.durations]
    typical = median_low([_quantile(each.durations, 0.95) for each in timed] or [0])
    return [
        each
        for each in timed
        if each.calls < 2 * _FEWEST_IN_AN_INCIDENT or _quantile(each.durations, 0.5) <= _SLOWER_BY * typical
    ]


def _quantile(counts: dict[int, int], share: float) -> int:
    left = share * sum(counts.values())
    return next(value for value in sorted(counts) if (left := left - counts[value]) <= 0)
