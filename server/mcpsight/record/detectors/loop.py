"""`loop`: an agent that is stuck. same_call.py and streaks.py hold its rules."""

from mcpsight.events import Moment
from mcpsight.record.detectors.attempts import Attempt, Bursts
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
        self._bursts = Bursts()
        self._ended = 0
        self._latest_step = 0

    def client_may_be_new(self) -> None:
        self._same_calls, self._streaks = SameCalls(), Streaks()

    def call_started(self, call: LiveCall) -> None:
        self._latest_step = call.ids.step

    def call_ended(self, call: LiveCall, at: Moment) -> None:
        # Only behind the proxy can an agent try again after a transport error. Elsewhere that is the session's end.
        is_the_end = call.outcome == "abandoned" or (call.outcome == "transport_error" and self.origin.tap != "proxy")
        if is_the_end or call.outcome == "refused" or call.is_from_app:
            return
        attempt = self._attempt(call, at)
        repetition = self._same_calls.note(call, attempt)
        streak = self._streaks.note(call, attempt, is_news=self._same_calls.last_news == attempt.number)
        if repetition is None and streak is None:
            return
        cause = "timeout" if call.outcome == "cancelled" else call.verdict.cause if call.verdict else None
        severity = streak.severity(call) if streak else None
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

    def _attempt(self, call: LiveCall, at: Moment) -> Attempt:
        self._ended += 1
        ids = call.ids
        # A client that lost its connection may start counting again, and is no stranger for that.
        is_counted = (
            self.origin.transport != "stdio" and call.outcome != "transport_error" and ids.request_id.isdecimal()
        )
        request_number = int(ids.request_id) if is_counted else None
        ended = max(at.mono, call.started.mono)
        burst = self._bursts.number_for(call.started.mono, ended)
        return Attempt(
            self._ended, call.started.mono, ended, call.turn, ids.chain_id, self._latest_step, request_number, burst
        )
