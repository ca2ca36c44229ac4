"""Claude Desktop's logs: each message on the wire, the client's remarks, and the server's stderr in between."""

import json
import re
from collections import deque
from collections.abc import Iterator

from mcpsight.importers.happenings import Happening, LoggedMessage, LoggedStart, LoggedStop
from mcpsight.importers.log_file import LogFile
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.messages import decode

_LEVEL = rb"\[(?:debug|info|warn|error)\]"
# A server's own log has its name first. mcp.log, which is for all servers, has the level first.
_START = rb"(\d{4}-\S{1,30}Z) (?:%b \[([^\]]+)\]|\[([^\]]+)\] %b) " % (_LEVEL, _LEVEL)
SIGNATURE = re.compile(rb"^%b(?:Message from|Initializing server|Server |Client )" % _START, re.MULTILINE)

_LINE = re.compile(_START + rb"(?:Message from (client|server): )?")
_HOLDS_A_MESSAGE = re.compile(rb"Message\W+from\W+(?:client|server):")
_CUT = re.compile(rb"\[(\d{1,12}) chars truncated\]")
_ID = rb'"id":(\d{1,18}|"[\w-]{1,64}")'
_ID_AT_EITHER_END = re.compile(rb'\{(?:"jsonrpc":"2\.0",)?%b|.*%b\}$' % (_ID, _ID), re.DOTALL)
_CALL = re.compile(rb'\{"method":"tools/call","params":\{"name":"([^"\\]+)"')
# The client quotes the start of a line on the server's stdout that it could not parse.
_NOT_JSON = re.compile(rb'Unexpected (?:token .{1,8}, (?:\.\.\.)?"([^{}]{0,40})"|.{0,120}(?:in|after|valid) JSON)')
_STDERR_LINES = 100


def read(file: LogFile) -> Iterator[Happening]:
    servers = _Servers()
    for line in file.lines():
        start = _LINE.match(line)
        if start is None and b"] Message from " in line:  # After stderr that did not end its line.
            start = _LINE.search(line)
        if not (start and start[4]) and _HOLDS_A_MESSAGE.search(line):
            file.skip("message on a line with an unexpected form")
        if start is None:
            servers.stderr.append(line[:2000])
        elif time := file.time_of(start[1].decode(errors="replace")):
            server, rest = (start[2] or start[3]).decode(errors="replace"), line[start.end() :].rstrip()
            if not start[4]:
                yield from servers.told_by(rest, time, server)
            elif frame := _frame(file, rest.removesuffix(b" { metadata: undefined }")):
                yield LoggedMessage(time, server, "client" if start[4] == b"client" else "server", frame)


class _Servers:
    def __init__(self) -> None:
        self.stderr: deque[bytes] = deque(maxlen=_STDERR_LINES)
        self._closed_first: set[str] = set()
        """The servers that closed their pipe. The client then closes its own end, which is not an orderly stop."""

    def told_by(self, remark: bytes, time: float, server: str) -> Iterator[Happening]:
        if stray := _NOT_JSON.match(remark):
            yield LoggedMessage(time, server, "server", Frame.of(stray[1] or b"..."))
        elif remark.startswith(b"spawn "):  # Why the server could not be started.
            self.stderr.append(b"Error: %b\n" % remark.partition(b" {")[0])
        elif remark.startswith(b"Server transport closed unexpectedly"):
            yield LoggedStop(time, server, "server", b"".join(self.stderr).decode(errors="replace"))
        elif remark.startswith(b"Server transport closed") and b"intentional" not in remark:
            self._closed_first.add(server)
        elif remark.startswith(b"Initializing server"):
            self._closed_first.discard(server)
            self.stderr.clear()
            yield LoggedStop(time, server, "client")
            yield LoggedStart(time, server)
        elif remark.startswith((b"Client transport closed", b"Shutting down")) and server not in self._closed_first:
            yield LoggedStop(time, server, "client")


def _frame(file: LogFile, text: bytes) -> Frame | None:
    if not text.startswith((b"{", b"[")):
        if b'method="tools/call"' in text:
            file.skip("call that this version logs without its tool's name")
        return None
    cut = _CUT.search(text)
    frame = Frame(text, len(text) + int(cut[1]), whole=False) if cut else Frame(text, len(text))
    if decode(frame):
        return frame
    if outline := _outline(text):
        return Frame(outline, frame.size, whole=False)
    file.skip("message that the log has cut short")
    return None


def _outline(text: bytes) -> bytes | None:
    """What can still be told of a message that was cut: its id, and its tool or whether it failed."""
    found, call = _ID_AT_EITHER_END.match(text), _CALL.match(text)
    if found is None:
        return None
    message = {"id": json.loads(found[1] or found[2])}
    if call:
        message |= {"method": "tools/call", "params": {"name": call[1].decode(errors="replace")}}
    elif b'"result":' in text[:100]:
        message["result"] = {"isError": b'"isError":true' in text[-100:]}
    elif b'"error":' in text[:100]:
        message["error"] = {}
    else:
        return None
    return json.dumps(message).encode()
