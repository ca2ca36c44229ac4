"""Recognises the two failures that the tool list explains: an unknown tool, and arguments that break the schema."""

import re
from collections.abc import Iterable

from mcpsight.privacy import short_name
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.catalog import Catalog
from mcpsight.record.protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, Ending
from mcpsight.record.protocol.failures.causes import Reason
from mcpsight.record.protocol.failures.dispatch import is_dispatcher
from mcpsight.record.protocol.failures.verdict import Verdict
from mcpsight.record.protocol.messages import object_at
from mcpsight.record.protocol.schema import invalid_fields
from mcpsight.record.protocol.server import RecordedServer

# The SDKs' own words, for when no tool list was seen or its schema finds no fault.
_UNKNOWN_TOOL = re.compile(
    r"(?:MCP error -?\d+: |Error: |Error (?:calling|executing) tool \S+ )*"
    r"(?:unknown tool|no such tool|tool not found|tool \S+ (?:not found|does not exist|disabled))",
    re.IGNORECASE,
)
_INVALID_ARGUMENTS = re.compile(
    r"(?:MCP error -?\d+: |Error: |Error executing tool \S+: )*"
    r"(?:Input validation error|Invalid arguments|\d+ validation errors? for (?:\S+Arguments\b|call\[))"
)
_ABOUT_ARGUMENTS = re.compile(r"argument|param|valid|required|missing", re.IGNORECASE)
# What a server that checks nothing raises on a bad name or argument, and what an SDK wraps its own check in.
_FROM_BAD_INPUT = re.compile(r"(?:Key|Type|Value|Tool|M[Cc][Pp]|NotFound|Disabled|\w*Validation)Error")


def explained_by_list(
    call: LiveCall, ending: Ending, reason: Reason, catalog: Catalog | None, server: RecordedServer
) -> Verdict | None:
    """`catalog` is the session's own list, if that is up to date. `reason` is what the failure itself says."""
    name = call.tool_name
    if name is None or (call.raised and not _FROM_BAD_INPUT.fullmatch(call.raised.name)):
        return None
    text = ending.text[:500]
    known = catalog or server.catalog
    tools = known.tools if known else {}
    is_listed = catalog is not None and name in catalog.tools
    if not is_listed and (
        _UNKNOWN_TOOL.match(text) or (catalog and not _may_be_hidden(name, ending, reason, catalog, server))
    ):
        nearest = _nearest(name, tools or server.labels.working)
        return Verdict(ending.outcome, "unknown_tool", cause="not_found", blame="caller", nearest_tool=nearest)
    schema = object_at(tools, name, "inputSchema")
    is_checked = schema and call.whole and not _got_past_its_arguments(reason, text)
    fields = invalid_fields(schema, call.arguments, server.privacy.argument_name) if is_checked else {}
    if fields or _INVALID_ARGUMENTS.match(text) or (ending.code == INVALID_PARAMS and _ABOUT_ARGUMENTS.search(text)):
        return Verdict(
            ending.outcome, "invalid_arguments", cause="bad_request", blame="caller", invalid_fields=fields or None
        )
    return None


def _got_past_its_arguments(reason: Reason, text: str) -> bool:
    """Many servers accept "5" for 5. If the service behind one is then down, that is not the caller's mistake."""
    if reason.cause in ("bad_request", "bug", "unknown") or reason.status == 500 or _ABOUT_ARGUMENTS.search(text):
        return False
    return reason.blame == "server" or reason.status is not None


def _may_be_hidden(name: str, ending: Ending, reason: Reason, catalog: Catalog, server: RecordedServer) -> bool:
    """Whether a tool that is not in the list seems to have run all the same."""
    text = ending.text[:500]
    if name in server.labels.working or _INVALID_ARGUMENTS.match(text):
        return True
    if re.match(r"Error (?:calling|executing) tool", text) or any(map(is_dispatcher, catalog.tools)):
        return True
    if ending.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
        return False
    # A server that refuses a name speaks of it or of tools, or trips over it. Other causes come from running something.
    return reason.cause not in ("unknown", "bug") and name not in text and not re.search(r"(?i)tool|method|工具", text)


def _nearest(name: str, tools: Iterable[str]) -> str | None:
    import difflib

    names = {known.lower(): known for known in tools if known != name and len(known) <= 128}
    near = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    return short_name(names[near[0]]) if near else None
