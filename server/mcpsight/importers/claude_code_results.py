"""How a call ended, from the result that Claude Code showed the model. Many of its words are the client's own."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec

from mcpsight.importers.happenings import (
    CANCELLED,
    CONNECTION_LOST,
    MALFORMED_REPLY,
    NO_SUCH_TOOL,
    REFUSED,
    UNREADABLE_ARGUMENTS,
    NeverSent,
    answered,
    answered_with_text,
    raised_by_the_sdk,
    too_large,
)
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.messages import object_at

_TOO_LARGE = re.compile(
    r"Error: result \((?P<characters>[\d,. '\u2019\xa0\u202f]{1,15}) characters"
    r"|<persisted-output>\s*Output too large \((?P<size>\d{1,9}(?:\.\d+)?) ?(?P<unit>[KM]B)"
    r"|(?:Error: )?MCP tool \S+ response \((?P<tokens>\d{1,12}) tokens\) exceeds"
)
_WAS_CUT = re.compile(r"\[OUTPUT TRUNCATED - exceeded \d+ token limit\]")
_TIMED_OUT = re.compile(r'MCP server ".*?" tool ".*?" (?:timed out after|sent no response or progress for) (\d{1,9})s')
_NEVER_ALLOWED = re.compile(
    r"The user doesn't want to (?:proceed|take)|Claude requested permissions to|User rejected tool use"
    r"|Permission (?:to use (?:mcp__|ReadMcpResourceTool)|for this (?:tool use|action) (?:was|has been))"
    r"|PreToolUse:\S+ hook|Hook PreToolUse:\S+ denied|Execution stopped by PreToolUse|Blocked by hook"
    r"|.{1,200}, so auto mode cannot determine the safety of|Auto mode (?:could not|cannot|denied|blocked)"
)
_INTERRUPTED = re.compile(
    r"Sibling tool call errored|Cancelled: parallel tool|\[(?:Request interrupted|Tool call |Tool result missing)"
    r"|(?:Error: )?Streaming fallback - |Interrupted by user|MCP error -32001: (?:AbortError|user-cancel|interrupt)"
    r'|MCP (?:tool|server) ".*?" started a task, but it was not moved to the background'
)
_CLIENTS_OWN_ERRORS = [
    (_NEVER_ALLOWED, REFUSED),
    (_INTERRUPTED, CANCELLED),
    (_TIMED_OUT, CANCELLED),
    (re.compile(r"InputValidationError: \S+ was called with input that could not be parsed"), UNREADABLE_ARGUMENTS),
    (re.compile(r"(?:Error: )?No such tool available"), NO_SUCH_TOOL),
    (re.compile(r'(?:MCP s|S)erver ".*?" (?:is not connected|session expired|transport dropped)'), CONNECTION_LOST),
    (re.compile(r'MCP server ".*?" requires re-authorization'), Ending("transport_error", "Unauthorized")),
    (re.compile(r'MCP server ".*?" returned a malformed result'), MALFORMED_REPLY),
    (re.compile(r"Unknown error\Z"), answered_with_text("", is_error=True)),
    (re.compile(r"Connection closed\Z"), CONNECTION_LOST),
]
# The TypeScript SDK's server puts these in a result with `isError`, in the words of a JSON-RPC error.
_SERVER_SDKS_RESULT = re.compile(
    r"MCP error -32602: (?:(?:In|Out)put validation error|Tool \S+ (?:not found|disabled))"
)
_CLIENTS_ADVICE = re.compile(
    r"(?:<system-reminder>|This tool's (?:input )?schema was not (?:in your prompt|sent to the API)).*", re.DOTALL
)


def ending_of_result(content: Any, is_error: bool) -> Ending:
    text = first_text(content)
    if size := _TOO_LARGE.match(text):
        return too_large(_characters(size))
    if is_error:
        return _error(text)
    parts = content if isinstance(content, list) else [{"type": "text", "text": _as_the_server_wrote(text)}]
    if parts and _text_of(parts[-1]).lstrip().startswith("<system-reminder>"):
        parts = parts[:-1]
    ending = answered({"content": [_as_in_mcp(part) for part in parts]})
    was_cut = parts and _WAS_CUT.search(_text_of(parts[-1])[-1000:])
    return too_large(ending.size or 0) if was_cut else ending


def ending_of_read(content: Any, is_error: bool) -> Ending:
    """Of a resource."""
    if not is_error and str(content).startswith("Resource not found: "):
        return Ending("protocol_error", "Resource not found")
    ending = ending_of_result(content, is_error)
    return Ending("protocol_error", ending.text) if ending.outcome == "tool_error" else ending


def seconds_until_timeout(content: Any) -> float | None:
    told = _TIMED_OUT.match(content) if isinstance(content, str) else None
    return int(told[1]) if told else None


def first_text(content: Any) -> str:
    return _text_of(content[0] if content else None) if isinstance(content, list) else str(content or "")


def _text_of(part: Any) -> str:
    text = object_at(part).get("text")
    return text if isinstance(text, str) else ""


def _as_in_mcp(part: Any) -> Any:
    """The core knows a picture, which costs the model no text, only in this form."""
    source = object_at(part, "source")
    return {"type": "image", "data": source["data"], "mimeType": source.get("media_type")} if "data" in source else part


def _characters(size: re.Match[str]) -> int:
    if size["size"]:
        return round(float(size["size"]) * (2**10 if size["unit"] == "KB" else 2**20))
    # The digits are grouped as the user's locale has it.
    return int(size["tokens"]) * 4 if size["tokens"] else int(re.sub(r"\D", "", size["characters"]) or 0)


def _error(text: str) -> Ending:
    text = _CLIENTS_ADVICE.sub("", text).rstrip().removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    if ending := next((ending for words, ending in _CLIENTS_OWN_ERRORS if words.match(text)), None):
        return ending
    if not _SERVER_SDKS_RESULT.match(text) and (ending := raised_by_the_sdk(text)):
        return ending
    if text.startswith("InputValidationError:"):
        return NeverSent("tool_error", text.replace("InputValidationError:", "Input validation error:", 1))
    return answered_with_text(text, is_error=True)


def _as_the_server_wrote(text: str) -> str:
    """The client prefers `structuredContent`, in which the Python SDKs wrap a plain answer as {"result": …}."""
    if text.endswith(" completed with no output)"):
        return ""
    if text.startswith('{"result":') and len(text) < 10_000:
        with suppress(ValueError, RecursionError):
            (inner,) = msgspec.json.decode(text).values()
            return inner if isinstance(inner, str) else json.dumps(inner, ensure_ascii=False)
    return text
