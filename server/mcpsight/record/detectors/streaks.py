"""The rules of `loop` about a tool that gets the agent nowhere, whatever it is sent."""

import re
from collections import Counter

from mcpsight.events import Cause, Severity
from mcpsight.record.detectors.attempts import Attempt
from mcpsight.record.detectors.base import named, seconds
from mcpsight.record.detectors.polls import is_told_to_wait
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.failures.results import says_nothing_found
from mcpsight.record.protocol.failures.tool_kinds import kind_of, kind_of_call

_EMPTY = "empty"
_FAILED_CHECK = re.compile(r'\{\s*"valid": ?false')
_MOST_TOOLS = 200
_MOST_REMEMBERED = 1000
_LONGEST_PAUSE = 15
"""In loop windows."""

# What an attempt adds to its streak's score, if the agent got nothing new since the last attempt, and if it did.
_FAILURE = 6, 5
_TRIAL = 4, 2
"""Searching, probing for one name after another, and rerunning code between edits are ordinary work, for a while."""

_ADVICE: dict[Cause | None, str] = {
    "not_found": "Make its error say what does exist, or how to look it up.",
    "bad_request": "Make its error and its schema say what a right call looks like.",
    "denied": "Check the server's credentials, and make its error say what is allowed.",
    "rate_limited": "Make its error say how long to wait.",
    "timeout": "Look at what the tool waits for.",
    "upstream": "Check the service behind the tool.",
    "bug": "No arguments will help: fix the tool.",
}
_GENERAL_ADVICE = "Make its error say what to change, or that a retry will not help."


class Streak:
    """A tool's failed attempts, or its empty ones, since it last gave a result. Other tools' calls do not end it."""

    def __init__(self, first: Attempt, is_empty: bool) -> None:
        self.is_empty = is_empty
        self.since = first.started
        self.last = first
        self.args_hash: str | None = None
        self.reported: Severity | None = None
        self.rule = ""
        self.times = 0
        self.endings: Counter[str] = Counter()
        self._sent: set[str | None] = set()
        self._score = 0

    def add(self, call: LiveCall, attempt: Attempt, ending: str, had_progress: bool) -> Severity | None:
        """Returns what the streak now deserves."""
        count = call.thresholds.loop_count
        self._score += self._score_of(call, attempt, ending, had_progress)
        if len(self._sent) >= _MOST_REMEMBERED:
            self.endings.clear()
            self._sent.clear()
        self.endings[ending] += 1
        self._sent.add(call.args_hash)
        is_alike = self.endings[ending] >= count
        self.rule = "empty_results" if self.is_empty else "same_error" if is_alike else "keeps_failing"
        self.times = self.endings[ending] if is_alike else self.endings.total()
        if self._score >= _FAILURE[0] * (count + 1) and self.times >= count:
            return "warning"
        return "info" if is_alike else None

    def _score_of(self, call: LiveCall, attempt: Attempt, ending: str, had_progress: bool) -> int:
        kind, verdict = kind_of_call(call.tool_name, call.arguments), call.verdict
        if self.is_empty:  # To go through many things, each of which turns out to be empty, is ordinary work.
            return _TRIAL[had_progress] if kind.searches or (verdict and says_nothing_found(verdict.text)) else 0
        if kind.runs_code:
            return _TRIAL[had_progress]
        if call.args_hash in self._sent:  # The agent sends again what has already failed.
            return 2 * _FAILURE[had_progress]
        is_probing = verdict and verdict.repeats_argument and verdict.cause in ("not_found", "conflict")
        # A program that goes through a list without a pause is not trying to mend a call.
        if not attempt.follows_a_pause and self.endings and (is_probing or ending not in self.endings):
            return 0
        return (_TRIAL if is_probing else _FAILURE)[had_progress]

    def summary(self, call: LiveCall, cause: Cause | None) -> str:
        tool, how_often = (
            named(call.public_name),
            f"{self.times} times in a row, in {seconds(self.last.ended - self.since)}",
        )
        if self.is_empty:
            return f"{tool} found nothing {how_often}. Make an empty answer say what to try instead."
        how = (
            "failed in different ways"
            if self.rule == "keeps_failing"
            else "was cancelled"
            if call.outcome == "cancelled"
            else "failed in the same way"
        )
        why = f" ({cause.replace('_', ' ')})" if cause and cause != "unknown" and self.rule == "same_error" else ""
        return f"{tool} {how}{why} {how_often}. {_ADVICE.get(cause, _GENERAL_ADVICE)}"


class Streaks:
    def __init__(self) -> None:
        self._by_tool: dict[str | None, Streak] = {}
        self._last_progress = 0

    def note(self, call: LiveCall, attempt: Attempt, is_new_work: bool) -> tuple[Streak, Severity | None] | None:
        """The streak that this call belongs to, if any, and what the streak now deserves."""
        streak, ending = self._by_tool.pop(call.tool_name, None), _fruitless_ending(call)
        if ending is None:
            self._last_progress = attempt.number if is_new_work else self._last_progress
            return None
        is_new = streak is None or streak.is_empty != (ending == _EMPTY) or _is_over(streak, call, attempt)
        # A check that finds other faults than last time shows progress.
        is_new |= bool(streak and call.outcome == "ok" and ending != _EMPTY and ending not in streak.endings)
        streak = self._by_tool[call.tool_name] = (
            Streak(attempt, ending == _EMPTY) if is_new or streak is None else streak
        )
        if len(self._by_tool) > _MOST_TOOLS:
            del self._by_tool[next(iter(self._by_tool))]
        if not is_new and (streak.last.was_sent_with(call) or _is_of_one_burst(streak, call, attempt)):
            return None
        # To ask the same again until something is there is to poll, which `same_call` judges.
        is_polling = not is_new and streak.is_empty and call.args_hash == streak.args_hash
        had_progress = self._last_progress > streak.last.number
        streak.last, streak.args_hash = attempt, call.args_hash
        return streak, None if is_polling or streak.reported == "warning" else streak.add(
            call, attempt, ending, had_progress
        )


def _is_of_one_burst(streak: Streak, call: LiveCall, attempt: Attempt) -> bool:
    """The same call again at once is a retry, if only a program's."""
    return call.turn is None and attempt.burst == streak.last.burst and call.args_hash != streak.args_hash


def _is_over(streak: Streak, call: LiveCall, attempt: Attempt) -> bool:
    pause = attempt.started - streak.last.ended
    return pause > _LONGEST_PAUSE * call.thresholds.loop_window or streak.last.is_other_client(attempt)


def _fruitless_ending(call: LiveCall) -> str | None:
    """The call's error group, a failed check's verdict, or that it was empty. None if it gave a result."""
    if call.outcome != "ok":
        return None if is_told_to_wait(call) else (call.verdict and call.verdict.error_group) or str(call.outcome)
    if call.verdict and _FAILED_CHECK.match(call.verdict.text):
        return str(call.answer)
    if not (call.verdict and call.verdict.empty):
        return None
    # A tool that writes may well answer with nothing.
    kind = kind_of(call.tool_name)
    is_search = kind.reads and not kind.runs_code
    return _EMPTY if not kind.waits and (is_search or says_nothing_found(call.verdict.text)) else None
