"""Gemini CLI's chats. A message is written again each time that one of its calls moves on."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from mcpsight.importers.happenings import (
    CANCELLED,
    MALFORMED_REPLY,
    NO_SUCH_TOOL,
    REFUSED,
    LoggedCall,
    NeverSent,
    answered,
    answered_with_text,
    raised_by_the_sdk,
    too_large,
)
from mcpsight.importers.log_file import LONGEST_LINE, LogFile
from mcpsight.log.files import ReadError
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.messages import Json, object_at, parse_leniently

SIGNATURE = re.compile(rb'"projectHash": ?"|"type": ?"gemini"')

_WITHOUT_CALLS = frozenset({"", "info", "warning", "error"})
_ENDED = frozenset({"success", "error", "cancelled"})
_DISPLAY_NAME = re.compile(r"(.+) \((.+) MCP Server\)", re.DOTALL)
_FRAMING = re.compile(r"\n?<untrusted_context>\n|\n</untrusted_context>")
_REFUSAL = re.compile(
    r"User (?:denied|did not allow)|denied by policy|requires user confirmation|execution (?:blocked|denied|stopped)"
)
_OMITTED = re.compile(r"\n\.\.\. \[([\d,.\s]{1,15}) characters omitted\]")
_ONE_BATCH_WITHIN = 0.02


class _ToolCall(msgspec.Struct, rename="camel"):
    id: str = ""
    name: str = ""
    display_name: str | None = None
    status: str = ""
    timestamp: str | None = None
    args: msgspec.Raw = msgspec.Raw(b"null")
    result: msgspec.Raw = msgspec.Raw(b"null")


class _ChatRecord(msgspec.Struct, rename="camel"):
    """A message; or the head of a chat, or a change to it, either of which may hold messages."""

    id: str | None = None
    type: str = ""
    timestamp: str | None = None
    session_id: str | None = None
    tool_calls: list[_ToolCall] | None = None
    messages: "list[_ChatRecord] | None" = None
    change: "_ChatRecord | None" = msgspec.field(default=None, name="$set")


_RECORD, _ANY = msgspec.json.Decoder(_ChatRecord), msgspec.json.Decoder()


def read(file: LogFile) -> Iterator[LoggedCall]:
    return _Chat(file).calls()


class _Chat:
    def __init__(self, file: LogFile) -> None:
        self._file = file
        self._conversation = file.path.stem
        self._task: str | None = None
        self._open: dict[str, LoggedCall] = {}
        self._ended: set[str] = set()
        self._message: _ChatRecord | None = None
        self._time_before: str | None = None
        """Of the message before that one."""
        self._batch: LoggedCall | None = None
        """The first of the calls that ended last."""

    def calls(self) -> Iterator[LoggedCall]:
        for line in self._records():
            if record := self._file.decoded(line, _RECORD):
                self._conversation = record.session_id or self._conversation
                if messages := (record.change or record).messages:
                    yield from chain.from_iterable(self._calls_in(message, b"") for message in messages)
                else:
                    yield from self._calls_in(record, line)
        yield from self._open.values()

    def _records(self) -> Iterator[bytes]:
        lines = self._file.lines()
        first = next(lines, b"")
        if first.strip() != b"{":
            return chain([first], lines)
        # Older versions write the chat as one indented object.
        whole = bytearray(first)
        for line in lines:
            whole += line
            if len(whole) > LONGEST_LINE:
                raise ReadError(f"{self._file.path} is one object of over {LONGEST_LINE >> 20} MiB.")
        return iter([bytes(whole)])

    def _calls_in(self, message: _ChatRecord, line: bytes) -> Iterator[LoggedCall]:
        if message.timestamp and (self._message is None or message.id != self._message.id):
            self._time_before, self._message = self._message.timestamp if self._message else None, message
        if message.type == "user":
            if b'"functionResponse"' not in line:
                self._task = message.id
        elif message.type != "gemini" and message.type not in _WITHOUT_CALLS:
            self._file.skip("record of unknown type", message.type)
        for entry in message.tool_calls or ():
            if entry.id not in self._ended and (call := self._call(message, entry)):
                if call.ending is None:
                    self._open[entry.id] = call
                else:
                    self._open.pop(entry.id, None)
                    self._ended.add(entry.id)
                    self._place_in_batch(call)
                    yield call

    def _place_in_batch(self, call: LoggedCall) -> None:
        """Turns with no text may share one message, but the calls of each are written down at one moment."""
        batch = self._batch
        if batch and batch.asked <= call.ended and abs(call.ended - batch.ended) < _ONE_BATCH_WITHIN:
            call.asked, call.turn = batch.asked, batch.turn
            return
        if batch and batch.ended < call.ended:
            call.asked = max(call.asked, batch.ended)
        call.turn, self._batch = call.call_id, call

    def _call(self, message: _ChatRecord, entry: _ToolCall) -> LoggedCall | None:
        names = self._server_and_tool(entry)
        asked = self._file.time_of(message.timestamp) if names else None
        if not (names and asked):
            return None
        arguments = self._file.decoded(entry.args, _ANY)
        if isinstance(arguments, dict):
            arguments.pop("wait_for_previous", None)  # The client's own, which it does not send on.
        call = LoggedCall(
            conversation=self._conversation,
            call_id=entry.id,
            server=names[0],
            tool=names[1],
            arguments=arguments,
            asked=asked,
            not_before=self._file.time_of(self._time_before) if self._time_before else None,
            ended=max(asked, self._file.time_of(entry.timestamp or message.timestamp) or asked),
            turn=message.id,
            task=self._task,
        )
        if entry.status in _ENDED:
            decoded = self._file.decoded(entry.result, _ANY)
            parts = decoded if isinstance(decoded, list) else []
            # A chat that was compressed holds, for each call, the responses of its whole batch.
            responses = [found for part in parts if (found := object_at(part, "functionResponse"))]
            own = next((each for each in responses if each.get("id") == entry.id), responses[0] if responses else None)
            response = object_at(own, "response")
            call.logged_result = text = str(response.get("error") or response.get("output") or "")
            call.ending = _ending(entry.status, text, [*parts, *_parts_of(own)])
        return call

    def _server_and_tool(self, entry: _ToolCall) -> tuple[str, str] | None:
        if shown := _DISPLAY_NAME.fullmatch(entry.display_name or ""):
            return shown[2], shown[1]
        # A made-up tool has only its name, mcp_SERVER_TOOL, in which both parts may hold underscores.
        if (name := entry.name.removeprefix("mcp_")) == entry.name:
            return None
        for cut in reversed([at for at, char in enumerate(name[:128]) if char == "_"]):
            if server := self._file.known_server(name[:cut]):
                return server, name[cut + 1 :]
        server, _, tool = name.partition("_")
        return server, tool


def _ending(status: str, text: str, parts: list[Any]) -> Ending:
    if text.startswith("<tool_output_masked>"):  # The client has since dropped the reply to save room.
        return Ending("ok" if status == "success" else "tool_error", whole=False)
    if status != "success" and _REFUSAL.search(text[:200]) and not text.startswith("MCP tool"):
        return REFUSED
    if status != "success":
        return CANCELLED if status == "cancelled" else _error(text)
    if text.startswith("Output too large."):
        omitted = _OMITTED.search(text)
        return too_large(len(text) + int(re.sub(r"\D", "", omitted[1]) or 0) if omitted else len(text))
    media = [object_at(part, "inlineData") for part in parts]
    content = [{"type": "text", "text": each} for each in _FRAMING.split(text) if each]
    return answered({"content": content + [{"type": "image"} | each for each in media if each]})


def _parts_of(response: Json | None) -> list[Any]:
    parts = object_at(response).get("parts")
    return parts if isinstance(parts, list) else []


def _error(text: str) -> Ending:
    if re.match(r'Tool ".*?" not found', text):
        return NO_SUCH_TOOL
    if text.startswith("params"):
        return NeverSent("tool_error", f"Invalid arguments: {text}")
    if not text.startswith("MCP tool"):
        return raised_by_the_sdk(text) or answered_with_text(text, is_error=True)
    # The server's reason comes after a copy of all the arguments.
    try:
        (part, *_) = parse_leniently(("[{" + text.rpartition("} with response: [{")[2]).encode())
    except (ValueError, RecursionError):
        return answered_with_text("", is_error=True)
    response = object_at(part, "functionResponse", "response")
    error = object_at(response, "error")
    if ending := raised_by_the_sdk(str(error.get("message"))):
        return ending
    if str(error.get("message")).startswith("[\n  {"):  # What the client's own schema says of the reply.
        return MALFORMED_REPLY
    if "message" in error:
        return answered_with_text(str(error["message"]), is_error=True)
    return answered((error or response) | {"isError": True})
