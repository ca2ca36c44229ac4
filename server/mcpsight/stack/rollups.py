"""Sums of Loki's calls, kept in Prometheus, from which Trends draws weeks at little cost.

A sample is an increment, to be read with sum_over_time. Whatever changes in Loki, however long ago, is one more sample
in the same period: the difference between what Loki says and what Prometheus has. So no state is kept here.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from mcpsight.backends.api import Series
from mcpsight.backends.loki import DAY, HOUR, Loki, end_of
from mcpsight.stack.logql import ENDED, FAILED, WITH_CAUSE, count, stream
from mcpsight.stack.prometheus import Labels, Prometheus, RemoteSample, labelled

CALLS = "mcp_rollup_calls"
BUCKETS = "mcp_rollup_duration_ms_bucket"
LATENCY_PERIOD = 6 * HOUR
"""Latency has a hundred series for each tool. Hourly samples of them would make a month slow to read."""

# From 0.1 ms to an hour, each less than 10% above the last. That bounds the error of a percentile, whatever the times.
BOUNDS = [f"{0.1 * 1.098**n:.4g}" for n in range(187)] + ["+Inf"]
# Updating the current period writes a sample to each of a tool's buckets. So that waits until the new calls are
# this share of the tool's week, which is enough to move a percentile.
_SHARE_OF_WEEK_THAT_SHOWS = 0.05
# Hours that nobody has reported on are compared again in turn, about this many calls a round.
_CALLS_CHECKED_AGAIN = 50_000


def _bucket_template(low: int, high: int) -> str:
    """A binary search for the index of the first bound that is not below $ms. Loki's templates have no logarithm."""
    if low == high:
        return str(low)
    middle = (low + high) // 2
    below, above = _bucket_template(low, middle), _bucket_template(middle + 1, high)
    return f"{{{{if le $ms {float(BOUNDS[middle])}}}}}{below}{{{{else}}}}{above}{{{{end}}}}"


_VERSION = " | json server_version | drop __error__, __error_details__"
_BY = "host, server, tool_name, server_version"
_SUCCESSES = count(stream('direction="response"') + _VERSION, "1h", _BY)
_FAILURES = count(stream(FAILED) + WITH_CAUSE + _VERSION, "1h", _BY + ", cause, blame")
_DURATIONS = count(
    f'{stream(ENDED)} | duration_ms=~"[0-9.]+"{_VERSION} '
    f"| label_format bucket=`{{{{$ms := float64 .duration_ms}}}}{_bucket_template(0, len(BOUNDS) - 1)}`",
    f"{LATENCY_PERIOD}s",
    "server, tool_name, server_version, bucket",
)


_Counts = dict[int, Counter[Labels]]
"""By hour, each tool's calls that failed and that did not. Cheap to ask of both sides, and enough to see a change."""


class Rollups:
    """An hour or a period is named by its end time."""

    def __init__(self, loki: Loki, prometheus: Prometheus) -> None:
        self._loki, self._prometheus = loki, prometheus
        self._to_check: set[int] = set()
        self._last_counts: _Counts = {}
        self._open_period = 0
        self._checked_back_to = 0
        self._recheck_budget = 0

    def update(self, changed_hours: set[int]) -> bool:
        """Returns whether all that was found to differ has been put right."""
        self._to_check |= changed_hours
        since, now = self._loki.reach().kept_after, end_of(HOUR, int(time.time()) + 1)
        if not self._open_period:
            self._start(since, now)
        if self._open_period < (period := end_of(LATENCY_PERIOD, now)):
            if self._open_period - LATENCY_PERIOD >= since:
                self._write_latency(self._open_period)
            self._open_period = period
        hours = {hour for hour in self._to_check | {now - HOUR, now} if since < hour <= now}
        differing = self._differing(hours) | self._recheck_some(since, now)
        # While older files are still being shipped, each round would add a correction to every series.
        ready = {
            hour for hour, calls in differing.items() if hour >= now - HOUR or calls == self._last_counts.get(hour)
        }
        self._to_check, self._last_counts = set(differing), differing
        for period, group in groupby(sorted(ready, reverse=True), lambda hour: end_of(LATENCY_PERIOD, hour)):
            # Only calls are compared, so they come last: a stop in between leaves the period to be done again.
            calls = self._corrections_of_calls(list(group))
            if period - LATENCY_PERIOD >= since:
                self._write_latency(period)
            self._prometheus.write(calls)
        self._to_check -= ready
        return not self._to_check

    def _start(self, since: int, now: int) -> None:
        self._to_check |= set(range(since + HOUR, now + 1, HOUR))
        # The period that was open when this service last ran may lack its latest latencies.
        stored = self._prometheus.steps(f"sum(sum_over_time({CALLS}[1h]))", max(since, now - 365 * DAY), now, HOUR)
        newest = round(stored[0].values[-1][0]) if stored else now
        self._open_period = end_of(LATENCY_PERIOD, newest)

    def _recheck_some(self, since: int, now: int) -> _Counts:
        """For hosts that run no audit, and for files that are gone."""
        differing: _Counts = {}
        self._recheck_budget = min(self._recheck_budget, 0) + _CALLS_CHECKED_AGAIN
        while self._recheck_budget > 0:
            until = self._checked_back_to if self._checked_back_to > since else now
            self._checked_back_to = max(since, until - DAY)
            in_loki = self._in_loki(self._checked_back_to, until)
            differing |= self._compared(in_loki, self._checked_back_to, until)
            self._recheck_budget -= max(sum(calls.total() for calls in in_loki.values()), _CALLS_CHECKED_AGAIN // 4)
        return differing

    def _differing(self, hours: set[int]) -> _Counts:
        differing: _Counts = {}
        for since, until in _runs(hours):
            differing |= self._compared(self._in_loki(since, until), since, until)
        return differing

    def _compared(self, in_loki: _Counts, since: int, until: int) -> _Counts:
        """Loki's counts, in those hours for which Prometheus has others."""
        query = f"sum by (server, tool_name, blame) (sum_over_time({CALLS}[1h]))"
        stored = _by_hour(self._prometheus.steps(query, since, until, HOUR))
        return {hour: in_loki[hour] for hour in in_loki.keys() | stored.keys() if in_loki[hour] != stored[hour]}

    def _in_loki(self, since: int, until: int) -> _Counts:
        return _by_hour(
            self._loki.steps(count(stream(ENDED), "1h", "server, tool_name, direction"), since, until, HOUR)
        )

    def _corrections_of_calls(self, hours: list[int]) -> list[RemoteSample]:
        wanted: dict[int, Counter[Labels]] = defaultdict(Counter)
        for query in (_SUCCESSES, _FAILURES):
            for series in self._loki.steps(query, min(hours) - HOUR, max(hours), HOUR):
                blame = series.metric.pop("blame", "server" if query is _FAILURES else "")
                for hour, calls in series.values:
                    wanted[round(hour)][labelled(__name__=CALLS, blame=blame, **series.metric)] += round(calls)
        return [sample for hour in hours for sample in self._corrections(CALLS, wanted[hour], hour - HOUR, hour)]

    def _write_latency(self, period: int) -> None:
        since = period - LATENCY_PERIOD
        histograms: dict[Labels, Counter[int]] = defaultdict(Counter)
        for series in self._loki.steps(_DURATIONS, since, period, LATENCY_PERIOD):
            bucket = int(series.metric.pop("bucket"))
            histograms[labelled(**series.metric)][bucket] += round(series.values[0][1])
        wanted = {name: calls for labels, counts in histograms.items() for name, calls in _cumulative(labels, counts)}
        samples = self._corrections(BUCKETS, wanted, since, period)
        self._prometheus.write(self._large_enough(samples, period) if period > time.time() else samples)

    def _large_enough(self, samples: list[RemoteSample], now: int) -> list[RemoteSample]:
        query = f'sum by (server, tool_name, server_version) (sum_over_time({BUCKETS}{{le="+Inf"}}[7d]))'
        week = {labelled(**each.metric): each.values[0][1] for each in self._prometheus.steps(query, now - 1, now, 1)}
        showing = {
            histogram
            for sample in samples
            if ("le", "+Inf") in sample.labels
            and abs(sample.value) > _SHARE_OF_WEEK_THAT_SHOWS * week.get(histogram := _histogram_of(sample), 0)
        }
        return [sample for sample in samples if _histogram_of(sample) in showing]

    def _corrections(self, name: str, wanted: Mapping[Labels, int], since: int, until: int) -> list[RemoteSample]:
        """Samples lie just after the period's start: never in the future, and off the edges of a graph's steps."""
        stored = {labelled(**each.metric): each.values for each in self._prometheus.samples(name, since, until)}
        samples = []
        for labels in wanted.keys() | stored.keys():
            earlier = stored.get(labels, [])
            change = wanted.get(labels, 0) - sum(value for _, value in earlier)
            if change or not earlier:
                samples.append(
                    RemoteSample(labels, round(earlier[-1][0] * 1000) + 1 if earlier else since * 1000 + 1000, change)
                )
        return samples


def _by_hour(found: list[Series]) -> _Counts:
    counts: _Counts = defaultdict(Counter)
    for series in found:
        blame, direction = series.metric.pop("blame", ""), series.metric.pop("direction", "")
        labels = labelled(failed="yes" if blame or direction == "error" else "", **series.metric)
        for hour, calls in series.values:
            counts[round(hour)][labels] += round(calls)
    return counts


def _runs(hours: Iterable[int]) -> Iterator[tuple[int, int]]:
    """The start and end of each run of adjacent hours, cut so that a query for one stays quick."""
    numbered = enumerate(sorted(hours))
    for _, run in groupby(numbered, lambda each: (each[1] - each[0] * HOUR, end_of(7 * DAY, each[1]))):
        ends = [hour for _, hour in run]
        yield ends[0] - HOUR, ends[-1]


def _cumulative(histogram: Labels, counts: Counter[int]) -> Iterator[tuple[Labels, int]]:
    """Starts with one empty bucket, or histogram_quantile would take the first to reach down to 0."""
    calls = 0
    for index in range(max(min(counts) - 1, 0), len(BOUNDS)):
        calls += counts[index]
        yield labelled(__name__=BUCKETS, le=BOUNDS[index], **dict(histogram)), calls


def _histogram_of(sample: RemoteSample) -> Labels:
    return tuple((name, value) for name, value in sample.labels if name not in ("__name__", "le"))
