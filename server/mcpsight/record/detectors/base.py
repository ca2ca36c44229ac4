"""What every detector needs to write a finding."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

from mcpsight.events import OTHER_TOOL, Cause, FindingEvent, Moment, Outcome, Severity, ToolChange
from mcpsight.privacy import printable, short_name
from mcpsight.record.protocol.calls import Attribution, LiveCall
from mcpsight.record.protocol.observer import Observer
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin


class Details(TypedDict, total=False):
    """The fields of a `FindingEvent` that only some kinds have."""

    count: int | None
    cycle: list[str]
    duration_ms: float | None
    outcome: Outcome | None
    added: list[str]
    removed: list[str]
    changed: list[str]
    changes: list[ToolChange]
    rule: str | None
    text: str | None
    exit_code: int | None
    calls_lost: int | None
    content_length: int | None
    cause: Cause | None
    error_type: str | None
    error_message: str | None
    method: str | None
    slow_at: str | None
    slow_in: str | None


class Detector(Observer):
    def __init__(self, server: RecordedServer, origin: Origin) -> None:
        self.server = server
        self.origin = origin
        self._attribution = server.callers.anonymous

    def client_identified(self, client: str | None) -> None:
        self._attribution = self._attribution._replace(client=client)

    def report(
        self,
        anomaly: str,
        severity: Severity,
        summary: str,
        call: LiveCall | None,
        at: Moment,
        attribution: Attribution | None = None,
        **details: Unpack[Details],
    ) -> None:
        """A summary leaves this machine, so it holds names and figures, never a peer's own text."""
        stamp = self.server.stamp(at, self.origin.session_id)
        finding = FindingEvent(
            *stamp, agent_id=self.origin.agent_id, anomaly=anomaly, severity=severity, summary=summary, **details
        )
        (call.attribution if call else attribution or self._attribution).put_on(finding)
        self.server.record(call.ids.put_on(finding) if call else finding)


def named(tool_name: str | None) -> str:
    """Give it a call's `public_name`."""
    if tool_name == OTHER_TOOL:
        return "an unlisted tool"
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
    return f"step {call.ids.step}, {how} {named(name)}"
