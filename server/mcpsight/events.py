"""The events of format 1, and how each becomes one line of JSON. docs/events.md describes the fields."""

import time
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec

FORMAT = 1
MAX_LINE_BYTES = 64 * 1024
OTHER_TOOL = "_other"
AUTH_REJECTED = "auth_rejected"
"""The `error_type` of an `rpc` event for a request that the server's authentication turned away."""

Sender = Literal["client", "server"]
Outcome = Literal[
    "ok",
    "tool_error",
    "unflagged_error",
    "invalid_result",
    "protocol_error",
    "transport_error",
    "cancelled",
    "abandoned",
    "refused",
]
Cause = Literal[
    "not_found", "denied", "bad_request", "conflict", "rate_limited", "timeout", "upstream", "bug", "unknown"
]
Blame = Literal["caller", "server"]
Severity = Literal["info", "warning", "critical"]
HeartbeatPhase = Literal["alive", "failing", "stopped"]

ERROR_OUTCOMES: frozenset[Outcome] = frozenset(
    {"tool_error", "unflagged_error", "invalid_result", "protocol_error", "transport_error"}
)


class Moment(NamedTuple):
    """One instant by two clocks: `wall` dates an event, `mono` measures and never jumps."""

    wall: float
    mono: float

    @classmethod
    def now(cls) -> "Moment":
        return cls(time.time(), time.monotonic())

    @property
    def timestamp(self) -> str:
        seconds, microseconds = divmod(round(self.wall * 1e6), 1_000_000)
        return f"{_date_and_time(seconds)}.{microseconds:06d}Z"


@lru_cache(maxsize=1)
def _date_and_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


class Event(msgspec.Struct, tag_field="event", omit_defaults=True):
    v: int
    timestamp: str
    server: str
    session_id: str | None = None
    source: str | None = None
    """The client whose log it was imported from, or "replay". None for live traffic."""
    history: bool = False
    """It was already old when it was imported, so it sets off no alert."""
    truncated: bool = False


class AboutCall(Event, kw_only=True):
    """An event that repeats the ids of the call it concerns, so that no query needs a join."""

    tool_name: str | None = None
    tool_label: str | None = None
    request_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    chain_id: str | None = None
    step: int | None = None
    agent_id: str | None = None


class CallEvent(AboutCall, tag="call", kw_only=True):
    direction: Literal["request", "response", "error"]
    parent_span_id: str | None = None
    args_hash: str | None = None
    args_shape: dict[str, str] | None = None
    outcome: Outcome | None = None
    is_error: bool | None = None
    duration_ms: float | None = None
    content_length: int | None = None
    waited: bool = False
    progress: int = 0
    error_type: str | None = None
    error_code: int | None = None
    error_message: str | None = None
    invalid_fields: dict[str, str] | None = None
    nearest_tool: str | None = None
    cause: Cause | None = None
    blame: Blame | None = None
    error_group: str | None = None
    raised_at: str | None = None
    empty: bool = False
    changed_arguments: list[str] = []
    unknown_arguments: list[str] = []
    client_call_id: str | None = None
    task_id: str | None = None
    server_version: str | None = None
    user: str | None = None
    tenant: str | None = None
    client: str | None = None
    tags: dict[str, str] | None = None
    repeats_argument: bool = False
    """The error's text repeats one of this call's argument values."""
    stack: list[str] = []
    slow_at: str | None = None
    slow_in: str | None = None
    blocked_ms: float | None = None
    """How long it waited while another call held the event loop."""
    tokens: int | None = None
    """About how many tokens of the reply reach the model. Only for a reply of 2,000 bytes or more."""
    traced: bool = False
    """The server's own tracer has a span for it, under `trace_id`."""
    arguments: Any = None
    result: Any = None


class RpcEvent(Event, tag="rpc", kw_only=True):
    method: str
    sender: Sender
    request_id: str
    outcome: Outcome
    is_error: bool
    duration_ms: float | None = None
    uri_scheme: str | None = None
    error_type: str | None = None
    error_code: int | None = None
    error_message: str | None = None
    cause: Cause | None = None
    blame: Blame | None = None
    error_group: str | None = None
    user: str | None = None
    tenant: str | None = None
    client: str | None = None
    tags: dict[str, str] | None = None
    anonymous: bool = False
    """It was rejected by the server's authentication, and carried no credentials."""


class NotificationEvent(Event, tag="notification", kw_only=True):
    method: str
    sender: Sender
    level: str | None = None
    message: Any = None


class SessionEvent(Event, tag="session", kw_only=True):
    phase: Literal["start", "identity", "end"]
    transport: str
    tap: str
    agent_id: str | None = None
    client: str | None = None
    client_version: str | None = None
    server_version: str | None = None
    protocol: str | None = None
    exit_code: int | None = None
    process: str | None = None
    """The recorder's machine, as a hash, and its process id."""


class ToolEntry(msgspec.Struct):
    name: str
    hash: str
    description_hash: str
    schema_hash: str
    size: int


class ToolsEvent(Event, tag="tools", kw_only=True):
    list_hash: str
    tool_count: int
    part: int
    parts: int
    tools: list[ToolEntry] = []


class ToolChange(msgspec.Struct):
    name: str
    field: str
    old: str
    new: str


class FindingEvent(AboutCall, tag="anomaly", kw_only=True):
    anomaly: str
    severity: Severity
    summary: str
    count: int | None = None
    cycle: list[str] = []
    duration_ms: float | None = None
    outcome: Outcome | None = None
    added: list[str] = []
    removed: list[str] = []
    changed: list[str] = []
    changes: list[ToolChange] = []
    rule: str | None = None
    text: str | None = None
    exit_code: int | None = None
    calls_lost: int | None = None
    content_length: int | None = None
    cause: Cause | None = None
    error_type: str | None = None
    error_message: str | None = None
    method: str | None = None
    slow_at: str | None = None
    slow_in: str | None = None
    user: str | None = None
    tenant: str | None = None
    client: str | None = None
    tags: dict[str, str] | None = None


class DiagnosisEvent(AboutCall, tag="diagnosis", kw_only=True):
    summary: str
    model: str | None = None
    anomaly: str | None = None
    finding_timestamp: str | None = None

    def explains(self, finding: FindingEvent) -> bool:
        return (
            (self.server, self.session_id, self.span_id) == (finding.server, finding.session_id, finding.span_id)
            and self.anomaly in (None, finding.anomaly)
            and self.finding_timestamp in (None, finding.timestamp)
        )


class LogEvent(AboutCall, tag="log", kw_only=True):
    level: str
    logger: str
    message: str | None = None
    error_type: str | None = None
    error_message: str | None = None
    extra: Any = None


class GapEvent(Event, tag="gap", kw_only=True):
    dropped: int
    reason: str


class HeartbeatEvent(Event, tag="heartbeat", kw_only=True):
    """Whether a server can answer, as its recorder or a probe sees it."""

    instance: str
    phase: HeartbeatPhase
    interval_s: float
    tap: str
    reason: str | None = None
    """While `failing`, a fixed word for why, such as `blocked_loop` or `unreachable`."""
    duration_ms: float | None = None
    """While `failing`, for how long it has been so."""
    tool_name: str | None = None
    slow_at: str | None = None
    """For `blocked_loop`, the tool and the line that hold the loop."""
    host: str | None = None
    """Never written: `watch --loki` takes it from the stream's label."""


_encode = msgspec.json.Encoder().encode


def to_line(event: Event) -> bytes:
    """The event as a line within the limit. Fields are shortened, never the line, so it stays valid JSON."""
    line = _encode(event)
    if len(line) < MAX_LINE_BYTES:
        return line + b"\n"
    fields = msgspec.to_builtins(event)
    while len(line) >= MAX_LINE_BYTES:
        largest = max(fields, key=lambda name: len(_encode(fields[name])))
        fields[largest] = _halved(fields[largest])
        fields["truncated"] = True
        line = _encode(fields)
    return line + b"\n"


def _halved(value: Any) -> Any:
    if isinstance(value, str):
        return value[: len(value) // 2]
    if not isinstance(value, dict | list) or not value:
        return None
    members = dict(value if isinstance(value, dict) else enumerate(value))
    sizes = {key: len(_encode(member)) for key, member in members.items()}
    largest = max(sizes, key=sizes.__getitem__)
    # One large member is shortened in place, so that its small neighbours survive.
    if sizes[largest] > max(1024, sum(sizes.values()) // 4):
        members[largest] = _halved(members[largest])
    else:
        members = dict(list(members.items())[: len(members) // 2])
    return members if isinstance(value, dict) else list(members.values())
