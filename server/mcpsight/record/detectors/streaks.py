"""The `same_error` and `empty_results` rules of `loop`: a tool that gets the agent nowhere, whatever it is sent."""

from mcpsight.events import Cause, Severity
from mcpsight.record.detectors.attempts import Attempt
from mcpsight.record.detectors.base import named, seconds
from mcpsight.record.detectors.polls import is_told_to_wait
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.failures.results import says_nothing_found
from mcpsight.record.protocol.failures.tool_kinds import kind_of

_EMPTY = "empty"
_MOST_TOOLS = 200
_MOST_ERRORS_OF_A_TOOL = 8
_LONGEST_PAUSE = 15
"""In loop windows."""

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
    """A tool's attempts that ended alike, since it last gave a result. Other tools' calls do not end it."""

    def __init__(self, first: Attempt, is_empty: bool) -> None:
        self.rule = "empty_results" if is_empty else "same_error"
        self.since = first.started
        self.last = first
        self.times = 1
        self.times_running = 1
        """Without any other call that got something new in between."""
        self.args_hash: str | None = None
        self.text_hash = 0
        self.texts_differ = False
        self.reported: Severity | None = None

    def severity(self, call: LiveCall) -> Severity | None:
        count = call.thresholds.loop_count
        is_empty = self.rule == "empty_results"
        # To go through many things, each of which turns out to be empty, is ordinary work.
        if is_empty and not (kind_of(call.tool_name).searches or says_nothing_found(_text_of(call))):
            return "info" if self.times >= count else None
        # So are searching, probing for one name after another, and rerunning tests between edits, for a while.
        is_about_a_name = call.verdict is not None and call.verdict.cause in ("not_found", "conflict")
        is_probing = is_empty or (self.texts_differ and (is_about_a_name or kind_of(call.tool_name).runs_code))
        running, in_all = (3 * count, 5 * count) if is_probing else (2 * count, 3 * count - 1)
        if self.times_running >= running or self.times >= in_all:
            return "warning"
        return "info" if self.times >= count else None

    def summary(self, call: LiveCall, cause: Cause | None) -> str:
        tool, took = named(call.public_name), seconds(self.last.ended - self.since)
        if self.rule == "empty_results":
            advice = "Make an empty answer say what was searched, and what to try instead."
            return f"{tool} found nothing {self.times} times running, in {took}. {advice}"
        how = "was cancelled" if call.outcome == "cancelled" else "failed in the same way"
        why = f" ({cause})" if cause not in (None, "unknown") else ""
        return f"{tool} {how}{why} {self.times} times running, in {took}. {_ADVICE.get(cause, _GENERAL_ADVICE)}"


class Streaks:
    def __init__(self) -> None:
        self._by_tool: dict[str | None, dict[str, Streak]] = {}
        self._last_progress = 0

    def note(self, call: LiveCall, attempt: Attempt, is_news: bool) -> Streak | None:
        """The streak that this call makes longer, if any."""
        ending = _fruitless_ending(call)
        if ending is None:
            self._by_tool.pop(call.tool_name, None)
            self._last_progress = attempt.number if is_news else self._last_progress
            return None
        streaks = self._by_tool[call.tool_name] = self._by_tool.pop(call.tool_name, {})
        if len(self._by_tool) > _MOST_TOOLS:
            del self._by_tool[next(iter(self._by_tool))]
        if ending == _EMPTY:  # The tool works, so its errors are over.
            streaks = self._by_tool[call.tool_name] = {_EMPTY: streaks[_EMPTY]} if _EMPTY in streaks else {}
        text_hash = hash(_text_of(call) or ending)
        # Masking may hide other words of the same message, and so give it another group.
        ending = next((known for known, other in streaks.items() if other.text_hash == text_hash), ending)
        streak = streaks.get(ending)
        if streak and (streak.last.was_sent_with(call) or _is_of_one_burst(streak, call, attempt)):
            return None
        if streak is None or _is_over(streak, call, attempt):
            streak = streaks[ending] = Streak(attempt, ending == _EMPTY)
            if len(streaks) > _MOST_ERRORS_OF_A_TOOL:
                del streaks[next(iter(streaks))]
        # To ask the same again until something is there is to poll, which `same_call` judges.
        elif ending != _EMPTY or call.args_hash != streak.args_hash:
            streak.times += 1
            streak.texts_differ |= text_hash != streak.text_hash
            streak.times_running = streak.times_running + 1 if self._last_progress < streak.last.number else 1
        streak.last, streak.args_hash, streak.text_hash = attempt, call.args_hash, text_hash
        return streak


def _text_of(call: LiveCall) -> str:
    return call.verdict.text if call.verdict else ""


def _is_of_one_burst(streak: Streak, call: LiveCall, attempt: Attempt) -> bool:
    """The same call again at once is a retry, if only a program's."""
    return call.turn is None and attempt.burst == streak.last.burst and call.args_hash != streak.args_hash


def _is_over(streak: Streak, call: LiveCall, attempt: Attempt) -> bool:
    pause = attempt.started - streak.last.ended
    return pause > _LONGEST_PAUSE * call.thresholds.loop_window or streak.last.is_anothers_than(attempt)


def _fruitless_ending(call: LiveCall) -> str | None:
    """What the call has in common with others of its streak. None if it gave a result."""
    if call.outcome != "ok":
        if is_told_to_wait(call):
            return None
        return (call.verdict and call.verdict.error_group) or str(call.outcome)
    if not (call.verdict and call.verdict.empty):
        return None
    # A tool that writes may well answer with nothing.
    kind = kind_of(call.tool_name)
    is_search = kind.reads and not kind.runs_code
    return _EMPTY if not kind.waits and (is_search or says_nothing_found(call.verdict.text)) else None
