"""`hung_call`, `hung_call_resolved` and `hung_request`: a call, a handshake or a listing that has gone silent."""

from mcpsight.events import Moment, Severity
from mcpsight.privacy import printable
from mcpsight.record.detectors.base import Detector, named, place, seconds
from mcpsight.record.protocol.call_log import milliseconds
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.pairing import Request
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin

_WARN_AT = 4

_ENDINGS = {
    "ok": "succeeded after {}. If that is normal for it, send progress or raise its hung_after.",
    "cancelled": "was cancelled after {}, most likely by the client's timeout. Look at what the tool waits for.",
    "abandoned": "was still unanswered after {} when the client left. Look at what the tool waits for.",
    "transport_error": "was still unanswered after {} when the server went away. Look at the server's stderr.",
}
_FAILED = "failed after {}. Look for a timeout in what the tool waits for."


class Hangs(Detector):
    def __init__(self, server: RecordedServer, origin: Origin) -> None:
        super().__init__(server, origin)
        self._reported: dict[LiveCall, Severity] = {}

    def request_unanswered(self, request: Request, silence: float, at: Moment, was_given_up: bool) -> None:
        # A server that is still being downloaded or started is slow only once.
        is_long = silence >= _WARN_AT * self.server.settings.for_tool(self.server.name, None).hung_after
        severity: Severity = "warning" if was_given_up or is_long else "info"
        if request.reported in (severity, "warning"):
            return
        request.reported = severity
        summary = (
            f"The server has not answered {request.method} for {seconds(silence)}, "
            f"{'and the client gave up' if was_given_up else 'so the client cannot use its tools'}. "
            "Look at what the server does at startup, and at its stderr."
        )
        duration_ms = round(silence * 1000, 3)
        self.report(
            "hung_request",
            severity,
            summary,
            None,
            at,
            request.attribution,
            method=request.method,
            duration_ms=duration_ms,
        )

    def time_passed(self, open_calls: list[LiveCall], at: Moment) -> None:
        for call in open_calls:
            silence = at.mono - call.last_heard
            if call.waits or silence < call.thresholds.hung_after:
                continue
            if call not in self._reported:
                self._hung(call, "info", "It may only be slow. A slow tool should send progress.", at)
            if self._reported[call] == "info" and silence >= _WARN_AT * call.thresholds.hung_after:
                self._hung(call, "warning", "Look for a lock, a prompt, or a network call with no timeout.", at)

    def _hung(self, call: LiveCall, severity: Severity, advice: str, at: Moment) -> None:
        self._reported[call] = severity
        if call.slow_at:
            inside = f" in {call.slow_in}" if call.slow_in else ""
            advice = printable(f"It is waiting{inside} at {call.slow_at}. ") + advice
        summary = (
            f"{named(call.public_name)} ({place(call)}) has sent no reply or progress for "
            f"{seconds(at.mono - call.last_heard)} and is still open. {advice}"
        )
        self.report(
            "hung_call",
            severity,
            summary,
            call,
            at,
            duration_ms=milliseconds(call.started, at),
            slow_at=call.slow_at,
            slow_in=call.slow_in,
        )

    def call_ended(self, call: LiveCall, at: Moment) -> None:
        if self._reported.pop(call, None) is None:
            return
        ending = _ENDINGS.get(str(call.outcome), _FAILED).format(seconds(at.mono - call.started.mono))
        self.report(
            "hung_call_resolved",
            "info" if call.outcome == "ok" else "warning",
            f"The hung call to {named(call.public_name)} ({place(call)}) {ending}",
            call,
            at,
            outcome=call.outcome,
            slow_at=call.slow_at,
            slow_in=call.slow_in,
            duration_ms=milliseconds(call.started, at),
        )
