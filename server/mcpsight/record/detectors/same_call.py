"""The `same_call` rule of `loop`: one call, with the same arguments, again and again."""

import re
from collections import OrderedDict
from typing import NamedTuple

import msgspec

from mcpsight.events import Severity
from mcpsight.record.detectors.attempts import Attempt
from mcpsight.record.detectors.base import listed, named, seconds
from mcpsight.record.detectors.polls import is_a_step, is_polling
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.failures.tool_kinds import kind_of

_MAX_REMEMBERED = 500
_FAILED = "failed"
# In loop windows:
_LONGEST_PAUSE = 5
_LONGEST_POLL = 15
# In loop counts:
_MOST_STEPS = 10
_MOST_FAILED_POLLS = 4
_MOST_AMONG_AGENTS = 3
_MOST_SEARCHES = 2
_AMONG_AGENTS = "several agents seem to share the session. That needs nothing unless it goes on."
_NEW_IN_EACH_REPLY = re.compile(r'(?i)"(?:(?:request|trace|correlation)_?id|took)": ?(?:"[^"]*"|\d+)')


class Repetition(NamedTuple):
    severity: Severity
    summary: str
    times: int
    cycle: list[str]


class _Episode:
    """One or more calls that go round together."""

    def __init__(self) -> None:
        self.warned = False


class _Repeats(msgspec.Struct):
    """The latest attempts of one tool with one set of arguments."""

    public_name: str | None
    window: float
    attempts: list[Attempt] = []
    episode: _Episode | None = None
    answer: object = None
    same_answers: int = 0
    same_since: float = 0
    is_polling: bool = False

    def has_lapsed(self, now: float) -> bool:
        """A slow model may take minutes over each attempt. A fast one that pauses after a warning has stopped."""
        has_stopped = self.episode and self.episode.warned and self.is_quick
        return now - self.attempts[-1].ended > (1 if has_stopped else _LONGEST_PAUSE) * self.window

    @property
    def is_quick(self) -> bool:
        return self.attempts[-1].started - self.attempts[0].started <= self.window


class SameCalls:
    def __init__(self) -> None:
        self._recent: OrderedDict[tuple[str | None, str, int], _Repeats] = OrderedDict()
        self.last_new_attempt = 0
        """The number of the last attempt that was new to the window, or got a new answer."""

    def note(self, call: LiveCall, attempt: Attempt) -> Repetition | None:
        if call.args_hash is None:
            self.last_new_attempt = attempt.number
            return None
        key = call.tool_name, call.args_hash, call.conversation
        repeats = self._recent.get(key)
        if repeats and repeats.attempts[-1].was_sent_with(call):
            return None
        self._recent.pop(key, None)
        if not repeats or repeats.has_lapsed(attempt.started) or repeats.attempts[-1].is_other_client(attempt):
            repeats = _Repeats(call.public_name, call.thresholds.loop_window)
        answer = _answer_of(call)
        if answer != repeats.answer:
            self.last_new_attempt = attempt.number
            repeats.answer, repeats.same_answers, repeats.same_since = answer, 0, attempt.started
        repeats.same_answers += 1
        repeats.attempts.append(attempt)
        del repeats.attempts[: -call.thresholds.loop_count]
        found = self._judge(call, repeats) if len(repeats.attempts) == call.thresholds.loop_count else None
        self._recent[key] = repeats
        while len(self._recent) > _MAX_REMEMBERED or next(iter(self._recent.values())).has_lapsed(attempt.started):
            self._recent.popitem(last=False)
        return found

    def has_warned_of(self, call: LiveCall) -> bool:
        repeats = self._recent.get((call.tool_name, call.args_hash or "", call.conversation))
        return bool(repeats and repeats.episode and repeats.episode.warned)

    def _judge(self, call: LiveCall, repeats: _Repeats) -> Repetition | None:
        if repeats.episode and repeats.episode.warned:
            return None
        first, previous, last = repeats.attempts[0], repeats.attempts[-2], repeats.attempts[-1]
        is_unchanged = repeats.same_answers >= len(repeats.attempts)
        is_only_activity = is_unchanged and self.last_new_attempt <= previous.number
        failing = repeats.answer == _FAILED
        repeats.is_polling = is_polling(call, last.started - previous.ended)
        rounds = repeats.same_answers // len(repeats.attempts)
        is_vain_search = rounds >= _MOST_SEARCHES and not failing and kind_of(call.tool_name).searches
        if repeats.episode and not (is_only_activity or is_vain_search):
            return None
        between = self._since(previous.number)
        if failing:
            stuck = is_only_activity and (rounds >= _MOST_FAILED_POLLS or not repeats.is_polling)
        elif repeats.is_polling or (any(other.is_polling for other in between)):
            stuck = is_only_activity and last.ended - repeats.same_since >= _LONGEST_POLL * repeats.window
        elif is_a_step(call):
            stuck = is_only_activity and rounds >= _MOST_STEPS
        elif last.is_among_agents:  # Each sub-agent may need the same answer once.
            stuck = is_only_activity and rounds >= _MOST_AMONG_AGENTS
        else:
            stuck = is_only_activity or is_vain_search
        # Failures with other work between them are left to the `same_error` rule.
        if not stuck and (not repeats.is_quick or (failing and is_unchanged and not repeats.is_polling)):
            return None
        joined = repeats.episode or next((other.episode for other in between if other.episode), None)
        repeats.episode = joined or _Episode()
        if joined and (joined.warned or not stuck):
            return None
        repeats.episode.warned = stuck
        others = [other.public_name for other in between]
        times = max(repeats.same_answers, len(repeats.attempts))
        took = seconds(last.ended - min(repeats.same_since, first.started))
        what = f"{named(call.public_name)} was called {times} times in {took} with the same arguments"
        if not stuck:
            why = _AMONG_AGENTS if last.is_among_agents else _why_harmless(is_unchanged, is_only_activity, others)
            return Repetition("info", f"{what}, but {why}", times, [])
        if others:
            what += f", in a cycle with {listed(others)}"
        cycle = [name or "" for name in [call.public_name, *others[:20]]] if others else []
        return Repetition("warning", f"{what}, and {_why_stuck(call, repeats)}", times, cycle)

    def _since(self, number: int) -> list[_Repeats]:
        between = []
        for other in reversed(self._recent.values()):
            if other.attempts[-1].number < number:
                break
            between.append(other)
        return between[::-1]


def _answer_of(call: LiveCall) -> object:
    """A cancel is how a timeout arrives. A result too large to compare equals no other."""
    if call.outcome != "ok":
        return _FAILED
    text = call.verdict.text if call.verdict else ""
    if text.endswith("}") and (lasting := _NEW_IN_EACH_REPLY.sub("", text)) != text:
        return hash(lasting)
    return object() if call.answer is None else call.answer


def _why_harmless(is_unchanged: bool, is_only_activity: bool, others: list[str | None]) -> str:
    if is_only_activity:
        return "it seems to wait for something, or to move step by step. That needs nothing unless it goes on."
    why = (
        f"other work came in between ({listed(list(dict.fromkeys(others)))})" if is_unchanged else "its answer changed"
    )
    return f"{why}. That looks like polling or a rerun, and needs nothing."


def _why_stuck(call: LiveCall, repeats: _Repeats) -> str:
    if call.outcome == "transport_error":
        return "failed every time (transport_error). Check that the server is up, and accepts the client."
    if repeats.answer == _FAILED:
        how = call.verdict.error_type if call.verdict and call.verdict.error_type else call.outcome
        return f"failed every time ({how}). Make its error say what to change, or that a retry will not help."
    if repeats.is_polling:
        return "what it waits for has not changed. Check that work or, if it may take so long, raise its loop_window."
    return (
        "gave the same answer every time. "
        "Make the answer say what to do next or, if this tool is meant to be polled, raise its loop_count."
    )
