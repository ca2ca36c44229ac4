"""What the rules about a share of failures have in common: the test, its words and its queries."""

from collections.abc import Callable
from typing import NamedTuple

from mcpsight.rules.figures import DAY_BEFORE, Figures, Tally
from mcpsight.rules.judging import is_unusual
from mcpsight.rules.logql import (
    WITH_CAUSE,
    count,
    span,
)
from mcpsight.rules.rule import Detail
from mcpsight.rules.scopes import Limit, Scope
from mcpsight.wording import share

NEARLY_ALL = 0.9
DOUBT = 20
"""A history is taken to have had this many more good calls, so that a short one excuses little."""


SHARE = "{{ humanizePercentage .Value }}"
THE_LIMIT = "The limit is {{ $labels.limit }}."
LINK = {"error_limit": "{{ $labels.above }}"}


def breaks(recent: Tally, usual: Tally, limit: Limit) -> bool:
    if recent.calls < limit.min_calls or (rate := recent.server_failed / recent.calls) <= limit.above:
        return False
    expected = usual.server_failed / (usual.calls + DOUBT) * recent.calls
    return limit.is_chosen or rate >= NEARLY_ALL or is_unusual(recent.server_failed, expected)


def nearly_all_fail(recent: Tally, limit: Limit) -> bool:
    return recent.calls >= limit.min_calls and recent.failed / recent.calls >= nearly_all_from(limit)


def nearly_all_from(limit: Limit) -> float:
    """Just above a limit that is higher still, so that a limit of 100% is never passed."""
    return max(NEARLY_ALL, limit.above + 1e-6)


def _leading_cause(recent: Tally, blame: str) -> str:
    causes = {cause: times for (whose, cause), times in sorted(recent.causes.items()) if whose == blame}
    cause = max(causes, key=causes.__getitem__, default=None)
    return f" Leading cause: {cause} ({causes[cause]:,} of {sum(causes.values()):,})." if cause else ""


def say_usual(failed: int, calls: int) -> str:
    return f" In the day before, {share(failed, calls)} of {calls:,} failed." if calls else ""


def say_over_limit(recent: Tally, usual: Tally, limit: Limit, what: str = "calls") -> str:
    callers = recent.failed - recent.server_failed
    return (
        f"{recent.server_failed:,} of {recent.calls:,} {what} failed ({share(recent.server_failed, recent.calls)}); "
        f"the limit is {limit.above * 100:g}%.{_leading_cause(recent, 'server')}"
        f"{say_usual(usual.server_failed, usual.calls)}"
        + f" Not counted: {callers:,} of the callers' own."
        * bool(callers)
    )


def say_mistakes(figures: Figures, what: str = "calls") -> str:
    recent, usual = figures.recent, figures.usual
    return (
        f"{recent.failed:,} of {recent.calls:,} {what} failed, {recent.failed - recent.server_failed:,} by the "
        f"caller's mistake.{_leading_cause(recent, 'caller')}{say_usual(usual.failed, usual.calls)}"
    )


class Traffic(NamedTuple):
    """The lines of tool calls, or of reads, for the queries that both have."""

    ended: str
    failed: str
    server_failed: str
    by: str

    def rate(self, window: str) -> str:
        return f"{count(self.server_failed, window, self.by)} / {count(self.ended, window, self.by)}"

    def usual_rate(self, doubt: int = 0) -> str:
        failed, calls = (count(lines, by=self.by, **DAY_BEFORE) for lines in (self.server_failed, self.ended))
        return f"{failed} / ({calls} + {doubt})"


def cause_detail(failures: Callable[[Scope], str], by: str, or_within: float = 0) -> Detail:
    def leading(scope: Scope) -> str:
        def within(seconds: float) -> str:
            return f"topk by ({by}) (1, {count(failures(scope) + WITH_CAUSE, span(seconds), f'{by}, cause')})"

        return f"({within(scope.window)} or on ({by}) {within(or_within)})" if or_within else within(scope.window)

    return Detail("cause", leading, "{{ with .Labels.cause }} Leading cause: {{ . }}.{{ end }}")


def usual_detail(traffic: Callable[[Scope], Traffic]) -> Detail:
    sentence = " In the day before, {{ humanizePercentage .Value }} failed."
    return Detail("usual", lambda scope: traffic(scope).usual_rate(), sentence)
