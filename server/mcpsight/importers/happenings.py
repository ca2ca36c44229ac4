"""The entries of a client's log, in a form that is the same for every client."""

import re
from functools import lru_cache
from typing import Any, Literal

import msgspec

from mcpsight.events import Sender
from mcpsight.record.protocol.errors import CONNECTION_CLOSED, Ending, ending_of
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.messages import Json, Message, canonical

LONGEST_CALL = 3600
"""In seconds, with the wait for permission. It bounds the search for a call whose time is not told."""


class LoggedCall(msgspec.Struct, kw_only=True):
    """A whole call, from a transcript. Times are seconds since the epoch."""

    conversation: str
    call_id: str
    server: str
    tool: str
    arguments: Any
    asked: float
    """When the model asked for it, which is before any wait for the user's permission."""
    ended: float
    finished: float | None = None
    """When the server answered, where that is known to be before `ended`."""
    not_before: float | None = None
    """Where `asked` may have been written down only after the call: the last time that is surely before it."""
    reads_resource: bool = False
    """It is no tool call, and `arguments` are the parameters of a `resources/read`."""
    ending: Ending | None = None
    """None if the transcript stops before the result."""
    logged_result: Any = None
    """The result or error as the transcript words it. `ending` may hold our own wording instead."""
    duration: float | None = None
    turn: str | None = None
    task: str | None = None
    subagent: str | None = None
    exception: str | None = None
    client_version: str | None = None
    server_version: str | None = None

    @property
    def earliest(self) -> float:
        return max(min(self.not_before or self.asked, self.asked), self.asked - LONGEST_CALL)


class TimeRange(msgspec.Struct, gc=False):
    """When a call or an event began, as nearly as a log tells, and what else helps to find it in the recordings."""

    earliest: float
    latest: float
    is_unended: bool = False
    was_never_sent: bool = False
    dispatcher: str | None = None
    """The tool through which it was called, if any."""


class LoggedMessage(msgspec.Struct):
    """One message, from a log of the wire."""

    time: float
    server: str
    sender: Sender
    frame: Frame


class LoggedStart(msgspec.Struct):
    time: float
    server: str


class LoggedStop(msgspec.Struct):
    time: float
    server: str
    by: Literal["client", "server"]
    stderr: str = ""


Happening = LoggedCall | LoggedMessage | LoggedStart | LoggedStop


class NeverSent(Ending):
    """The end of a call that the client kept from the server."""


REFUSED = NeverSent("refused")
CANCELLED = Ending("cancelled")
NO_SUCH_TOOL = NeverSent("tool_error", "Unknown tool")
UNREADABLE_ARGUMENTS = NeverSent("tool_error", "Invalid arguments: they are not JSON")
CONNECTION_LOST = Ending("transport_error")
MALFORMED_REPLY = Ending("protocol_error", "The reply breaks the protocol", -32603)

_SDK_ERROR = re.compile(r"MCP error (-?\d{1,9}): (.*)", re.DOTALL)
_TIMED_OUT = -32001


@lru_cache(maxsize=4096)
def comparable(tool_name: str | None) -> str:
    """Clients respell a name to suit their model's API."""
    return re.sub(r"[^A-Za-z0-9]", "_", tool_name or "")


def answered(result: Json) -> Ending:
    return ending_of(Message({"result": result}, len(canonical(result)), whole=True), is_call=True)


def answered_with_text(text: str, is_error: bool = False) -> Ending:
    return answered({"content": [{"type": "text", "text": text}], "isError": is_error})


def raised_by_the_sdk(text: str) -> Ending | None:
    """What was on the wire, for an exception of the TypeScript SDK's client. None if the text is not known as one."""
    if text == "Not connected":
        return CONNECTION_LOST
    error = _SDK_ERROR.match(text)
    if error is None:
        return None
    code, message = int(error[1]), error[2]
    if (code, message) == (CONNECTION_CLOSED, "Connection closed"):
        return CONNECTION_LOST
    if (code, message) == (_TIMED_OUT, "Request timed out"):
        return CANCELLED
    return Ending("protocol_error", message, code)


def too_large(characters: int) -> Ending:
    """The server succeeded, and the client kept only the size."""
    return Ending("ok", size=characters, whole=False)


def server_version_in(meta: Any) -> str | None:
    info = meta.get("io.modelcontextprotocol/serverInfo") if isinstance(meta, dict) else None
    version = info.get("version") if isinstance(info, dict) else None
    return version if isinstance(version, str) else None
