"""Reads how a reply ended its request, and why a call failed."""

import re
from typing import Any, NamedTuple

from mcpsight.events import Outcome
from mcpsight.privacy import short_name
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.catalog import Catalog
from mcpsight.record.protocol.messages import Json, Message, object_at
from mcpsight.record.protocol.schema import invalid_fields
from mcpsight.record.protocol.server import RecordedServer

CONNECTION_CLOSED = -32000
INVALID_PARAMS = -32602

# The SDKs' own words, for when no tool list was seen or its schema finds no fault.
_UNKNOWN_TOOL = re.compile(
    r"(?:MCP error -?\d+: |Error: )*(?:unknown tool|no such tool|tool not found|tool \S+ not found)",
    re.IGNORECASE,
)
_INVALID_ARGUMENTS = re.compile(
    r"(?:MCP error -?\d+: |Error: |Error executing tool \S+: )*"
    r"(?:Input validation error|Invalid arguments|\d+ validation errors? for (?:\S+Arguments\b|call\[))"
)
_ABOUT_ARGUMENTS = re.compile(r"argument|param|valid|required|missing", re.IGNORECASE)
# What a server that checks nothing raises on a bad name or argument, and what an SDK wraps its own check in.
_FROM_BAD_INPUT = re.compile(r"(?:Key|Type|Value|Tool|M[Cc][Pp]|NotFound|Disabled|\w*Validation)Error")


class Ending(NamedTuple):
    outcome: Outcome
    text: str = ""
    code: int | None = None
    result: Json | None = None
    size: int | None = None
    whole: bool = True


def ending_of(message: Message, is_call: bool) -> Ending:
    reply, size, whole = message
    error = reply.get("error")
    if error is not None:
        details = error if isinstance(error, dict) else {"message": error}
        text, code = details.get("message"), details.get("code")
        code = code if type(code) is int and abs(code) < 2**53 else None
        return Ending("protocol_error", text if isinstance(text, str) else "", code, size=size)
    result = object_at(reply, "result")
    if is_call and result.get("isError") is True:
        return Ending("tool_error", _first_text(result.get("content")), result=result, size=size)
    return Ending("ok", result=result, size=size, whole=whole)


def _first_text(content: Any) -> str:
    texts = (object_at(block).get("text") for block in (content if isinstance(content, list) else []))
    return next((text for text in texts if isinstance(text, str)), "")


def classify(call: LiveCall, ending: Ending, catalog: Catalog | None, server: RecordedServer) -> dict[str, Any]:
    """`error_type` and what explains it. `catalog` is the session's own list, if that is up to date."""
    fallback = {"error_type": call.raised.name if call.raised else ending.outcome}
    if ending.outcome == "transport_error" or call.tool_name is None:
        return fallback
    if call.raised and not _FROM_BAD_INPUT.fullmatch(call.raised.name):
        return fallback
    text = ending.text[:500]
    known = catalog or server.catalog
    tools = known.tools if known else {}
    if _is_unknown(call.tool_name, text, catalog, server):
        return {"error_type": "unknown_tool", "nearest_tool": _nearest(call.tool_name, tools)}
    schema = object_at(tools, call.tool_name, "inputSchema")
    fields = invalid_fields(schema, call.arguments) if schema and call.whole else {}
    if fields or _INVALID_ARGUMENTS.match(text) or (ending.code == INVALID_PARAMS and _ABOUT_ARGUMENTS.search(text)):
        return {"error_type": "invalid_arguments", "invalid_fields": fields or None}
    return fallback


def _is_unknown(name: str, text: str, catalog: Catalog | None, server: RecordedServer) -> bool:
    if catalog and name in catalog.tools:
        return False
    # Some servers answer tools that they do not list.
    return bool(_UNKNOWN_TOOL.match(text)) or (catalog is not None and name not in server.working_tools)


def _nearest(name: str, tools: Json) -> str | None:
    import difflib

    names = {known.lower(): known for known in tools if known != name and len(known) <= 128}
    near = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    return short_name(names[near[0]]) if near else None
