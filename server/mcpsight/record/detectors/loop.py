"""`loop`: an agent that is stuck. same_call.py and streaks.py hold its rules."""

from mcpsight.events import Moment
from mcpsight.record.detectors.attempts import Attempts
from mcpsight.record.detectors.base import Detector
from mcpsight.record.detectors.same_call import SameCalls
from mcpsight.record.detectors.streaks import Streaks
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin


class Loops(Detector):
    def __init__(self, server: RecordedServer, origin: Origin) -> None:
        super().__init__(server, origin)
        self._same_calls, self._streaks = SameCalls(), Streaks()
        self._attempts = Attempts(may_be_shared=origin.transport != "stdio")

    def client_may_be_new(self) -> None:
        self._same_calls, self._streaks = SameCalls(), Streaks()

    def call_started(self, call: LiveCall, beside: LiveCall | None) -> None:
        self._attempts.call_started(call, beside)

    def call_ended(self, call: LiveCall, at: Moment) -> None:
        attempt = self._attempts.call_ended(call, at.mono)
        # Only behind the proxy can an agent try again after a transport error. Elsewhere that is the session's end.
        is_the_end = call.outcome == "abandoned" or (call.outcome == "transport_error" and self.origin.tap != "proxy")
        if is_the_end or call.outcome == "refused" or call.is_from_app:
            return
        repetition = self._same_calls.note(call, attempt)
        in_streak = self._streaks.note(call, attempt, self._same_calls.last_new_attempt == attempt.number)
        if repetition is None and in_streak is None:
            return
        cause = "timeout" if call.outcome == "cancelled" else call.verdict.cause if call.verdict else None
        streak, severity = in_streak or (None, None)
        # An episode that meets both rules is reported once.
        if streak and streak.reported == "warning":
            return
        if streak and self._same_calls.has_warned_of(call):
            streak.reported = "warning"
        elif streak and severity and severity != streak.reported:
            streak.reported = severity
            summary = streak.summary(call, cause)
            self.report("loop", severity, summary, call, at, rule=streak.rule, count=streak.times, cause=cause)
            return
        if repetition:
            severity, summary, times, cycle = repetition
            self.report("loop", severity, summary, call, at, rule="same_call", count=times, cycle=cycle, cause=cause)
