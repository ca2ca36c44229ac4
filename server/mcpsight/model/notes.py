"""Says in words what became of a chain's first failures. Notes hold names and figures only."""

from collections.abc import Iterator, Sequence
from itertools import islice

from mcpsight.model.calls import Call, broken_rules
from mcpsight.model.chains import Chain
from mcpsight.wording import counted

_MOST_NOTES = 5


def notes_on(chain: Chain) -> list[str]:
    return list(islice(_notes(chain), _MOST_NOTES))


def _notes(chain: Chain) -> Iterator[str]:
    calls = [step.call for step in chain.steps]
    retries = {step.retry_of: step.call for step in chain.steps if step.retry_of is not None}
    told: set[int | None] = set()
    for call in calls:
        if call.is_error and call.step not in told:
            attempts = [call]
            while (step := attempts[-1].step) is not None and step in retries and len(attempts) < len(calls):
                attempts.append(retries[step])
            told.update(attempt.step for attempt in attempts)
            later = [each for each in calls if (each.step or 0) > (attempts[-1].step or 0)]
            yield f"Step {call.step} {_cause(call)}. {_sequel(attempts, later)}"


def _cause(call: Call) -> str:
    tool = call.tool_name or "no tool"
    if call.error_type == "unknown_tool":
        nearest = f"; the nearest real name is {call.nearest_tool}" if call.nearest_tool else ""
        return f"chose {tool}, a tool that the server does not have{nearest}"
    if call.error_type == "invalid_arguments":
        return f"sent {tool} wrong arguments" + (
            f" ({broken_rules(call.invalid_fields)})" if call.invalid_fields else ""
        )
    return f"({tool}) failed with {call.ending}"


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
    # Steps of one task share an id just as often, so this is only a hint.
    if first.args_shape and later[0].outcome == "ok" and later[0].args_hash == first.args_hash:
        went_on += (
            f" The same arguments worked in {later[0].tool_name}: "
            "if that does the same job, the wrong tool was chosen first."
        )
    return went_on
