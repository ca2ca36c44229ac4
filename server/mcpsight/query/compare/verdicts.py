"""Calls a change a regression only if it is large, and too unlikely to be noise. docs/improving.md has the limits."""

import math
from collections.abc import Iterator
from typing import Literal

import msgspec

from mcpsight.events import ToolEntry
from mcpsight.query.compare import chance
from mcpsight.query.compare.samples import (
    BUCKETS_PER_DOUBLING,
    ErrorGroup,
    Figures,
    Histogram,
    Sample,
    Tool,
    add_histograms,
    definitions_of,
    samples_of,
)
from mcpsight.query.compare.sides import Pair
from mcpsight.wording import duration, share, size

What = Literal["error_rate", "new_error", "latency", "reply_size"]

ENOUGH_CALLS = 20
NO_TWO_RELEASES = "No server has calls under two versions or two tool lists."
_FALSE_ALARMS = 0.01
"""Shared among all the tests of one comparison."""
_TESTS_OF_A_TOOL = 4
_NOTICEABLE_MS = 50
_RARE = 12
_FEWEST_NEW_ERRORS = 3
_MANY_ATTEMPTS, _MANY_CHAINS = 10, 5


class Regression(msgspec.Struct):
    server: str
    tool_name: str
    what: What
    summary: str
    chain_id: str | None


class ToolComparison(msgspec.Struct):
    tool_name: str
    verdict: Literal["worse", "no_regression", "too_few_calls"]
    before: Figures
    after: Figures
    new_errors: list[ErrorGroup]
    gone_errors: list[ErrorGroup]
    definition: list[str]
    """What changed: description, schema or other; or that the tool was added or removed."""


class ServerComparison(msgspec.Struct):
    server: str
    before: str
    after: str
    tools: list[ToolComparison]


class Comparison(msgspec.Struct):
    regressions: list[Regression] = []
    servers: list[ServerComparison] = []


def compare(pairs: list[Pair]) -> Comparison:
    samples = [(pair, *sampled(pair)) for pair in pairs]
    judge = Judge([(old[tool], new[tool]) for _, old, new in samples for tool in old.keys() & new.keys()])
    found = Comparison()
    for pair, old, new in samples:
        listed = definitions_of(pair.before), definitions_of(pair.after)
        for server in sorted({server for server, _ in old} & {server for server, _ in new}):
            changes = _changes(listed[0].get(server), listed[1].get(server))
            compared = ServerComparison(server, *(pair.names.get(server) or pair.names[None]), [])
            for name in sorted({tool for each, tool in old | new if each == server} | changes.keys()):
                before, after = old.get((server, name), Sample()), new.get((server, name), Sample())
                worse = list(judge.regressions((server, name), before, after))
                compared.tools.append(_compared(name, before, after, bool(worse), changes.get(name, [])))
                found.regressions += worse
            compared.tools.sort(key=lambda tool: (tool.verdict != "worse", -tool.before.calls - tool.after.calls))
            found.servers.append(compared)
    return found


def sampled(pair: Pair) -> tuple[dict[Tool, Sample], dict[Tool, Sample]]:
    """All that a `Judge` needs, from before and from after."""
    old, new = samples_of(pair.before), samples_of(pair.after)
    suspects = [tool for tool in old.keys() & new.keys() if _looks_worse(old[tool], new[tool])]
    add_histograms(pair.before, old, suspects)
    add_histograms(pair.after, new, suspects)
    return old, new


def _compared(name: str, before: Sample, after: Sample, is_worse: bool, definition: list[str]) -> ToolComparison:
    is_enough = min(before.figures.calls, after.figures.calls) >= ENOUGH_CALLS
    return ToolComparison(
        name,
        "worse" if is_worse else "no_regression" if is_enough else "too_few_calls",
        before.figures,
        after.figures,
        _only_in(after, before),
        _only_in(before, after) if after.figures.calls else [],
        definition,
    )


def _only_in(sample: Sample, other: Sample) -> list[ErrorGroup]:
    def is_same(one: ErrorGroup, another: ErrorGroup) -> bool:
        if one.error_group and another.error_group:
            return one.error_group == another.error_group
        return one.error_type == another.error_type  # Recordings from before there were groups.

    return [group for group in sample.errors if not any(is_same(group, each) for each in other.errors)]


def _changes(before: dict[str, ToolEntry] | None, after: dict[str, ToolEntry] | None) -> dict[str, list[str]]:
    if before is None or after is None:
        return {}
    changes = {name: ["added"] for name in after.keys() - before} | {
        name: ["removed"] for name in before.keys() - after
    }
    for name in before.keys() & after.keys():
        old, new = before[name], after[name]
        parts = {
            "description": old.description_hash != new.description_hash,
            "schema": old.schema_hash != new.schema_hash,
        }
        if old.hash != new.hash:
            changes[name] = [part for part, differs in parts.items() if differs] or ["other"]
    return changes


class Judge:
    def __init__(self, tools: list[tuple[Sample, Sample]]) -> None:
        """The more tools and rare errors there are, the likelier it is that one of them looks worse by chance."""
        tested = sum(min(before.figures.calls, after.figures.calls) >= _MANY_CHAINS for before, after in tools)
        self._by_chance = _FALSE_ALARMS / (_TESTS_OF_A_TOOL * max(1, tested))
        self._rare = [
            group
            for before, after in tools
            for group in (*before.errors, *_only_in(after, before))
            if group.blame == "server" and group.attempts < _RARE
        ]

    def regressions(self, tool: Tool, before: Sample, after: Sample) -> Iterator[Regression]:
        if not (before.figures.calls and after.figures.calls):
            return
        old, new = before.figures, after.figures
        if self._fails_more(before, after):
            rates = f"{share(new.errors, new.calls)} of calls fail, where {share(old.errors, old.calls)} did"
            leading = after.errors[0]
            yield Regression(
                *tool, "error_rate", f"{rates}; the leading cause is {next(iter(new.causes))}", leading.chain_id
            )
        for group in _only_in(after, before):
            if self._is_new(group, before, after):
                summary = f"a new error, {group.error_type} ({group.cause}), in {group.count:,} of {new.calls:,} calls"
                yield Regression(*tool, "new_error", summary, group.chain_id)
        if self._is_slower(before, after):
            median = f"median {duration(old.p50_ms)} to {duration(new.p50_ms)}"
            summary = f"slower: {median}, p95 {duration(old.p95_ms)} to {duration(new.p95_ms)}"
            yield Regression(*tool, "latency", summary, after.slowest_chain_id)
        if self._is_larger(before, after):
            summary = f"larger replies: median {size(old.median_reply_bytes)} to {size(new.median_reply_bytes)}"
            yield Regression(*tool, "reply_size", summary, after.largest_chain_id)

    def _fails_more(self, before: Sample, after: Sample) -> bool:
        old, new = (each.figures.errors / each.figures.calls for each in (before, after))
        counts = _counts(before, before.errors, after, after.errors)
        return new >= max(1.5 * old, old + 0.02) and chance.of_more_hits(*counts) <= self._by_chance

    def _is_new(self, group: ErrorGroup, before: Sample, after: Sample) -> bool:
        """That the caller makes a new mistake is no regression, until it shows in the error rate."""
        is_bug = group.cause == "bug"
        rivals = sum(other is not group and (other.cause == "bug" or not is_bug) for other in self._rare)
        # With equally many calls a side and no other new group, it takes four exceptions, or six other errors.
        limit = (0.0625 if is_bug else 0.02) / (1 + rivals)
        is_large = group.blame == "server" and group.count >= max(_FEWEST_NEW_ERRORS, after.figures.calls / 1000)
        return is_large and chance.of_more_hits(*_counts(before, [], after, [group])) <= limit

    def _is_slower(self, before: Sample, after: Sample) -> bool:
        if not (before.times and after.times):
            return False
        timed = sum(before.times.values()), sum(after.times.values())
        is_large = _looks_slower(before, after)
        if is_large and chance.of_larger_values(before.times, after.times, timed) <= self._by_chance:
            return True
        slow_before, slow_after = (_above(each.times, _very_slow(before)) for each in (before, after))
        is_large = _has_a_slow_tail(before, after)
        return is_large and chance.of_more_hits(slow_before, timed[0], slow_after, timed[1]) <= self._by_chance

    def _is_larger(self, before: Sample, after: Sample) -> bool:
        if not (before.sizes and after.sizes and _looks_larger(before, after)):
            return False
        # The replies of one chain are about one task, and so alike. A script may make all its calls in one.
        by_chain = min(before.chains, after.chains) >= _MANY_CHAINS
        one, other = (
            min(sum(each.sizes.values()), each.chains if by_chain else each.figures.calls) for each in (before, after)
        )
        return chance.of_larger_values(before.sizes, after.sizes, (one, other)) <= self._by_chance


def _looks_worse(before: Sample, after: Sample) -> bool:
    return _looks_slower(before, after) or _has_a_slow_tail(before, after) or _looks_larger(before, after)


def _looks_slower(before: Sample, after: Sample) -> bool:
    old, new = before.typical_ms or math.inf, after.typical_ms or 0
    return new >= 2.5 * old or new >= max(1.5 * old, old + _NOTICEABLE_MS)


def _very_slow(before: Sample) -> float:
    return 3 * (before.figures.p95_ms or 0) + _NOTICEABLE_MS


def _has_a_slow_tail(before: Sample, after: Sample) -> bool:
    return (after.figures.p95_ms or 0) >= _very_slow(before)


def _looks_larger(before: Sample, after: Sample) -> bool:
    old, new = before.typical_bytes or math.inf, after.typical_bytes or 0
    return new >= max(2 * old, old + 1000)


def _counts(before: Sample, old: list[ErrorGroup], after: Sample, new: list[ErrorGroup]) -> tuple[int, int, int, int]:
    """Failures and calls on each side: without an agent's repeats, unless repeats are nearly all that there is."""
    if min(before.attempts, after.attempts) < _MANY_ATTEMPTS:
        return (
            sum(each.count for each in old),
            before.figures.calls,
            sum(each.count for each in new),
            after.figures.calls,
        )
    failed_before, failed_after = (sum(each.attempts for each in groups) for groups in (old, new))
    return min(failed_before, before.attempts), before.attempts, min(failed_after, after.attempts), after.attempts


def _above(values: Histogram, limit: float) -> int:
    return sum(count for bucket, count in values.items() if bucket > math.log2(limit) * BUCKETS_PER_DOUBLING)
