"""What the rules about a share of failures have in common: the test, and its words."""

from collections import Counter
from collections.abc import Sequence

from mcpsight.model.calls import Call
from mcpsight.rules.figures import CallCounts, Calls, WindowFigures
from mcpsight.rules.limits import Limit
from mcpsight.rules.rule import Breach
from mcpsight.wording import counted, period, share

NEARLY_ALL = 0.9
_DOUBT = 20
"""A baseline is taken to have had this many more good calls, so that a short one excuses little."""
# The square root of a Poisson count has a standard deviation of about 0.5. This is 2.5 such deviations.
_CHANCE = 1.25
# On a busy tool even a slight rise is beyond chance, and still no news.
_SLIGHT_RISE = 1.2
_RECURS = 3
"""An error that comes this often is no slip, even if a retry then works."""


def is_unusual(found: float, expected: float) -> bool:
    """Whether a count is too far above what the baseline leads one to expect. With none expected, any is."""
    return bool(not expected or (found / _SLIGHT_RISE) ** 0.5 - _CHANCE > expected**0.5)


def is_more_than_usual(failed: int, calls: int, usual_failed: int, usual_calls: int) -> bool:
    return is_unusual(failed, usual_failed / (usual_calls + _DOUBT) * calls)


def is_over(failed: int, calls: int, limit: Limit) -> bool:
    return calls >= limit.min_calls and failed / calls > limit.above


def breaks(failed: int, calls: int, usual: CallCounts, limit: Limit) -> bool:
    return is_over(failed, calls, limit) and (
        limit.is_chosen
        or failed / calls >= NEARLY_ALL
        or is_more_than_usual(failed, calls, usual.server_failed, usual.calls)
    )


def is_nearly_all(failed: int, calls: int, limit: Limit) -> bool:
    return is_over(failed, calls, limit) and failed / calls >= NEARLY_ALL


def servers_failures(recent: Calls) -> list[Call]:
    """An event's blame rests on earlier calls. Where it was only a guess, later calls may clear the server."""
    failures = recent.failures()
    blamed = [call for call in failures if call.blame == "server"]
    if not any(call.cause == "unknown" and call.error_group for call in blamed):
        return blamed
    last_blame = {call.error_group: call.blame for call in failures}
    times, corrected = Counter(call.error_group for call in failures), recent.corrected_chains()

    def was_the_callers(call: Call) -> bool:
        is_slip = times[call.error_group] < _RECURS and call.chain_id in corrected
        return is_slip or last_blame[call.error_group] == "caller"

    return [call for call in blamed if not (call.cause == "unknown" and call.error_group and was_the_callers(call))]


def leading_cause(failures: Sequence[Call]) -> tuple[str, str]:
    """The cause, and a sentence about it."""
    cause, times = min(Counter(str(call.cause) for call in failures).items(), key=lambda each: (-each[1], each[0]))
    return cause, f" Leading cause: {cause} ({times:,} of {len(failures):,})."


def say_usual(failed: int, calls: int) -> str:
    return f" In the day before, {share(failed, calls)} of {calls:,} failed." if calls else ""


def over_limit(
    subject: str | None,
    failures: Sequence[Call],
    recent: CallCounts,
    usual: CallCounts,
    limit: Limit,
    what: str = "calls",
) -> Breach:
    (cause, about_cause), failed = leading_cause(failures), len(failures)
    summary = f"{failed:,} of {recent.calls:,} {what} failed ({share(failed, recent.calls)}); "
    summary += f"the limit is {limit.above * 100:g}%.{about_cause}{say_usual(usual.server_failed, usual.calls)}"
    if mistakes := recent.failed - failed:
        summary += f" Not counted: {counted(mistakes, 'mistake')} by callers."
    usual_rate = usual.server_failed / usual.calls if usual.calls else None
    return Breach(subject, summary, failed / recent.calls, limit.above, usual_rate, cause, failures)


def mostly_mistakes(subject: str, figures: WindowFigures, what: str = "calls") -> Breach:
    recent, usual, failures = figures.recent.counts, figures.past.usual(), figures.recent.failures()
    mistakes = [call for call in failures if call.blame != "server"] or failures
    cause, about_cause = leading_cause(mistakes)
    summary = f"{recent.failed:,} of {recent.calls:,} {what} failed, {len(mistakes):,} by the caller's mistake."
    summary += about_cause + say_usual(usual.failed, usual.calls)
    usual_rate = usual.failed / usual.calls if usual.calls else None
    return Breach(subject, summary, recent.failed / recent.calls, NEARLY_ALL, usual_rate, cause, mistakes)


def say_recovered(failed: int, calls: int, limit: Limit, window: float, what: str = "call") -> str | None:
    if calls < limit.min_calls:
        return None
    standard = "which is usual for it" if failed / calls > limit.above else "which is within the limit"
    return f"In the last {period(window)}, {failed:,} of {counted(calls, what)} failed, {standard}."
