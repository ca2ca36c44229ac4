"""`blocked_loop`: the server's event loop stood still. The tap inside the server sees that, and reports it here."""

from mcpsight.events import FindingEvent, Moment
from mcpsight.privacy import printable
from mcpsight.record.detectors.base import named, seconds
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.server import RecordedServer


def report_blocked_loop(
    server: RecordedServer,
    call: LiveCall | None,
    at: Moment,
    *,
    duration_ms: float,
    slow_at: str | None,
    slow_in: str | None = None,
) -> FindingEvent:
    """`call` is the call that held the loop, open or ended. None if no tool's code did."""
    holder = named(call.public_name) if call else "Code outside any tool"
    where = f" at {printable(slow_at)}" if slow_at else ""
    inside = f" (in the module {printable(slow_in)})" if slow_in else ""
    finding = FindingEvent(
        *server.stamp(at, call.session_id if call else None),
        anomaly="blocked_loop",
        severity="warning",
        summary=f"{holder} blocked the event loop for {seconds(duration_ms / 1000)}{where}{inside}, so every other "
        "request had to wait. Await an async version of that code, or run it in a thread.",
        duration_ms=round(duration_ms, 3),
        slow_at=slow_at,
        slow_in=slow_in,
    )
    (call.attribution if call else server.callers.anonymous).put_on(finding)
    server.record(call.ids.put_on(finding) if call else finding)
    return finding
