"""A finding: a loop, a hang, a crash or another thing that a detector noticed."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from mcpsight.events import DiagnosisEvent, FindingEvent, ToolChange

NEARBY_SECONDS = 30
"""A finding about the session, such as a changed tool list, belongs to a chain of that session this near to it."""


class Diagnosis(msgspec.Struct):
    summary: str
    model: str | None


class Finding(msgspec.Struct):
    """From `timestamp` on, the fields are those of `FindingEvent`. The kind and severity may be a newer version's."""

    time: float
    timestamp: str
    server: str
    anomaly: str
    severity: str
    summary: str
    session_id: str | None = None
    tool_name: str | None = None
    tool_label: str | None = None
    span_id: str | None = None
    chain_id: str | None = None
    step: int | None = None
    agent_id: str | None = None
    rule: str | None = None
    count: int | None = None
    outcome: str | None = None
    duration_ms: float | None = None
    exit_code: int | None = None
    content_length: int | None = None
    cause: str | None = None
    error_type: str | None = None
    error_message: str | None = None
    changes: list[ToolChange] = []
    added: list[str] = []
    removed: list[str] = []
    changed: list[str] = []
    trace_id: str | None = None
    method: str | None = None
    slow_at: str | None = None
    slow_in: str | None = None
    user: str | None = None
    tenant: str | None = None
    client: str | None = None
    tags: dict[str, str] | None = None
    history: bool = False
    truncated: bool = False
    diagnosis: Diagnosis | None = None

    @property
    def is_above_info(self) -> bool:
        return self.severity != "info"

    @property
    def label(self) -> str | None:
        """The tool's name as it may be sent anywhere."""
        return self.tool_label or self.tool_name

    def is_near(self, start: float, end: float) -> bool:
        return max(start - self.time, self.time - end) <= NEARBY_SECONDS


_SHARED = [name for name in Finding.__struct_fields__ if name in FindingEvent.__struct_fields__]


class FindingsByChain:
    def __init__(self, findings: Iterable[Finding]) -> None:
        self._of_chain: defaultdict[str, list[Finding]] = defaultdict(list)
        self._of_session: defaultdict[str | None, list[Finding]] = defaultdict(list)
        for finding in findings:
            if finding.chain_id:
                self._of_chain[finding.chain_id].append(finding)
            else:
                self._of_session[finding.session_id].append(finding)

    def of(self, chain_id: str, session_id: str | None, start: float, end: float) -> list[Finding]:
        """Those that name the chain, and those near it in its session that name none."""
        loose = [finding for finding in self._of_session.get(session_id, ()) if finding.is_near(start, end)]
        return self._of_chain.get(chain_id, []) + loose


def finding_of(time: float, event: FindingEvent, diagnoses: Iterable[DiagnosisEvent] = ()) -> Finding:
    """The last of `diagnoses` that explains it goes with it."""
    finding = Finding(time, **{name: getattr(event, name) for name in _SHARED})
    for diagnosis in diagnoses:
        if diagnosis.explains(event):
            finding.diagnosis = Diagnosis(diagnosis.summary, diagnosis.model)
    return finding
