"""Bar charts, as sizes and texts for a template to draw."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from mcpsight.query.browsing.series import LATENCY_BOUNDS_MS, Bar, Latency, TimeSeries
from mcpsight.views.web.address import Address
from mcpsight.views.web.times import lasted, shown
from mcpsight.wording import counted, period, share

_TIME_LABELS, _LATENCY_LABELS = 3, 6
_ROUND_TOPS = (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)
_OUTCOMES = {"calm": "did not fail", "bad": "server's fault", "caller": "caller's mistake"}


class Column(NamedTuple):
    title: str
    values: dict[str, float]
    """By the class that colours each, from the bottom up. They are stacked."""
    label: str = ""
    link: str | None = None


class Mark(NamedTuple):
    """A stretch of time to point out, such as an alert's."""

    title: str
    began: float
    ended: float | None


class Band(NamedTuple):
    """A mark on a chart. Its ends are shares of the chart's width."""

    title: str
    left: float
    right: float
    shows_start: bool
    shows_end: bool


class Chart(NamedTuple):
    title: str
    note: str
    columns: list[Column]
    legend: Mapping[str, str]
    top: float
    scale: list[str]
    """The labels of the top, the middle and the bottom."""
    bands: Sequence[Band] = ()


class TimeCharts:
    """Charts that share one time axis. Each bar leads to a view of its own time."""

    def __init__(self, series: TimeSeries, here: Address, marks: Iterable[Mark] = ()) -> None:
        self._series = series
        self._here = here
        self._since, self._until = here.selection().span
        self._bands = list(filter(None, map(self._band, marks))) if series.bars else []

    def calls(self, title: str) -> Chart:
        columns = [self._column(bar, _counts_in_words(bar), _counts(bar), {}) for bar in self._series.bars]
        return _count_chart(title, self._note, columns)._replace(bands=self._bands)

    def error_rate(self) -> Chart:
        columns = []
        for bar in self._series.bars:
            rates = {tone: count / bar.calls for tone, count in _counts(bar).items() if count and tone != "calm"}
            words = f"{share(rates.get('bad', 0))} server's fault, {share(rates.get('caller', 0))} callers' mistakes"
            link = {"view": "errors"} if bar.errors else None
            columns.append(self._column(bar, f"{words}, of {counted(bar.calls, 'call')}", rates, link))
        legend = {tone: words for tone, words in _OUTCOMES.items() if tone != "calm"}
        return self._chart("Error rate", columns, legend, 0.01, lambda part: f"{part * 100:.3g}%")

    def latency(self, latencies: Mapping[int, Latency]) -> Chart:
        columns = []
        for bar in self._series.bars:
            if found := latencies.get(bar.place):
                words = f"p50 about {lasted(found.p50_ms)}, p95 about {lasted(found.p95_ms)}"
                values = {"typical": found.p50_ms, "calm": found.p95_ms - found.p50_ms}
                columns.append(self._column(bar, words, values, {"view": "calls", "sort": "slowest"}))
            else:
                columns.append(self._column(bar, "no timed call", {}, None))
        return self._chart("Latency", columns, {"typical": "p50", "calm": "p95"}, 1, _milliseconds)

    @property
    def _note(self) -> str:
        step, bars = self._series
        return f"per {period(step)}, in {shown(bars[-1].place if bars else time.time()).zone}"

    def _chart(
        self,
        title: str,
        columns: list[Column],
        legend: Mapping[str, str],
        least: float,
        written: Callable[[float], str],
    ) -> Chart:
        top = _round_top(columns, least)
        return Chart(title, self._note, columns, legend, top, [written(top), written(top / 2), "0"], self._bands)

    def _column(self, bar: Bar, words: str, values: dict[str, float], leads_to: Mapping[str, str] | None) -> Column:
        """`leads_to` has the parameters that its link changes besides the time. With None it has no link."""
        step, bars = self._series
        # The first and last bar count only the selected part of their time.
        start, end = shown(max(bar.place, self._since)), shown(min(bar.place + step, self._until))
        link = None
        if leads_to is not None and bar.calls:
            link = self._here.anew(since=start.exact, until=end.exact, **leads_to)
        every = math.ceil(len(bars) / _TIME_LABELS)
        is_labelled = (bar.place - bars[0].place) // step % every == every // 2
        return Column(f"From {start}: {words}", values, self._label(bar) if is_labelled else "", link)

    def _label(self, bar: Bar) -> str:
        step, bars = self._series
        start = shown(bar.place)
        if step >= 21_600:
            return start.day
        clock = start.clock if step < 60 else start.clock[:5]
        return clock if shown(bars[0].place).day == shown(bars[-1].place).day else f"{start.day} {clock}"

    def _band(self, mark: Mark) -> Band | None:
        step, bars = self._series
        first, length = bars[0].place, len(bars) * step
        left, right = ((moment - first) / length for moment in (mark.began, mark.ended or math.inf))
        if right < 0 or left > 1:
            return None
        title = f"{mark.title}. Began {shown(mark.began)}, " + (
            f"ended {shown(mark.ended)}" if mark.ended else "still firing"
        )
        return Band(title, max(left, 0), min(right, 1), left >= 0, right <= 1)


def by_latency(bars: Sequence[Bar]) -> Chart:
    bounds = list(map(_milliseconds, LATENCY_BOUNDS_MS))
    labels = [f"≤{bound}" for bound in bounds] + [f">{bounds[-1]}"]
    every = math.ceil(len(bars) / _LATENCY_LABELS)
    columns = [
        Column(
            f"Took {labels[bar.place]}: {_counts_in_words(bar)}",
            _counts(bar),
            labels[bar.place] if number % every == every // 2 else "",
        )
        for number, bar in enumerate(bars)
    ]
    return _count_chart("How long calls took", "", columns)


def _count_chart(title: str, note: str, columns: list[Column]) -> Chart:
    half = math.ceil(_round_top(columns, 2) / 2)
    return Chart(title, note, columns, _OUTCOMES, 2 * half, [f"{2 * half:,}", f"{half:,}", "0"])


def _counts(bar: Bar) -> dict[str, float]:
    return {"bad": bar.errors - bar.caller_errors, "caller": bar.caller_errors, "calm": bar.calls - bar.errors}


def _counts_in_words(bar: Bar) -> str:
    return f"{counted(bar.calls, 'call')}, {bar.errors:,} failed"


def _milliseconds(value: float) -> str:
    return f"{value / 1000:g}s" if value >= 1000 else f"{value:g}ms"


def _round_top(columns: Iterable[Column], least: float) -> float:
    """A round number that no bar exceeds."""
    most = max([least, *(sum(column.values.values()) for column in columns)])
    power: float = 10 ** math.floor(math.log10(most))
    return next(top * power for top in _ROUND_TOPS if top * power >= most * (1 - 1e-9))
