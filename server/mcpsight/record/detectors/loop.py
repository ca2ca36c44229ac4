"""`loop`: the same call again and again."""

from collections import OrderedDict, deque
from typing import NamedTuple

from mcpsight.events import Moment
from mcpsight.record.detectors.base import Detector, listed, named, seconds
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin

_MAX_REMEMBERED = 2000
_FAILED = "failed"


class _Attempt(NamedTuple):
    turn: int
    started: float
    answer: object


class _Episode:
    """One or more calls that go round together."""

    def __init__(self, warned: bool) -> None:
        self.warned = warned


class _Repeats:
    """The latest attempts of one tool with one set of arguments."""

    def __init__(self, call: LiveCall) -> None:
        self.tool_name = call.tool_name
        self.attempts: deque[_Attempt] = deque(maxlen=call.thresholds.loop_count)
        self.window = call.thresholds.loop_window
        self.episode: _Episode | None = None

    def has_lapsed(self, now: float) -> bool:
        return now - self.attempts[-1].started > self.window


class Loops(Detector):
    def __init__(self, server: RecordedServer, origin: Origin) -> None:
        super().__init__(server, origin)
        self._recent: OrderedDict[tuple[str | None, str], _Repeats] = OrderedDict()
        self._turn = 0
        self._last_news = 0
        """The last turn at which a call was new to the window, or got a new answer."""

    def client_may_be_new(self) -> None:
        self._recent.clear()

    def call_ended(self, call: LiveCall, at: Moment) -> None:
        self._turn += 1
        # Only behind the proxy can an agent try again after a transport error. Elsewhere that is the session's end.
        is_the_end = call.outcome == "abandoned" or (call.outcome == "transport_error" and self.origin.tap != "proxy")
        if call.args_hash is None or is_the_end:
            self._last_news = self._turn
            return
        now = call.started.mono
        repeats = self._recent.pop((call.tool_name, call.args_hash), None)
        if repeats is None or repeats.has_lapsed(now):
            repeats = _Repeats(call)
        attempts = repeats.attempts
        # A cancel is how a timeout arrives. A result too large to compare equals no other.
        answer = _FAILED if call.outcome != "ok" else object() if call.answer is None else call.answer
        if not attempts or attempts[-1].answer != answer:
            self._last_news = self._turn
        attempts.append(_Attempt(self._turn, now, answer))
        if len(attempts) == attempts.maxlen and now - attempts[0].started <= repeats.window:
            self._judge(call, repeats, at)
        self._recent[call.tool_name, call.args_hash] = repeats
        while len(self._recent) > _MAX_REMEMBERED or next(iter(self._recent.values())).has_lapsed(now):
            self._recent.popitem(last=False)

    def _judge(self, call: LiveCall, repeats: _Repeats, at: Moment) -> None:
        attempts = repeats.attempts
        answers = {attempt.answer for attempt in attempts}
        failing = answers == {_FAILED}
        stuck = len(answers) == 1 and self._last_news <= attempts[-2].turn
        # Harmless repetition that turns into nothing but failures is worth a second finding.
        turned_bad = stuck and failing
        if repeats.episode and (repeats.episode.warned or not turned_bad):
            return
        between = self._since(attempts[-2].turn)
        repeats.episode = repeats.episode or next((other.episode for other in between if other.episode), None)
        if repeats.episode is None:
            repeats.episode = _Episode(warned=stuck)
        elif turned_bad and not repeats.episode.warned:
            repeats.episode.warned = True
        else:
            return
        others = [other.tool_name for other in between]
        self.report(
            "loop",
            "warning" if stuck else "info",
            _summary(call, len(attempts), at.mono - attempts[0].started, others, stuck, answers),
            call,
            at,
            count=len(attempts),
            cycle=[name or "" for name in [call.tool_name, *others[:20]]] if others and stuck else [],
        )

    def _since(self, turn: int) -> list[_Repeats]:
        between = []
        for other in reversed(self._recent.values()):
            if other.attempts[-1].turn < turn:
                break
            between.append(other)
        return between[::-1]


def _summary(
    call: LiveCall, count: int, took: float, others: list[str | None], stuck: bool, answers: set[object]
) -> str:
    what = f"{named(call.tool_name)} was called {count} times in {seconds(took)} with the same arguments"
    if not stuck:
        why = "its answer changed" if len(answers) > 1 else f"other work came in between ({listed(others)})"
        return f"{what}, but {why}. That looks like polling or a rerun, and needs nothing."
    if others:
        what += f", in a cycle with {listed(others)}"
    if call.outcome == "transport_error":
        return f"{what}, and failed every time (transport_error). Check that the server is up, and accepts the client."
    if answers == {_FAILED}:
        return (
            f"{what}, and failed every time ({(call.verdict and call.verdict.error_type) or call.outcome}). "
            "Make its error say what to change, or that a retry will not help."
        )
    return (
        f"{what}, and gave the same answer every time. "
        "Make the answer say what to do next or, if this tool is meant to be polled, raise its loop_count."
    )
