"""Recognises a call that retries a failed one, and says which arguments it changed."""

import re
from itertools import islice
from typing import Any, NamedTuple

from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.failures.values import repeats
from mcpsight.record.protocol.failures.verdict import Verdict
from mcpsight.record.protocol.messages import canonical, object_at

_MOST_TOOLS = 16
_MOST_NAMES = 64
_LONGEST_COMPARED = 200
_NO_DIGIT = re.compile(r"\D+")


class _Failed(NamedTuple):
    chain_id: str
    error_group: str
    ended: float
    turn: str | None
    hashes: dict[str, int]
    subjects: dict[str, str]
    """The arguments that said what the call was about. A call about something else is no retry."""


class Retry(NamedTuple):
    error_group: str
    failed_values: dict[str, int]
    """For each argument that was added, dropped or changed, a hash of what the failed call had."""


class Retries:
    def __init__(self) -> None:
        self._failed: dict[str | None, _Failed] = {}

    def retry_in(self, call: LiveCall) -> Retry | None:
        failed = self._failed.get(call.tool_name)
        if failed is None or not call.whole:
            return None
        # One that was sent before the failure came back is no answer to it.
        if call.started.mono < failed.ended or (call.turn is not None and call.turn == failed.turn):
            return None
        del self._failed[call.tool_name]
        arguments = object_at(call.arguments)
        subjects = [(old, arguments[name]) for name, old in failed.subjects.items() if name in arguments]
        if call.ids.chain_id != failed.chain_id or not all(_is_alike(old, _short(new)) for old, new in subjects):
            return None
        before, now = failed.hashes, _hashes(call)
        changed = sorted(name for name in before | now if before.get(name) != now.get(name))
        return Retry(failed.error_group, {name: before.get(name, hash(canonical(None))) for name in changed})

    def note_failure(self, call: LiveCall, verdict: Verdict) -> None:
        if not call.whole:
            return
        is_malformed = verdict.cause == "bad_request" or verdict.error_type == "unknown_tool"
        subjects = {} if is_malformed else _subjects(call, verdict.text)
        ended = (call.ended or call.started).mono
        failed = _Failed(call.ids.chain_id, verdict.error_group or "", ended, call.turn, _hashes(call), subjects)
        self._failed[verdict.nearest_tool or call.tool_name] = failed
        if len(self._failed) > _MOST_TOOLS:
            del self._failed[next(iter(self._failed))]


def _hashes(call: LiveCall) -> dict[str, int]:
    members = islice(object_at(call.arguments).items(), _MOST_NAMES)
    return {name[:_LONGEST_COMPARED]: hash(canonical(value)) for name, value in members}


def _subjects(call: LiveCall, error: str) -> dict[str, str]:
    """The arguments that the error repeats, or else the first."""
    members = islice(object_at(call.arguments).items(), _MOST_NAMES)
    plain = {name: _short(value) for name, value in members if type(value) in (str, int) and value != ""}
    named = {name: value for name, value in plain.items() if len(value) > 2 and repeats(error, value)}
    return named or dict(islice(plain.items(), 1))


def _short(value: Any) -> str:
    return str(value)[:_LONGEST_COMPARED] if type(value) in (str, int) else ""


def _is_alike(old: str, new: str) -> bool:
    """The same name in another folder, case or spelling. Another number is another thing."""
    old, new = (
        value.lower().rstrip("/").replace("\\", "/").rpartition("/")[2].rsplit(".", 1)[0] for value in (old, new)
    )
    if old == new:
        return True
    if _NO_DIGIT.sub("", old) != _NO_DIGIT.sub("", new):
        return False
    from difflib import SequenceMatcher

    return SequenceMatcher(None, old, new).ratio() >= 0.8
