"""Claude Code's transcripts. A call is a `tool_use` block, and its result a `tool_result` block of a later record."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from mcpsight.importers.claude_code_times import CallTimes
from mcpsight.importers.happenings import (
    CANCELLED,
    NO_SUCH_TOOL,
    REFUSED,
    LoggedCall,
    answered,
    answered_with_text,
    server_version_in,
    too_large,
)
from mcpsight.importers.log_file import LogFile
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.messages import object_at

SIGNATURE = re.compile(
    rb'"(?:parentUuid|leafUuid)": ?["n]|"type": ?"(?:user|assistant)".*"sessionId"|"sessionId".*"uuid"'
)

_NEWEST_MAJOR = 2
_WITHOUT_CALLS = re.compile(
    r"agent-\w+|ai-title|api-request[\w-]*|atis-latch|attachment|\w[\w-]*-snapshot|call-started|content-replacement"
    r"|cost-state|custom-title|last-prompt|(?:permission-)?mode|pr-link|queue-operation|summary|system|tag|tools-used"
    r"|worktree-state"
)
_TOOL_NAME = re.compile(r"mcp__(.+?)__(.+)", re.DOTALL)
_TOO_LARGE = re.compile(
    r"Error: result \((?P<characters>[\d,]{1,15}) characters"
    r"|<persisted-output>\s*Output too large \((?P<size>\d{1,9}(?:\.\d+)?) ?(?P<unit>[KM]B)"
    r"|(?:Error: )?MCP tool \S+ response \((?P<tokens>\d{1,12}) tokens\) exceeds"
)
_CLIENTS_OWN_ERRORS = [
    (re.compile(r"The user doesn't want to|Claude requested permissions to|Permission (?:to use|for this)"), REFUSED),
    (re.compile(r"(?:PreToolUse:\S+ hook|Hook PreToolUse:\S+ denied)"), REFUSED),
    (re.compile(r"Sibling tool call errored|Cancelled: parallel tool|\[(?:Request interrupted|Tool call )"), CANCELLED),
    (re.compile(r"(?:Error: )?No such tool available"), NO_SUCH_TOOL),
]
_CLIENTS_ADVICE = re.compile(r"\s*(?:<system-reminder>|This tool's input schema was not in your prompt).*", re.DOTALL)


class _Record(msgspec.Struct):
    """The large fields stay undecoded, since most records are not about MCP."""

    type: str = ""
    timestamp: str | None = None
    uuid: str | None = None
    sessionId: str | None = None  # noqa: N815
    agentId: str | None = None  # noqa: N815
    promptId: str | None = None  # noqa: N815
    version: Any = None
    isMeta: bool | None = None  # noqa: N815
    isSidechain: bool | None = None  # noqa: N815
    message: msgspec.Raw = msgspec.Raw(b"{}")


class _Block(msgspec.Struct):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None


class _Message(msgspec.Struct):
    id: str | None = None
    content: list[_Block] | str | None = None


class _Extras(msgspec.Struct, rename="camel"):
    mcp_meta: Any = None
    permission_decision: Any = None
    data: Any = None
    tool_use_id: str = msgspec.field(default="", name="toolUseID")


_RECORD, _MESSAGE, _EXTRAS = map(msgspec.json.Decoder, (_Record, _Message, _Extras))


def read(file: LogFile) -> Iterator[LoggedCall]:
    return _Transcript(file).calls()


class _Transcript:
    def __init__(self, file: LogFile) -> None:
        self._file = file
        self._open: dict[str, LoggedCall] = {}
        self._seen: set[tuple[str, str]] = set()
        self._times = CallTimes(file.path)
        self._task: str | None = None
        self._version: str | None = None

    def calls(self) -> Iterator[LoggedCall]:
        for line in self._file.lines():
            record = self._file.decoded(line, _RECORD)
            if record is None:
                continue
            if record.type == "assistant":
                if b"mcp__" in line:
                    self._take_requests(record)
            elif record.type == "user":
                self._note_task(record, line)
                if self._open:
                    yield from self._take_results(record, line)
            elif record.type == "progress":
                if b"elapsedTimeMs" in line:
                    self._take_duration(line)
            elif not _WITHOUT_CALLS.fullmatch(record.type):
                self._file.skip("record of unknown type", record.type)
        yield from self._open.values()

    def _blocks(self, record: _Record) -> tuple[str | None, list[_Block]]:
        message = self._file.decoded(record.message, _MESSAGE)
        return (message.id, message.content) if message and isinstance(message.content, list) else (None, [])

    def _note_task(self, record: _Record, line: bytes) -> None:
        if record.promptId:
            self._task = record.promptId
        elif not (record.isMeta or record.isSidechain or b'"tool_result"' in line):
            self._task = record.uuid

    def _take_requests(self, record: _Record) -> None:
        if record.version != self._version and isinstance(record.version, str):
            self._version = record.version
            self._file.check_version(record.version, _NEWEST_MAJOR)
        turn, blocks = self._blocks(record)
        for block in blocks:
            name = _TOOL_NAME.fullmatch(block.name) if block.type == "tool_use" else None
            if name and (block.id, block.name) not in self._seen and (asked := self._file.time_of(record.timestamp)):
                self._seen.add((block.id, block.name))
                self._open[block.id] = LoggedCall(
                    conversation=record.sessionId or self._file.path.stem,
                    call_id=block.id,
                    server=name[1],
                    tool=name[2],
                    arguments=block.input,
                    asked=asked,
                    ended=asked,
                    turn=turn,
                    task=self._task,
                    subagent=record.agentId,
                    client_version=self._version,
                )

    def _take_duration(self, line: bytes) -> None:
        extras = self._file.decoded(line, _EXTRAS) or _Extras()
        data, call = object_at(extras.data), self._open.get(extras.tool_use_id)
        elapsed = data.get("elapsedTimeMs")
        if call and data.get("status") in ("completed", "failed") and isinstance(elapsed, int | float) and elapsed >= 0:
            call.duration = elapsed / 1000

    def _take_results(self, record: _Record, line: bytes) -> Iterator[LoggedCall]:
        for block in self._blocks(record)[1]:
            if block.tool_use_id in self._open and (ended := self._file.time_of(record.timestamp)):
                call, extras = self._open.pop(block.tool_use_id), self._file.decoded(line, _EXTRAS) or _Extras()
                refused = object_at(extras.permission_decision).get("decision") == "reject"
                call.ended, call.ending = max(ended, call.asked), REFUSED if refused else _ending(block)
                call.server_version = server_version_in(object_at(extras.mcp_meta).get("_meta"))
                self._times.add_to(call)
                yield call


def _ending(block: _Block) -> Ending:
    content = block.content if isinstance(block.content, list) else [{"type": "text", "text": block.content or ""}]
    text = object_at(content[0] if content else None).get("text")
    text = text if isinstance(text, str) else ""
    if size := _TOO_LARGE.match(text):
        return too_large(_characters(size))
    if block.is_error:
        return _error(text)
    if isinstance(block.content, str):
        return answered_with_text(_as_the_server_wrote(text))
    return answered({"content": [part for part in content if not _is_reminder(part)]})


def _characters(size: re.Match[str]) -> int:
    if size["size"]:
        return round(float(size["size"]) * (2**10 if size["unit"] == "KB" else 2**20))
    return int(size["tokens"]) * 4 if size["tokens"] else int(size["characters"].replace(",", "") or 0)


def _error(text: str) -> Ending:
    text = _CLIENTS_ADVICE.sub("", text).removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    if ending := next((ending for words, ending in _CLIENTS_OWN_ERRORS if words.match(text)), None):
        return ending
    return answered_with_text(text.replace("InputValidationError:", "Input validation error:", 1), is_error=True)


def _is_reminder(part: Any) -> bool:
    return str(object_at(part).get("text")).startswith("<system-reminder>")


def _as_the_server_wrote(text: str) -> str:
    """The client prefers `structuredContent`, in which the Python SDKs wrap a plain answer as {"result": …}."""
    if text.endswith(" completed with no output)"):
        return ""
    if text.startswith('{"result":') and len(text) < 10_000:
        with suppress(ValueError, RecursionError):
            (inner,) = msgspec.json.decode(text).values()
            return inner if isinstance(inner, str) else json.dumps(inner, ensure_ascii=False)
    return text
