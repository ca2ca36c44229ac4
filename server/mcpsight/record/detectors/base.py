"""What every detector needs to write a finding."""

from collections.abc import Sequence
from typing import Any

from mcpsight.events import FindingEvent, FindingKind, Moment, Severity
from mcpsight.privacy import printable, short_name
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.observer import Observer
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin


class Detector(Observer):
    def __init__(self, server: RecordedServer, origin: Origin) -> None:
        self.server = server
        self.origin = origin

    def report(
        self, anomaly: FindingKind, severity: Severity, summary: str, call: LiveCall | None, at: Moment, **fields: Any
    ) -> None:
        """A summary leaves this machine, so it holds names and figures, never a peer's own text."""
        fields |= call.ids if call else {"agent_id": self.origin.agent_id}
        session_id = self.origin.session_id
        self.server.emit(FindingEvent, at, session_id, anomaly=anomaly, severity=severity, summary=summary, **fields)


def named(tool_name: str | None) -> str:
    return printable(short_name(tool_name, 64) or "(no tool named)")


def listed(tool_names: Sequence[str | None], most: int = 4) -> str:
    more = f" and {len(tool_names) - most} more" if len(tool_names) > most else ""
    return ", ".join(named(name) for name in tool_names[:most]) + more


def seconds(duration: float) -> str:
    if duration < 1:
        return f"{duration * 1000:.0f} ms"
    return f"{duration:.1f} s" if duration < 10 else f"{duration:.0f} s"


def place(call: LiveCall) -> str:
    """What came just before the call."""
    if call.after is None:
        return "the first step of its chain"
    name, outcome = call.after
    how = {None: "beside", "ok": "after", "cancelled": "after a cancelled"}.get(outcome, "after a failed")
    return f"step {call.ids['step']}, {how} {named(name)}"
