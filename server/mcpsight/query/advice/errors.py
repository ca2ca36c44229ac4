"""Errors that agents do not get past, errors that pass by themselves, and errors without `isError`."""

from collections import defaultdict
from collections.abc import Iterator

from mcpsight.query.advice.aftermath import (
    Failures,
    calls_of,
    commonest,
    commonest_value,
    example,
    what_followed,
    what_it_said,
)
from mcpsight.query.advice.items import Advice, Kind, listed, times
from mcpsight.wording import counted

_ENOUGH_CALLS = 2
_ENOUGH_TO_DOUBT = 3
_FOR_THE_CALLERS = {
    "not_found": "Say in the error what does exist, or which tool finds or creates it.",
    "denied": "Say in the description and the error what is allowed, and that trying again will not help.",
    "conflict": "Say in the error which state is in the way, and which call changes it.",
    "bad_request": "Name the argument in the error, and give a valid example.",
}
_FOR_THE_SERVERS = {
    "not_found": "The server lacks something of its own. Check for that when it starts.",
    "denied": "The server's own access is refused. Check its credentials, and say in the error who must act.",
    "rate_limited": "Pace or cache the requests in the server, and say in the error how long to wait.",
    "timeout": "Check what the tool waits for. Fail sooner, and say in the error whether to try again.",
    "upstream": "Check the service behind the tool, and say in the error whether to try again.",
    "bug": "It is a fault in the server or its installation, which no argument avoids. Fix it there.",
}  # fmt: skip
_FOR_THE_UNEXPLAINED = "Its message gives no cause. Say what went wrong, and what to do next."


def about_errors(failures: list[Failures], has_worked: bool) -> Iterator[Advice]:
    """`failures` are of one tool, and no argument or other tool explains them."""
    by_error: defaultdict[tuple[str, str], list[Failures]] = defaultdict(list)
    for each in failures:
        by_error[each.error_type, each.error].append(each)
    for alike in by_error.values():
        yield from (each for each in _about_one(alike, has_worked) if each.calls >= _ENOUGH_CALLS)


def _about_one(alike: list[Failures], has_worked: bool) -> Iterator[Advice]:
    cause, blame = alike[0].cause, alike[0].blame
    calls = calls_of(alike)
    unchanged = [each for each in alike if each.worked_unchanged]
    steps = commonest_value(unchanged, lambda each: each.next_tool)
    is_servers = blame == "server" and cause in _FOR_THE_SERVERS
    remedy = (_FOR_THE_SERVERS if is_servers else _FOR_THE_CALLERS).get(cause, _FOR_THE_UNEXPLAINED)

    def item(kind: Kind, advice: str, saved: int, *evidence: str, argument: str | None = None) -> Advice:
        lines = [*what_it_said(alike), *evidence, *what_followed(alike), *_where(alike)]
        return Advice(alike[0].server, alike[0].tool_name, kind, advice, saved, lines, example(alike), argument)

    fixes = commonest(alike, lambda each: each.fixes)
    if steps and not is_servers and 2 * steps[0][1] >= sum(each.episodes for each in alike):
        advice = f"Agents call it before `{steps[0][0]}`, which it needs. Say so in its description, or do that step."
        yield item("missing_step", advice, calls, f"The same call worked after it {times(steps[0][1])}.")
    elif blame == "server" and 2 * calls_of(unchanged) > calls:
        advice = "It fails, and then works when it is sent again. Retry inside the tool, where that is safe."
        yield item(
            "passing_error", advice, calls_of(unchanged), f"{calls_of(unchanged):,} of {calls:,} worked unchanged."
        )
    elif fixes and not is_servers and 2 * fixes[0][1] >= sum(each.episodes for each in alike):
        name = fixes[0][0]
        advice = (
            f"Agents need another try to get `{name}` right. Say in its description what it takes, with an example."
        )
        yield item("wrong_argument", advice, calls_of(each for each in alike if each.recovered), argument=name)
    else:
        is_lost = 2 * calls_of(each for each in alike if not each.recovered) >= calls
        opening = "Agents do not recover from this error" if is_lost else "Agents lose calls to this error"
        if not (has_worked or is_servers) and sum(each.repeats for each in alike) >= _ENOUGH_TO_DOUBT:
            remedy = f"No call of the tool has worked, so first check that any can. {remedy}"
        yield item("dead_end", f"{opening} ({cause}). {remedy}", _wasted(alike), *_way_out(alike))


def _wasted(alike: list[Failures]) -> int:
    """Agents probe. To learn once that a thing is missing, forbidden or taken is an answer, and no waste."""
    is_an_answer = alike[0].blame == "caller" and alike[0].cause != "bad_request"
    repeats = sum(each.repeats for each in alike)
    return repeats if is_an_answer else calls_of(alike)


def _way_out(alike: list[Failures]) -> list[str]:
    others = commonest_value(alike, lambda each: each.next_tool)
    usual = [(name, count) for name, count in others[:1] if count > 1 and 3 * count >= calls_of(alike)]
    return [f"Agents turned to `{name}` {times(count)}." for name, count in usual]


def _where(alike: list[Failures]) -> list[str]:
    places = commonest_value(alike, lambda each: each.raised_at)
    return [f"Raised at {listed(place for place, _ in places)}."] if places else []


def with_unflagged(found: list[Advice], failures: list[Failures]) -> list[Advice]:
    """Adds the advice to set `isError` to what was `found` for one tool. Two items about the same calls become one."""
    unflagged = [each for each in failures if each.is_unflagged]
    if not unflagged:
        return found
    calls, first = calls_of(unflagged), unflagged[0]
    advice = "It returns errors as successes, so clients and agents may carry on. Set isError: true on them."
    evidence = what_it_said(unflagged)
    if same := next((each for each in found if each.kind == "dead_end" and each.evidence[:1] == evidence), None):
        advice, evidence = f"{advice} {same.advice}", same.evidence
        found = [each for each in found if each is not same]
    evidence = [f"{counted(calls, 'result')} held an error and did not set isError.", *evidence]
    return [
        *found,
        Advice(first.server, first.tool_name, "unflagged_error", advice, calls, evidence, example(unflagged)),
    ]
