"""Events as spans and log records, by OpenTelemetry's conventions for MCP.

None holds a value, an error's message, a user, a tenant or a tag.
"""

import re
from collections.abc import Mapping

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from mcpsight.events import AboutCall, DiagnosisEvent, FindingEvent
from mcpsight.hashing import digest
from mcpsight.model.calls import Call
from mcpsight.model.documents import timestamp
from mcpsight.model.open_chains import OpenChain

_SEVERITIES = {
    "info": logs_pb2.SEVERITY_NUMBER_INFO,
    "warning": logs_pb2.SEVERITY_NUMBER_WARN,
    "critical": logs_pb2.SEVERITY_NUMBER_FATAL,
}
# By the conventions, these JSON-RPC codes do not make a server's span an error.
_CLIENTS_FAULTS = {-32700, -32600, -32601, -32602, -32002}
_TRACE_BYTES, _SPAN_BYTES = 16, 8
_HEX = re.compile("[0-9a-f]+")
_LARGEST = 2**63 - 1


def attributes(values: Mapping[str, object]) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(value)) for key, value in values.items() if value is not None]


def _value(value: object) -> AnyValue:
    if isinstance(value, int) and abs(value) <= _LARGEST:
        return AnyValue(int_value=value)
    if isinstance(value, float):
        return AnyValue(double_value=value)
    return AnyValue(string_value=str(value)[:1000])


def _id(text: str, length: int) -> bytes:
    """A hand-written log has ids of any form."""
    if len(text) == 2 * length and _HEX.fullmatch(text):
        return bytes.fromhex(text)
    return bytes.fromhex(digest(text, length))


def _nanoseconds(seconds: float) -> int:
    return min(max(0, round(seconds * 1e6) * 1000), _LARGEST)


def _about(event: AboutCall | Call) -> dict[str, object]:
    return {
        "mcp.session.id": event.session_id,
        "gen_ai.tool.name": event.tool_label or event.tool_name,
        "mcpsight.chain.id": event.chain_id,
        "mcpsight.chain.step": event.step,
        "mcpsight.agent.id": event.agent_id,
    }


def _where_slow(event: Call | FindingEvent) -> dict[str, object]:
    return {"mcpsight.slow.at": event.slow_at, "mcpsight.slow.in": event.slow_in}


def call_span(call: Call, start: float, session: Mapping[str, str]) -> Span:
    """`session` holds the attributes that only a session's events give."""
    span_id = call.span_id or f"{timestamp(call.time)} {call.request_id}"
    parent = call.parent_span_id or (call.trace_id and call.chain_id)
    code = None if call.error_code is None else str(call.error_code)
    tool = None if call.tool_label else call.tool_name  # A span's name must not be one that strangers invent.
    is_error = call.is_error and call.error_code not in _CLIENTS_FAULTS
    return Span(
        trace_id=_id(call.trace_id or span_id, _TRACE_BYTES),
        span_id=_id(span_id, _SPAN_BYTES),
        parent_span_id=_id(parent, _SPAN_BYTES) if parent else b"",
        name=f"tools/call {tool[:128]}" if tool else "tools/call",
        kind=Span.SPAN_KIND_SERVER,
        start_time_unix_nano=_nanoseconds(start),
        end_time_unix_nano=_nanoseconds(call.time if call.duration_ms is None else start + call.duration_ms / 1000),
        status=Status(code=Status.STATUS_CODE_ERROR if is_error else Status.STATUS_CODE_UNSET),
        attributes=attributes(
            {
                "mcp.method.name": "tools/call",
                "gen_ai.operation.name": "execute_tool",
                "jsonrpc.request.id": call.request_id,
                "rpc.status_code": code,
                "error.type": (code or call.outcome) if is_error else None,
                "mcpsight.outcome": call.outcome,
                "mcpsight.error.type": call.error_type,
                "mcpsight.error.cause": call.cause,
                "mcpsight.error.blame": call.blame,
                "mcpsight.error.group": call.error_group,
                "mcpsight.reply.bytes": call.content_length,
                "mcpsight.blocked_ms": call.blocked_ms,
                **_where_slow(call),
                **session,
                **_about(call),
            }
        ),
    )


def chain_span(chain: OpenChain, trace_id: str) -> Span:
    figures = {"mcpsight.chain.steps": chain.steps, "mcpsight.chain.failures": chain.failures}
    return Span(
        trace_id=_id(trace_id, _TRACE_BYTES),
        span_id=_id(chain.id, _SPAN_BYTES),
        name="mcp chain",
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=_nanoseconds(chain.start),
        end_time_unix_nano=_nanoseconds(chain.end),
        attributes=attributes({"mcp.session.id": chain.session_id, "mcpsight.chain.id": chain.id, **figures}),
    )


def log_record(event: FindingEvent | DiagnosisEvent, time: float) -> logs_pb2.LogRecord:
    if isinstance(event, FindingEvent):
        name, severity, body = "finding", event.severity, event.summary
        own = _where_slow(event) | {"mcp.method.name": event.method, "mcpsight.duration_ms": event.duration_ms}
    else:
        name, severity, body = "diagnosis", "info", f"A model's guess: {event.summary}"
        own = {"gen_ai.request.model": event.model}
    number = _SEVERITIES.get(severity, logs_pb2.SEVERITY_NUMBER_WARN)
    return logs_pb2.LogRecord(
        time_unix_nano=_nanoseconds(time),
        observed_time_unix_nano=_nanoseconds(time),
        event_name=f"mcpsight.{name}",
        severity_number=number,
        severity_text=logs_pb2.SeverityNumber.Name(number).removeprefix("SEVERITY_NUMBER_"),
        body=_value(body),
        trace_id=_id(event.trace_id, _TRACE_BYTES) if event.trace_id else b"",
        span_id=_id(event.span_id, _SPAN_BYTES) if event.trace_id and event.span_id else b"",
        attributes=attributes({"mcpsight.anomaly": event.anomaly, **own, **_about(event)}),
    )
