"""Tests that several rules share, each in Python and in LogQL."""

from collections.abc import Callable, Iterable

from mcpsight.rules.logql import all_of, count, first_of, first_time, last_time, span

# The square root of a Poisson count has a standard deviation of about 0.5. This is 2.5 such deviations.
_CHANCE = 1.25
# On a busy tool even a slight rise is beyond chance, and still no news.
_SLIGHT_RISE = 1.2


def is_unusual(found: float, expected: float) -> bool:
    """Whether a count is too far above what the history leads one to expect. With none expected, any is."""
    return bool(not expected or (found / _SLIGHT_RISE) ** 0.5 - _CHANCE > expected**0.5)


def usual_series(found: str, expected: str) -> str:
    return f"(({found}) / {_SLIGHT_RISE}) ^ 0.5 - {_CHANCE} <= ({expected}) ^ 0.5"


def as_of_last_call(holds: Callable[[str], str], calls: str, window: float, by: str) -> str:
    """The series for which a test also holds over a window that reaches as far back as it did at their last call.

    Without this, a tool that nobody calls would begin to fail when its older, good calls leave the window.
    """
    idle_for = (window / 10, window / 2, window)
    return first_of(*(all_of(holds(span(window + idle)), count(calls, span(idle), by)) for idle in idle_for))


def runs(failures: str, successes: str, length: int, seconds: float, within: Iterable[float], by: str) -> str:
    """The series with `length` failures over at least `seconds`, and no success since the first of them.

    A query cannot count lines after another line, so it takes the shortest of some windows that holds enough.
    """
    windows = [span(each) for each in within]

    def began(window: str) -> str:
        first = first_time(failures, window, by)
        early = f"{first} <= {last_time(failures, window, by)} - {seconds * 1000:.0f}" if seconds else first
        return all_of(early, f"{count(failures, window, by)} >= {length}")

    last_success = first_of(last_time(successes, windows[-1], by), f"{count(failures, windows[-1], by)} * 0")
    return f"({first_of(*map(began, windows))} >= {last_success})"
