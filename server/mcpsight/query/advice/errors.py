"""Errors that agents do not get past, errors that pass by themselves, and errors without `isError`."""

import re
from collections import defaultdict
from collections.abc import Iterator

from mcpsight.query.advice.failed_calls import (
    Failures,
    calls_of,
    commonest,
    commonest_value,
    example,
    what_followed,
    what_it_said,
)
from mcpsight.query.advice.items import Advice, Kind, listed, times

_ENOUGH_TO_DOUBT = 3
_FEWEST_TELLING_WORDS = 4
_FOR_THE_CALLERS = {
    "not_found": "Say in the error what does exist, or which tool finds or creates it.",
    "denied": "Say in the description and the error what is allowed, and that trying again will not help.",
    "conflict": "Say in the error which state is in the way, and which call changes it.",
    "bad_request": "Name the argument in the error, and give a valid example.",
}
_FOR_THE_SERVERS = {
    "not_found": "The server lacks something of its own. Check for that when it starts.",
    "denied": "The server's own access is refused. Check its credentials.",
    "rate_limited": "Pace or cache the requests in the server.",
    "timeout": "Check what the tool waits for, and fail sooner.",
    "upstream": "Check the service behind the tool.",
    "bug": "It is a fault in the server or its installation. Fix it there.",
}  # fmt: skip
_FOR_SOME_TARGETS = "The tool works for other targets. Say in the error that this one is closed to it."
_ALREADY_SAID = (
    "The error says what to do, but only after a call is lost. Say it in the description too, or do it unasked."
)
_SAYS_WHAT_TO_DO = re.compile(
    r"(?i)\b(?:please|use|try|call|run|provide|specify|first|instead|must|should|expected|available|allowed|valid"
    r"|supported|required|did you mean|for example|e\.g)\b"
)


def about_errors(failures: list[Failures], has_worked: bool) -> Iterator[Advice]:
    """`failures` are of one tool, and no argument or other tool explains them."""
    by_error: defaultdict[tuple[str, str], list[Failures]] = defaultdict(list)
    for each in failures:
        by_error[each.error_type, each.error].append(each)
    for alike in by_error.values():
        yield from _about_one(alike, has_worked)


def _about_one(alike: list[Failures], has_worked: bool) -> Iterator[Advice]:
    cause, blame = alike[0].cause, alike[0].blame
    calls = calls_of(alike)
    unchanged = [each for each in alike if each.worked_unchanged]
    steps = commonest_value(unchanged, lambda each: each.next_tool)
    is_servers = blame == "server" and cause in _FOR_THE_SERVERS
    episodes = sum(each.episodes for each in alike)

    def item(kind: Kind, advice: str, saved: int, *evidence: str, argument: str | None = None) -> Advice:
        lines = [*what_it_said(alike), *evidence, *what_followed(alike), *_where(alike)]
        return Advice(alike[0].server, alike[0].tool_name, kind, advice, saved, lines, *example(alike), argument)

    fixes = commonest(alike, lambda each: each.fixes)
    if steps and not is_servers and 2 * steps[0][1] >= episodes:
        advice = f"Agents call it before `{steps[0][0]}`, which it needs. Say so in its description, or do that step."
        yield item("missing_step", advice, calls, f"The same call worked after it {times(steps[0][1])}.")
    elif blame == "server" and 2 * calls_of(unchanged) > calls:
        advice = "It fails, and then works when it is sent again. Retry inside the tool, where that is safe."
        yield item(
            "passing_error", advice, calls_of(unchanged), f"{calls_of(unchanged):,} of {calls:,} worked unchanged."
        )
    elif fixes and (cause == "bug" or not is_servers) and 2 * fixes[0][1] >= episodes:
        names = [name for name, count in fixes if count == fixes[0][1]]
        advice = f"Agents need another try to get {listed(names, 'or')} right. Show an example in the description."
        if is_servers:
            advice = f"The server's code fails on some values of {listed(names, 'or')}. Handle or refuse them."
        yield item("wrong_argument", advice, calls_of(each for each in alike if each.recovered), argument=names[0])
    elif cause not in ("upstream", "timeout") or calls >= _ENOUGH_TO_DOUBT:  # Any network fails now and then.
        is_lost = 2 * calls_of(each for each in alike if not each.recovered) >= calls
        opening = "Agents do not recover from this error." if is_lost else "Agents lose calls to this error."
        yield item("dead_end", f"{opening} {_remedy(alike, is_servers, has_worked)}", _wasted(alike), *_way_out(alike))


def _remedy(alike: list[Failures], is_servers: bool, has_worked: bool) -> str:
    cause, message = alike[0].cause, next((each.message for each in alike if each.message), "")
    if is_servers:
        # Keys that have expired refuse every call from then on. A third party refuses only its own address.
        is_one_target = cause == "denied" and any(each.recovered and not each.worked_unchanged for each in alike)
        is_third_party = cause == "denied" and has_worked and re.search(r"(?i)\b403\b|forbidden|robots", message)
        return _FOR_SOME_TARGETS if is_one_target or is_third_party else _FOR_THE_SERVERS[cause]
    if not has_worked and sum(each.repeats for each in alike) >= _ENOUGH_TO_DOUBT:
        return "No call of the tool has worked, so check that any can."
    if _SAYS_WHAT_TO_DO.search(message):
        return _ALREADY_SAID
    if cause in _FOR_THE_CALLERS:
        return _FOR_THE_CALLERS[cause]
    if len(message.removeprefix("Error executing tool").split()) < _FEWEST_TELLING_WORDS:
        return "Its message gives no cause. Say what went wrong, and what to do next."
    return "Say in the error what to do next, and whether a retry can help."


def _wasted(alike: list[Failures]) -> int:
    """Agents probe. To learn once that a thing is missing, forbidden or taken is an answer, and no waste."""
    is_an_answer = alike[0].blame == "caller" and alike[0].cause in ("not_found", "denied", "conflict")
    repeats = sum(each.repeats for each in alike)
    return repeats if is_an_answer else calls_of(alike)


def _way_out(alike: list[Failures]) -> list[str]:
    others = commonest_value(alike, lambda each: each.next_tool)
    usual = [(name, count) for name, count in others[:1] if count > 1 and 3 * count >= calls_of(alike)]
    return [f"Agents turned to `{name}` {times(count)}." for name, count in usual]


def _where(alike: list[Failures]) -> list[str]:
    places = commonest_value(alike, lambda each: each.raised_at)
    return [f"Raised at {listed(place for place, _ in places)}."] if places else []


def about_unflagged(failures: list[Failures]) -> Iterator[Advice]:
    """`failures` are of one tool."""
    if unflagged := [each for each in failures if each.is_unflagged]:
        server, tool, calls = unflagged[0].server, unflagged[0].tool_name, calls_of(unflagged)
        advice = "Errors are returned as successes, so clients and agents may carry on. Set isError: true on them."
        yield Advice(server, tool, "unflagged_error", advice, calls, what_it_said(unflagged), *example(unflagged))
