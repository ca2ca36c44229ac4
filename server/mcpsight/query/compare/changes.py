"""Finds what is worse by enough to matter, each with the test that tells it from chance."""

import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from mcpsight.query.compare import chance
from mcpsight.query.compare.clusters import Measure
from mcpsight.query.compare.samples import (
    BUCKETS_PER_DOUBLING,
    ErrorGroup,
    Example,
    Histogram,
    Sample,
    all_together,
    only_in,
)
from mcpsight.wording import duration, in_words, share, size

What = Literal["error_rate", "new_error", "empty_results", "latency", "reply_size"]

_FALSE_ALARMS = 0.01
"""Shared among the tests of one comparison."""
_TESTS_OF_A_TOOL = 4
_NOTICEABLE_MS = 50
_RARE = 12
_FEWEST_NEW_ERRORS = 3
_MANY_ATTEMPTS, _MANY_CHAINS = 10, 5

_Effects = tuple[float, float]
_Chance = Callable[[_Effects], float]
"""Takes each side's design effect, and gives the probability of so large a change by chance."""


class Worsening(NamedTuple):
    measure: Measure
    what: What
    summary: str
    example: Example | None
    chance: _Chance
    limit: float

    def is_beyond_chance(self, design_effects: _Effects = (1, 1)) -> bool:
        return self.chance(design_effects) <= self.limit


class ChangeFinder:
    def __init__(self, tools: list[tuple[Sample, Sample]]) -> None:
        """The more tools and rare errors there are, the likelier it is that one of them looks worse by chance."""
        tested = sum(min(before.figures.calls, after.figures.calls) >= _MANY_CHAINS for before, after in tools)
        self._limit = _FALSE_ALARMS / (_TESTS_OF_A_TOOL * max(1, tested))
        self._rare = [
            group
            for before, after in tools
            for group in (*before.errors, *only_in(after, before))
            if group.blame == "server" and group.attempts < _RARE
        ]

    def of_server(self, server: str, before: dict[str, Sample], after: dict[str, Sample]) -> Iterator[Worsening]:
        """Failures that no one tool shows: those of a renamed or new tool, or a few in every tool."""
        old, new = all_together(before.values()), all_together(after.values())
        # More calls to a tool that always failed often are no fault of the release.
        expected = sum(sample.figures.calls * _error_rate(before.get(tool, old)) for tool, sample in after.items())
        if _is_much_higher(_error_rate(new), expected / new.figures.calls):
            yield from self._more_failures(server, None, old, new)

    def of_tool(self, server: str, tool: str, before: Sample, after: Sample) -> Iterator[Worsening]:
        old, new = before.figures, after.figures
        yield from self._more_failures(server, tool, before, after)
        for group in only_in(after, before):
            yield from self._new_error(server, tool, group, before, after)
        if new.empty / new.calls >= max(1.5 * old.empty / old.calls, old.empty / old.calls + 0.25):
            summary = f"{share(new.empty, new.calls)} of calls return nothing, up from {share(old.empty, old.calls)}"
            test = _of_more_calls(before, after, (old.empty, new.empty), (before.empty_attempts, after.empty_attempts))
            yield Worsening(
                Measure(server, tool, "empty"), "empty_results", summary, after.empty_call, test, self._limit
            )
        if before.times and after.times:
            yield from self._slower(server, tool, before, after)
        if before.sizes and after.sizes and _is_much_larger(before, after):
            summary = f"larger replies: median {size(old.median_reply_bytes)} to {size(new.median_reply_bytes)}"
            # The replies of one chain are about one task, and so alike. A script may make all its calls in one.
            by_chain = min(before.chains, after.chains) >= _MANY_CHAINS
            test = _of_larger(before.sizes, after.sizes, (before.chains, after.chains) if by_chain else None)
            yield Worsening(Measure(server, tool, "size"), "reply_size", summary, after.largest_call, test, self._limit)

    def _more_failures(self, server: str, tool: str | None, before: Sample, after: Sample) -> Iterator[Worsening]:
        if _is_much_higher(_error_rate(after), _error_rate(before)):
            old, new = before.figures, after.figures
            cause = max(new.causes, key=lambda each: new.causes[each] / new.calls - old.causes.get(each, 0) / old.calls)
            group = max((each for each in after.errors if each.cause == cause), key=lambda each: _growth(each, before))
            why = f"{in_words(cause).lower()} went from {old.causes.get(cause, 0):,} to {new.causes[cause]:,}"
            if group.error_type == "unknown_tool":
                why = f"agents call {group.called}, which the server does not have"
            summary = f"{share(new.errors, new.calls)} of calls fail, up from {share(old.errors, old.calls)}: {why}"
            test, example = _of_more_errors(before, before.errors, after, after.errors), (group.chain_id, group.span_id)
            yield Worsening(Measure(server, tool, "failed"), "error_rate", summary, example, test, self._limit)

    def _new_error(
        self, server: str, tool: str, group: ErrorGroup, before: Sample, after: Sample
    ) -> Iterator[Worsening]:
        """That the caller makes a new mistake is no regression, until it shows in the error rate."""
        if group.blame == "server" and group.count >= max(_FEWEST_NEW_ERRORS, after.figures.calls / 1000):
            is_bug = group.cause == "bug"
            rivals = sum(other is not group and (other.cause == "bug" or not is_bug) for other in self._rare)
            # With equally many calls a side and no other new group, it takes four exceptions, or six other errors.
            limit = (0.0625 if is_bug else 0.02) / (1 + rivals)
            title = " ".join((group.error_message or group.error_type).split())[:120]
            summary = f"a new error in {group.count:,} of {after.figures.calls:,} calls: {title}"
            measure = Measure(server, tool, "has_this_error", group.error_group or group.error_type)
            test = _of_more_errors(before, [], after, [group])
            yield Worsening(measure, "new_error", summary, (group.chain_id, group.span_id), test, limit)

    def _slower(self, server: str, tool: str, before: Sample, after: Sample) -> Iterator[Worsening]:
        old, new = before.figures, after.figures
        median = f"median {duration(old.p50_ms)} to {duration(new.p50_ms)}"
        summary = f"slower: {median}, p95 {duration(old.p95_ms)} to {duration(new.p95_ms)}"
        if _is_much_slower(before, after):
            test = _of_larger(before.times, after.times, None)
            yield Worsening(Measure(server, tool, "time"), "latency", summary, after.slowest_call, test, self._limit)
        if _has_a_slow_tail(before, after):

            def test_of_tail(effects: _Effects) -> float:
                counts: list[float] = []
                for times, effect in zip((before.times, after.times), effects, strict=True):
                    counts += [_above(times, _very_slow(before)) / effect, sum(times.values()) / effect]
                return chance.of_more_hits(*counts)

            measure = Measure(server, tool, "very_slow", limit_ms=_very_slow(before))
            yield Worsening(measure, "latency", summary, after.slowest_call, test_of_tail, self._limit)


def needs_histograms(before: Sample, after: Sample) -> bool:
    return _is_much_slower(before, after) or _has_a_slow_tail(before, after) or _is_much_larger(before, after)


def _error_rate(sample: Sample) -> float:
    return sample.figures.errors / sample.figures.calls


def _is_much_higher(rate: float, earlier: float) -> bool:
    return rate >= max(1.5 * earlier, earlier + 0.02)


def _growth(group: ErrorGroup, before: Sample) -> int:
    return group.count - sum(each.count for each in before.errors if each.error_group == group.error_group)


def _is_much_slower(before: Sample, after: Sample) -> bool:
    old, new = before.typical_ms or math.inf, after.typical_ms or 0
    return new >= min(max(1.5 * old, old + _NOTICEABLE_MS), max(4 * old, old + _NOTICEABLE_MS / 2))


def _very_slow(before: Sample) -> float:
    return 3 * (before.figures.p95_ms or 0) + _NOTICEABLE_MS


def _has_a_slow_tail(before: Sample, after: Sample) -> bool:
    return (after.figures.p95_ms or 0) >= _very_slow(before)


def _is_much_larger(before: Sample, after: Sample) -> bool:
    old, new = before.typical_bytes or math.inf, after.typical_bytes or 0
    return new >= max(2 * old, old + 1000)


def _of_more_errors(before: Sample, old: list[ErrorGroup], after: Sample, new: list[ErrorGroup]) -> _Chance:
    calls = sum(each.count for each in old), sum(each.count for each in new)
    attempts = sum(each.attempts for each in old), sum(each.attempts for each in new)
    return _of_more_calls(before, after, calls, attempts)


def _of_more_calls(before: Sample, after: Sample, calls: tuple[int, int], attempts: tuple[int, int]) -> _Chance:
    """An agent's repeats count once, unless repeats are nearly all that there is."""
    by_attempt = min(before.attempts, after.attempts) >= _MANY_ATTEMPTS

    def test(effects: _Effects) -> float:
        counts: list[float] = []
        for sample, hits, effect in zip((before, after), attempts if by_attempt else calls, effects, strict=True):
            among = sample.attempts if by_attempt else sample.figures.calls
            independent = min(among, sample.figures.calls / effect)
            counts += [min(1, hits / among) * independent, independent]
        return chance.of_more_hits(*counts)

    return test


def _of_larger(before: Histogram, after: Histogram, most_independent: tuple[int, int] | None) -> _Chance:
    def test(effects: _Effects) -> float:
        old, new = most_independent or (math.inf, math.inf)
        independent = min(old, sum(before.values()) / effects[0]), min(new, sum(after.values()) / effects[1])
        return chance.of_larger_values(before, after, independent)

    return test


def _above(values: Histogram, limit: float) -> int:
    return sum(count for bucket, count in values.items() if bucket > math.log2(limit) * BUCKETS_PER_DOUBLING)
