"""Tells the calls that are rightly repeated: those that wait for something, and those that move something on."""

import re

from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.failures.tool_kinds import kind_of
from mcpsight.record.protocol.failures.words import words_for

_LONGEST_STATUS = 300
_SHORTEST_PAUSE = 1.0
_STATUS_FIELD = re.compile(r"\b(?:status|state|phase)\W{1,6}[\w ]{1,20}")
_FINISHED = re.compile(r"\b(?:done|complete|finished|succe|failed|cancel)\w*\b(?!\W{1,4}(?:false|null))")
_NOT_YET = re.compile(r"still \w+ing|not (?:yet )?(?:ready|finished|done|complete)|in.progress|is pending")
_DIRECTIONS = ("up", "down", "left", "right", "north", "south", "east", "west", "forward", "back")
_SLEEPS = re.compile(r"\s*sleep \d")


def is_polling(call: LiveCall, pause: float) -> bool:
    """Whether the agent waits for something, which takes as many calls as it takes."""
    if call.outcome != "ok":
        return is_told_to_wait(call)
    kind = kind_of(call.tool_name)
    if kind.waits or kind_of(_argument(call, "action")).waits or _SLEEPS.match(_argument(call, "command")):
        return True
    text = call.verdict.text.lower() if call.verdict else ""
    is_a_status = len(text) <= _LONGEST_STATUS and not kind.searches
    status = text if is_a_status else " ".join(_STATUS_FIELD.findall(text))
    if words_for("pending").search(status):
        return True
    return kind.reports_state and pause >= _SHORTEST_PAUSE and not _FINISHED.search(status)


def is_told_to_wait(call: LiveCall) -> bool:
    """Some servers answer with an error until the result is ready."""
    kind = kind_of(call.tool_name)
    text = call.verdict.text[:_LONGEST_STATUS].lower() if call.verdict else ""
    return (kind.reads or kind.reports_state or kind.waits) and _NOT_YET.search(text) is not None


def is_a_step(call: LiveCall) -> bool:
    action = _argument(call, "action")
    is_directed = _argument(call, "direction").lower() in _DIRECTIONS
    return kind_of(call.tool_name).steps or kind_of(action).steps or action == "key" or is_directed


def _argument(call: LiveCall, name: str) -> str:
    value = call.arguments.get(name) if isinstance(call.arguments, dict) else None
    return value[:64] if isinstance(value, str) else ""
