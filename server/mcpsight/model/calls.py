"""A call, as every view and every alert sees it."""

from operator import itemgetter
from typing import Any

import msgspec
from msgspec.structs import astuple

from mcpsight.events import AUTH_REJECTED, OTHER_TOOL, CallEvent, RpcEvent

UNENDED = "unended"
"""The outcome of a call with no end event: it is still running, or its recorder was killed."""
READS = ("resources/read", "prompts/get")
_METHOD_NOT_FOUND = -32601


class Call(msgspec.Struct, omit_defaults=True, gc=False):
    """A tool call. With `method`, another request whose failure matters as much, such as a read of a resource.

    Times are seconds since 1970. From `server` on, the fields are those of `CallEvent`, in docs/events.md.
    """

    started: float
    time: float
    """Of its last event. This is the time by which it is selected and counted."""
    start_is_inferred: bool
    """Its request was not seen with it, so `started` is its time less its duration."""
    method: str | None
    server: str
    outcome: str
    is_error: bool
    session_id: str | None = None
    tool_name: str | None = None
    request_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    chain_id: str | None = None
    step: int | None = None
    agent_id: str | None = None
    args_hash: str | None = None
    args_shape: dict[str, str] | None = None
    duration_ms: float | None = None
    content_length: int | None = None
    tool_label: str | None = None
    parent_span_id: str | None = None
    waited: bool = False
    progress: int = 0
    error_type: str | None = None
    error_code: int | None = None
    error_message: str | None = None
    invalid_fields: dict[str, str] | None = None
    nearest_tool: str | None = None
    cause: str | None = None
    blame: str | None = None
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
    stack: list[str] = []
    slow_at: str | None = None
    slow_in: str | None = None
    blocked_ms: float | None = None
    traced: bool = False
    tokens: int | None = None
    source: str | None = None
    history: bool = False
    truncated: bool = False
    arguments: Any = None
    result: Any = None

    @property
    def ended(self) -> float:
        """When its work was over. An abandoned call's end event may come long after that."""
        return self.time if self.duration_ms is None else self.started + self.duration_ms / 1000

    @property
    def label(self) -> str:
        """The name under which alerts count the call. It is safe to send anywhere."""
        return self.method or self.tool_label or self.tool_name or OTHER_TOOL

    @property
    def ending(self) -> str:
        """The error type if there is one, else `empty` or the outcome."""
        return self.error_type or ("empty" if self.empty else self.outcome)

    @property
    def name(self) -> str:
        return self.method or self.tool_name or "(none)"

    @property
    def reason(self) -> str:
        return reason_of(self.error_message, self.invalid_fields, self.nearest_tool)


def reason_of(message: str | None, invalid_fields: dict[str, str] | None, nearest_tool: str | None) -> str:
    """Why a call failed, in one line."""
    nearest = nearest_tool and f"(the nearest real name is {nearest_tool})"
    return " ".join(filter(None, [broken_rules(invalid_fields) or " ".join((message or "").split()), nearest]))


def broken_rules(invalid_fields: dict[str, str] | None) -> str:
    return "; ".join(f"{name}: {rule}" for name, rule in (invalid_fields or {}).items())


_SHARED = Call.__struct_fields__[Call.__struct_fields__.index("server") :]
# Picking fields by position is twice as fast as by name.
_pick_shared = itemgetter(*map(CallEvent.__struct_fields__.index, _SHARED))


def call_of(time: float, event: CallEvent, started: float | None = None) -> Call:
    """`started` is the time of its request, if that was seen."""
    start = _start(time, event.duration_ms) if started is None else started
    call = Call(start, time, started is None, None, *_pick_shared(astuple(event)))
    if event.direction == "request":
        call.outcome, call.is_error, call.duration_ms, call.content_length = UNENDED, False, None, None
    return call


def request_of(time: float, event: RpcEvent) -> Call | None:
    """None unless it is a read, or a client's request that failed. A replay or a probe for a feature is neither."""
    is_probe = event.error_code == _METHOD_NOT_FOUND or event.method == "server/discover"
    failed = event.is_error and event.sender == "client" and (event.error_type == AUTH_REJECTED or not is_probe)
    if event.source == "replay" or not (failed or event.method in READS):
        return None
    shared = {name: getattr(event, name) for name in event.__struct_fields__ if name in Call.__struct_fields__}
    return Call(_start(time, event.duration_ms), time, True, **shared)


def _start(end: float, duration_ms: float | None) -> float:
    return end - (duration_ms or 0) / 1000
