"""Codex's rollouts. A call leaves the model's request, an event with the MCP result, and a copy for the model."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from mcpsight.importers.happenings import (
    CANCELLED,
    CONNECTION_LOST,
    MALFORMED_REPLY,
    NO_SUCH_TOOL,
    REFUSED,
    UNREADABLE_ARGUMENTS,
    LoggedCall,
    answered,
    server_version_in,
    too_large,
)
from mcpsight.importers.log_file import LogFile
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.messages import object_at, parse_leniently

SIGNATURE = re.compile(rb'"type": ?"(?:session_meta|response_item|event_msg)"')

_NEWEST_MAJOR = 0
_WITHOUT_CALLS = frozenset(
    {"compacted", "token_usage_record", "turn_context", "world_state", "inter_agent_communication"}
)
# The client's own tools, which it logs as if they were a server's.
_LISTS_RESOURCES = frozenset({"list_mcp_resources", "list_mcp_resource_templates"})
_READS_A_RESOURCE = "read_mcp_resource"
_UUID_7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_LONGEST_PAUSE_IN_A_COPY = 2
_TOOL_NAME = re.compile(r"mcp__(.+?)__(.+)", re.DOTALL)
_CUT = re.compile(r"…(\d{1,12}) chars truncated…")
_REFUSAL = re.compile(
    r"user (?:rejected|cancelled) MCP tool call|MCP tool call (?:cancelled|blocked|requires approval)"
    r"|This action was rejected|Tool call (?:was cancelled because|blocked by)"
    r"|(?:The )?[Aa]utomatic (?:permission )?approval review"
)
# The JSON parser's complaint, which the client passes on bare.
_NOT_JSON = re.compile(r"failed to parse|[^\n:]{1,100} at line \d+ column \d+\Z")
_RPC_ERROR = re.compile(r"Mcp error: (-?\d{1,9}): (.*)", re.DOTALL)
_CLIENTS_PREFACE = re.compile(r"\Atool call error: (?:tool call failed for `.*?`(?:\s+Caused by)?:\s+(?:0: )?)?")


class _Duration(msgspec.Struct):
    secs: float = 0
    nanos: float = 0


class _Payload(msgspec.Struct):
    type: str = ""
    id: Any = None
    call_id: str | None = None
    turn_id: str | None = None
    forked_from_id: Any = None
    cli_version: str | None = None
    name: str | None = None
    namespace: str | None = None


class _RolloutRecord(msgspec.Struct):
    type: str = ""
    timestamp: str | None = None
    payload: _Payload = msgspec.field(default_factory=_Payload)


class _CallDetails(msgspec.Struct):
    """The fields of a request, of an `mcp_tool_call_end` and of a `McpToolCall` item, which share one reader."""

    type: str = ""
    id: Any = None
    call_id: str | None = None
    server: str | None = None
    tool: str | None = None
    arguments: Any = None
    output: Any = None
    result: Any = None
    error: Any = None
    duration: _Duration | None = None
    invocation: "_CallDetails | None" = None
    item: "_CallDetails | None" = None


class _DetailedRecord(msgspec.Struct):
    payload: _CallDetails


_RECORD, _DETAILED = msgspec.json.Decoder(_RolloutRecord), msgspec.json.Decoder(_DetailedRecord, strict=False)


def read(file: LogFile) -> Iterator[LoggedCall]:
    return _Rollout(file).calls()


class _Rollout:
    def __init__(self, file: LogFile) -> None:
        self._file = file
        self._open: dict[str, LoggedCall] = {}
        self._session = _Payload(id=file.path.stem)
        self._has_head = False
        self._copied_at: float | None = None
        """While the records are those that a fork copied from its parent: the time on the last one."""
        self._task: str | None = None
        self._turn = 0
        self._last_end = "", False

    def calls(self) -> Iterator[LoggedCall]:
        for line in self._file.lines():
            record = self._file.decoded(line, _RECORD)
            if record is None:
                continue
            if self._copied_at and self._is_copied(record, self._copied_at):
                continue
            if record.type == "session_meta":
                self._take_head(record)
            elif record.type in ("event_msg", "response_item"):
                if call := self._take(record, line):
                    yield call
            elif record.type not in _WITHOUT_CALLS:
                self._file.skip("record of unknown type", record.type)
        yield from map(self._with_real_server_name, self._open.values())

    def _take_head(self, record: _RolloutRecord) -> None:
        if self._has_head and self._session.forked_from_id and record.payload.id == self._session.forked_from_id:
            self._copied_at = self._file.time_of(record.timestamp)
        elif not (self._has_head and record.payload.id == self._session.id):
            self._session, self._has_head = record.payload, True
            self._file.check_version(record.payload.cli_version, _NEWEST_MAJOR)

    def _is_copied(self, record: _RolloutRecord, last_copied_at: float) -> bool:
        """A fork, or a subagent, begins with its parent's records, all stamped anew. Their calls are the parent's."""
        time, turn_id = self._file.time_of(record.timestamp) or last_copied_at, record.payload.turn_id or ""
        # These ids sort by the time at which they were made.
        is_own_turn = _UUID_7.match(turn_id) and turn_id[:13] >= str(self._session.id)[:13]
        self._copied_at = None if is_own_turn or time - last_copied_at > _LONGEST_PAUSE_IN_A_COPY else time
        return self._copied_at is not None

    def _take(self, record: _RolloutRecord, line: bytes) -> LoggedCall | None:
        payload = record.payload
        if payload.type == "task_started" or (payload.type == "user_message" and self._is_without_turn_ids):
            self._task = payload.turn_id or record.timestamp
        elif payload.type == "function_call":
            self._take_request(record, line)
        elif payload.type == "function_call_output":
            self._turn += 1  # The model's next request is in a later turn.
            if payload.call_id in self._open:
                return self._take_output(record, line)
        elif payload.type == "mcp_tool_call_end" or (payload.type == "item_completed" and b'"McpToolCall"' in line):
            return self._take_end(record, line)
        return None

    @property
    def _is_without_turn_ids(self) -> bool:
        return self._task is None or self._task.endswith("Z")

    def _details(self, record: _RolloutRecord, line: bytes) -> tuple[_CallDetails, float] | tuple[None, None]:
        detailed, time = self._file.decoded(line, _DETAILED), self._file.time_of(record.timestamp)
        return (detailed.payload.item or detailed.payload, time) if detailed and time else (None, None)

    def _new_call(self, call_id: str, server: str, tool: str, arguments: Any, asked: float) -> LoggedCall:
        return LoggedCall(
            conversation=str(self._session.id),
            call_id=call_id,
            server=server,
            tool=tool,
            arguments=arguments,
            asked=asked,
            ended=asked,
            turn=str(self._turn),
            task=self._task,
            client_version=self._session.cli_version,
        )

    def _take_request(self, record: _RolloutRecord, line: bytes) -> None:
        payload = record.payload
        prefix = payload.namespace.removesuffix("__") + "__" if payload.namespace else ""
        name = _TOOL_NAME.fullmatch(f"{prefix}{payload.name}")
        details, time = self._details(record, line) if name else (None, None)
        if name and details and time and payload.call_id:
            arguments = _parsed(details.arguments)
            self._open[payload.call_id] = self._new_call(payload.call_id, name[1], name[2], arguments, time)

    def _take_end(self, record: _RolloutRecord, line: bytes) -> LoggedCall | None:
        details, time = self._details(record, line)
        if details is None or time is None:
            return None
        sent, call_id = details.invocation or details, str(details.call_id or details.id)
        if not (sent.server and sent.tool):
            self._file.skip("call that names no tool")
            return None
        if self._last_end == (call_id, not details.invocation):  # The same end, in its other form.
            return None
        self._last_end = call_id, bool(details.invocation)
        if sent.tool in _LISTS_RESOURCES and call_id not in self._open:
            return None
        call = self._new_call(call_id, sent.server, sent.tool, sent.arguments, time)
        if sent.tool == _READS_A_RESOURCE and call_id not in self._open:
            call.reads_resource, call.arguments = True, {"uri": object_at(sent.arguments).get("uri")}
        took = details.duration
        call.duration = took.secs + took.nanos / 1e9 if took and 0 <= took.secs < 1e8 and took.nanos >= 0 else None
        call.asked -= call.duration or 0
        if request := self._open.pop(call_id, None):
            call.asked, call.turn = min(call.asked, request.asked), request.turn
        result = object_at(details.result)
        error = result.get("Err") or object_at(details.error).get("message")
        result = object_at(result, "Ok") or result
        call.ending = _error(error) if isinstance(error, str) else _result(result)
        call.logged_result = error if isinstance(error, str) else result
        call.server_version = server_version_in(result.get("_meta"))
        return call

    def _take_output(self, record: _RolloutRecord, line: bytes) -> LoggedCall | None:
        """The end of a call that left no event: it never reached a server, or the version is an old one."""
        details, time = self._details(record, line)
        if details is None or time is None:
            return None
        call, output = self._open.pop(str(details.call_id)), details.output
        parts = output if isinstance(output, list) else [{"text": output}]
        text = "\n".join(str(object_at(part).get("text") or "") for part in parts)
        text = re.sub(r"\AWall time: [\d.]+ seconds\nOutput:\n?", "", text)
        if text.startswith("unsupported call"):
            call.ending = NO_SUCH_TOOL
        elif text.startswith(("err: ", "aborted", "failed to parse")) or _REFUSAL.match(text):
            call.ending = _error(text.removeprefix("err: "))
        else:
            self._file.skip("call whose outcome is not told")
            return None
        call.ended, call.logged_result = max(time, call.asked), text
        return self._with_real_server_name(call)

    def _with_real_server_name(self, call: LoggedCall) -> LoggedCall:
        """Only an end event has that name. The model's request has the one that the model saw."""
        call.server = self._file.server_name(call.server)
        return call


def _parsed(arguments: Any) -> Any:
    try:
        return parse_leniently(arguments.encode()) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return None


def _result(result: dict[str, Any]) -> Ending:
    ending = answered(result)
    content = result.get("content")
    text = object_at(content[0] if isinstance(content, list) and content else None).get("text")
    cut = _CUT.search(text) if ending.outcome == "ok" and isinstance(text, str) else None
    return too_large((ending.size or 0) + int(cut[1])) if cut else ending


def _error(text: str) -> Ending:
    if _REFUSAL.match(text):
        return REFUSED
    if text.startswith("aborted") or "timed out awaiting" in text:  # Either way, the client stopped waiting.
        return CANCELLED
    if _NOT_JSON.match(text):
        return UNREADABLE_ARGUMENTS
    if error := _RPC_ERROR.search(text):
        return Ending("protocol_error", error[2], int(error[1]))
    reason = _CLIENTS_PREFACE.sub("", text)
    if reason == "Unexpected response type":
        return MALFORMED_REPLY
    return CONNECTION_LOST if reason == "Transport closed" else Ending("transport_error", reason)
