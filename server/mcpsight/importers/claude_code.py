"""Claude Code's transcripts and `stream-json` output. A call is a `tool_use` block, its end a `tool_result` block."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec

from mcpsight.importers.claude_code_background import notice_in, notifications_in
from mcpsight.importers.claude_code_results import ending_of_read, ending_of_result, seconds_until_timeout
from mcpsight.importers.claude_code_times import CallTimes
from mcpsight.importers.happenings import CANCELLED, LONGEST_CALL, REFUSED, LoggedCall, server_version_in
from mcpsight.importers.log_file import LogFile
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.messages import object_at

SIGNATURE = re.compile(
    rb'"(?:parentUuid|leafUuid)": ?["n]|"type": ?"(?:user|assistant)".*"sessionId"|"sessionId".*"uuid"'
    rb'|"parent_tool_use_id": ?["n]|^\{"type": ?"system", ?"subtype"'
)

_NEWEST_MAJOR = 2
_WITHOUT_CALLS = re.compile(
    r"agent-\w+|ai-title|api-request[\w-]*|atis-latch|attachment|\w[\w-]*-snapshot|call-started|content-replacement"
    r"|cost-state|custom-title|last-prompt|(?:permission-)?mode|pr-link|queue-operation|summary|system|tag|tools-used"
    r"|worktree-state|saved_hook_context|speculation-accept|task-summary|bridge-session|marble-origami-\w+"
    r"|result|stream_event|rate_limit_event|tool_progress|tool_use_summary|auth_status|control_\w+|keep_alive"
)
_TOOL_NAME = re.compile(r"mcp__(.+?)__(.+)", re.DOTALL)
_READS_A_RESOURCE = "ReadMcpResourceTool"
_RECORDS_HELD = 32
_LARGEST_HELD = 4 * 2**20


class _ContentBlock(msgspec.Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    is_error: bool | None = None
    input: msgspec.Raw = msgspec.Raw(b"null")
    content: msgspec.Raw = msgspec.Raw(b"null")


class _ChatMessage(msgspec.Struct, gc=False):
    id: str | None = None
    content: list[_ContentBlock] | str | None = None


class _ToolProgress(msgspec.Struct, rename="camel", gc=False):
    type: Any = None
    status: Any = None
    elapsed_time_ms: Any = None
    agent_id: str | None = None
    message: msgspec.Raw = msgspec.Raw(b"null")
    """Of an `agent_progress`: one of the subagent's own records."""


class _TranscriptRecord(msgspec.Struct, rename="camel", gc=False):
    """The large fields stay undecoded, since most records are not about MCP."""

    type: str = ""
    timestamp: str | None = None
    uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    prompt_id: str | None = None
    version: Any = None
    is_meta: bool | None = None
    is_sidechain: bool | None = None
    is_compact_summary: bool | None = None
    message: _ChatMessage | str | None = None
    data: msgspec.Raw = msgspec.Raw(b"{}")
    mcp_meta: msgspec.Raw = msgspec.Raw(b"")
    permission_decision: Any = None
    tool_denial_kind: Any = None
    tool_use_id: str | None = msgspec.field(default=None, name="toolUseID")
    stream_id: str | None = msgspec.field(default=None, name="session_id")
    """Only in `stream-json`, where the model's records may have no time."""
    stream_subagent: str | None = msgspec.field(default=None, name="parent_tool_use_id")

    @property
    def blocks(self) -> list[_ContentBlock]:
        message = self.message
        return message.content if isinstance(message, _ChatMessage) and isinstance(message.content, list) else []


class _McpMeta(msgspec.Struct):
    meta: Any = msgspec.field(default=None, name="_meta")


_RECORD, _PROGRESS = msgspec.json.Decoder(_TranscriptRecord), msgspec.json.Decoder(_ToolProgress)
_MCP_META, _ANY = msgspec.json.Decoder(_McpMeta | None), msgspec.json.Decoder()


def read(file: LogFile) -> Iterator[LoggedCall]:
    return _Transcript(file).calls()


class _Transcript:
    def __init__(self, file: LogFile) -> None:
        self._file = file
        self._open: dict[str, LoggedCall] = {}
        self._background: dict[str, tuple[LoggedCall, float | None]] = {}
        """By task id: an open call, and when it was sent, where the client tells."""
        self._ended: list[LoggedCall] = []
        self._seen: set[int] = set()
        self._latest: deque[_TranscriptRecord] = deque(maxlen=_RECORDS_HELD)
        """Results and progress. The client sometimes writes them before the request that they belong to."""
        self._times = CallTimes(file.path)
        self._task: str | None = None
        self._version: str | None = None

    def calls(self) -> Iterator[LoggedCall]:
        for line in self._file.lines():
            if record := self._file.decoded(line, _RECORD):
                self._take(record, len(line))
                if self._background and b"task-notification" in line:
                    self._take_notifications(record, line)
                if self._ended:
                    yield from self._ended
                    self._ended.clear()
        for call in self._open.values():
            if call.asked:
                yield call
            else:
                self._file.skip("record with no usable time")

    def _take(self, record: _TranscriptRecord, size: int) -> None:
        if record.type == "assistant":
            for block in record.blocks:
                if block.name.startswith(("mcp__", _READS_A_RESOURCE)) and block.type == "tool_use":
                    self._take_request(record, block)
                elif block.name == "TaskStop" and self._background:
                    task_id = object_at(self._file.decoded(block.input, _ANY)).get("task_id")
                    self._end_in_background(str(task_id), CANCELLED, None, record)
        elif record.type in ("user", "progress"):
            if record.type == "user":
                self._note_task(record)
            if not self._take_subagent_copy(record, size):
                if self._open:
                    self._take_results(record)
                if size < _LARGEST_HELD:
                    self._latest.append(record)
        elif not _WITHOUT_CALLS.fullmatch(record.type):
            self._file.skip("record of unknown type", record.type)

    def _note_task(self, record: _TranscriptRecord) -> None:
        is_the_clients = record.is_meta or record.is_sidechain or record.is_compact_summary or record.stream_subagent
        if record.prompt_id:
            self._task = record.prompt_id
        elif not (is_the_clients or any(block.tool_use_id for block in record.blocks)):
            self._task = record.uuid

    def _take_subagent_copy(self, record: _TranscriptRecord, size: int) -> bool:
        """Whether it is a copy of a subagent's record, whose own file may not be at hand."""
        progress = self._file.decoded(record.data, _PROGRESS) if record.type == "progress" else None
        if progress is None or progress.type not in ("agent_progress", "skill_progress"):
            return False
        inner = self._file.decoded(progress.message, _RECORD) if bytes(progress.message) != b"null" else None
        if inner and inner.type in ("assistant", "user"):
            inner.session_id, inner.version, inner.agent_id = record.session_id, record.version, progress.agent_id
            inner.timestamp, inner.is_sidechain = inner.timestamp or record.timestamp, True
            self._take(inner, size)
        return True

    def _take_request(self, record: _TranscriptRecord, block: _ContentBlock) -> None:
        if record.version != self._version and isinstance(record.version, str):
            self._version = record.version
            self._file.check_version(record.version, _NEWEST_MAJOR)
        turn = record.message.id if isinstance(record.message, _ChatMessage) else None
        # Behind a gateway, a model may give the same id again in a later turn.
        identity = hash((block.id, block.name, turn))
        name, arguments = _TOOL_NAME.fullmatch(block.name), self._file.decoded(block.input, _ANY)
        server = name[1] if name else object_at(arguments).get("server") if block.name == _READS_A_RESOURCE else None
        if "__unparsedToolInput" in object_at(arguments):  # The client's wrapping of what was not JSON.
            arguments = None
        if identity in self._seen or not isinstance(server, str):
            return
        asked = 0 if record.stream_id and not record.timestamp else self._file.time_of(record.timestamp)
        if asked is None:
            return
        self._seen.add(identity)
        call = LoggedCall(
            conversation=record.session_id or record.stream_id or self._file.path.stem,
            call_id=block.id,
            server=self._file.server_name(server) if name else server,
            tool=name[2] if name else "",
            arguments=arguments if name else {"uri": object_at(arguments).get("uri")},
            reads_resource=not name,
            asked=asked,
            ended=asked,
            turn=turn,
            task=self._task,
            subagent=record.agent_id or record.stream_subagent,
            client_version=self._version,
        )
        if unanswered := self._open.get(block.id):
            self._ended += [unanswered] if unanswered.asked else []
        self._open[block.id] = call
        if not asked:
            self._date_by_what_came_before(call)
        elif self._latest and (self._latest[-1].timestamp or "") > (record.timestamp or ""):
            for early in self._latest:
                if (early.timestamp or "") > (record.timestamp or ""):
                    self._take_results(early)

    def _date_by_what_came_before(self, call: LoggedCall) -> None:
        before = self._latest[-1].timestamp if self._latest else None
        call.not_before = (self._file.time_of(before) if before else None) or 0
        call.asked = call.ended = call.not_before

    def _take_results(self, record: _TranscriptRecord) -> None:
        if record.type == "progress" and (call := self._open.get(record.tool_use_id or "")):
            progress = self._file.decoded(record.data, _PROGRESS) or _ToolProgress()
            elapsed = progress.elapsed_time_ms
            if progress.status in ("completed", "failed") and isinstance(elapsed, int | float) and 0 <= elapsed < 1e11:
                call.duration = elapsed / 1000
        for block in record.blocks:
            if call := self._open.pop(block.tool_use_id, None):
                self._end(call, record, block)

    def _end(self, call: LoggedCall, record: _TranscriptRecord, block: _ContentBlock) -> None:
        ended = self._file.time_of(record.timestamp) or call.asked
        if not ended:
            return
        if call.not_before is not None:
            call.asked, call.not_before = ended, call.not_before or ended - LONGEST_CALL
        content = self._file.decoded(block.content, _ANY)
        call.ended = max(ended, call.asked)
        if not block.is_error and (notice := notice_in(content)):
            sent = None if notice.seconds_so_far is None else max(call.asked, ended - notice.seconds_so_far)
            self._open[call.call_id], self._background[notice.task_id] = call, (call, sent)
            return
        ending_of = ending_of_read if call.reads_resource else ending_of_result
        call.ending = _stopped_by_the_client(record) or ending_of(content, bool(block.is_error))
        call.logged_result = content
        if record.mcp_meta and (told := self._file.decoded(record.mcp_meta, _MCP_META)):
            call.server_version = server_version_in(told.meta)
        self._times.add_to(call)
        if call.duration is None and block.is_error:
            call.duration = seconds_until_timeout(content)
        self._ended.append(call)

    def _take_notifications(self, record: _TranscriptRecord, line: bytes) -> None:
        for task_id, ending, text in (
            notifications_in(self._file.decoded(line, _ANY)) if record.type != "assistant" else ()
        ):
            self._end_in_background(task_id, ending, text, record)

    def _end_in_background(self, task_id: str, ending: Ending, text: str | None, record: _TranscriptRecord) -> None:
        call, sent = self._background.pop(task_id, (None, None))
        if call is None or self._open.get(call.call_id) is not call:
            return
        del self._open[call.call_id]
        call.ended = max(call.ended, self._file.time_of(record.timestamp) or 0)
        call.ending, call.logged_result = ending, text
        call.duration = None if sent is None else call.ended - sent
        self._times.add_to(call)
        self._ended.append(call)


def _stopped_by_the_client(record: _TranscriptRecord) -> Ending | None:
    if record.tool_denial_kind in ("cancelled", "interrupted"):
        return CANCELLED
    is_denied = record.tool_denial_kind or object_at(record.permission_decision).get("decision") == "reject"
    return REFUSED if is_denied else None
