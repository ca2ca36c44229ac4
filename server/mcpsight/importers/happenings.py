"""What a client's log can tell."""

from typing import Any, Literal

import msgspec

from mcpsight.events import Sender
from mcpsight.record.protocol.errors import Ending, ending_of
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.messages import Json, Message, canonical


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
    ending: Ending | None = None
    """None if the transcript stops before the result."""
    duration: float | None = None
    turn: str | None = None
    task: str | None = None
    subagent: str | None = None
    exception: str | None = None
    client_version: str | None = None
    server_version: str | None = None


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

REFUSED = Ending("refused")
CANCELLED = Ending("cancelled")
NO_SUCH_TOOL = Ending("tool_error", "Unknown tool")


def answered(result: Json) -> Ending:
    return ending_of(Message({"result": result}, len(canonical(result)), whole=True), is_call=True)


def answered_with_text(text: str, is_error: bool = False) -> Ending:
    return answered({"content": [{"type": "text", "text": text}], "isError": is_error})


def too_large(characters: int) -> Ending:
    """The server succeeded, and the client kept only the size."""
    return Ending("ok", size=characters, whole=False)


def server_version_in(meta: Any) -> str | None:
    info = meta.get("io.modelcontextprotocol/serverInfo") if isinstance(meta, dict) else None
    version = info.get("version") if isinstance(info, dict) else None
    return version if isinstance(version, str) else None
