"""Says in sentences what became of a chain's first failures. Notes hold names and figures only."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice

from mcpsight.model.calls import Call, broken_rules
from mcpsight.model.chains import Chain, Step
from mcpsight.model.repeats import error_of
from mcpsight.wording import counted, in_words

_MOST_NOTES = 5
_FEWEST_FOLDED = 3


def notes_on(chain: Chain, name_of: Callable[[str], str] = in_words) -> list[str]:
    """`name_of` writes an error type. JSON keeps the event's own value."""
    return list(islice(_notes(chain, name_of), _MOST_NOTES))


def _notes(chain: Chain, name_of: Callable[[str], str]) -> Iterator[str]:
    calls = [step.call for step in chain.steps]
    places = {id(call): place for place, call in enumerate(calls)}
    episodes = _episodes(chain.steps)
    of_error: defaultdict[Hashable, list[list[Call]]] = defaultdict(list)
    for attempts in episodes:
        of_error[error_of(attempts[0])].append(attempts)
    for attempts in episodes:
        first = attempts[0]
        opening, alike = f"Step {first.step} {_what_failed(first, name_of)}.", of_error[error_of(first)]
        if len(alike) < _FEWEST_FOLDED:
            yield f"{opening} {_sequel(attempts, calls[places[id(attempts[-1])] + 1 :])}"
        elif attempts is alike[0]:
            yield f"{opening} {_recurrence(first, calls[places[id(first)] + 1 :])}"


def _episodes(steps: Sequence[Step]) -> list[list[Call]]:
    """Each failure with the retries that followed it, in order."""
    episodes: list[list[Call]] = []
    ending_with: dict[int, list[Call]] = {}
    for step in steps:
        if attempts := ending_with.pop(id(step.retried), None):
            attempts.append(step.call)
        elif step.call.is_error:
            episodes.append(attempts := [step.call])
        if attempts:
            ending_with[id(step.call)] = attempts
    return episodes


def _what_failed(call: Call, name_of: Callable[[str], str]) -> str:
    tool = call.tool_name or "no tool"
    if call.error_type == "unknown_tool":
        nearest = f"; the nearest real name is {call.nearest_tool}" if call.nearest_tool else ""
        return f"chose {tool}, a tool that the server does not have{nearest}"
    if call.error_type == "invalid_arguments":
        rules = f" ({broken_rules(call.invalid_fields)})" if call.invalid_fields else ""
        return f"sent {tool} wrong arguments{rules}"
    return f"({tool}) failed with {name_of(call.ending)}"


def _recurrence(first: Call, later: Sequence[Call]) -> str:
    error = error_of(first)
    again = [call for call in later if call.is_error and error_of(call) == error]
    successes = sum(call.outcome == "ok" and call.tool_name == first.tool_name for call in later)
    rest = f"{counted(successes, 'later call')} of the tool" if successes else "No later call of the tool"
    return f"The same error came {len(again):,} more times, up to step {again[-1].step}. {rest} succeeded."


def _sequel(attempts: Sequence[Call], later: Sequence[Call]) -> str:
    first, last = attempts[0], attempts[-1]
    if last.outcome == "ok":
        changed = " with other arguments" * (last.args_hash != first.args_hash)
        return f"A retry{changed} succeeded at step {last.step}."
    retried = ""
    if attempts[1:]:
        unchanged = first.args_hash and all(each.args_hash == first.args_hash for each in attempts)
        times = "once" if len(attempts) == 2 else f"{len(attempts) - 1} times"
        retried = f"It was retried {times}{' with the same arguments' if unchanged else ''}, with no success. "
    if not later:
        return f"{retried}The chain ends there."
    if again := next((call for call in later if call.tool_name == first.tool_name), None):
        return f"{retried}Step {again.step} called it with other arguments, which may have been for something else."
    went_on = f"{retried}The agent went on without its result, for {counted(len(later), 'more step')}."
    # Different steps of one task often take the same id as their only argument, so this is only a hint.
    if first.args_shape and later[0].outcome == "ok" and later[0].args_hash == first.args_hash:
        went_on += (
            f" The same arguments worked in {later[0].tool_name}: "
            "if that does the same job, the wrong tool was chosen first."
        )
    return went_on
