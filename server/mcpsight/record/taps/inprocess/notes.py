"""What a server tells whoever records it. A note is plain data, since it may go to another process."""

import os
from itertools import count
from struct import Struct
from typing import Any, Generic, Literal, TypeVar

import msgspec

from mcpsight.events import Moment, Sender
from mcpsight.record.protocol.calls import Raised
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.taps.heartbeat import new_instance
from mcpsight.settings import Output, Settings

SIZE = Struct("<I")
"""Comes before each note, and each answer."""

READY, WARNING = 0, -1
"""In place of a question's number, on what the helper says unasked."""

new_number = count(1).__next__
"""Names a tap, a connection, an exchange, a request or a question. A later one has a larger number."""

_Message = TypeVar("_Message")


class Recipe(msgspec.Struct):
    """What never changes about a tap. It travels pickled, since paths and variables need not be valid text."""

    name: str
    settings: Settings
    environment: dict[str, str] = msgspec.field(default_factory=os.environ.copy)
    instance: str = msgspec.field(default_factory=new_instance)
    """Names its heartbeats."""


class WrapSession(msgspec.Struct, array_like=True):
    """How `mcpsight wrap` is recording a conversation already."""

    session_id: str
    name: str


class Connection(msgspec.Struct, array_like=True, gc=False):
    """One conversation. Each note about it repeats this, so that it can be taken up at any point."""

    transport: str
    via: bytes = b""
    """The `Via` header of the request that began it."""
    wrapper: WrapSession | None = None
    expires: bool = False
    """Whether it ends by going idle, since no client may ever close it."""
    is_closed: bool = False
    is_mounted: bool = False
    is_greeted: bool = False
    """For a mounted server, which sees no handshake: whether one was written in its place."""
    number: int = msgspec.field(default_factory=new_number)


class _Note(msgspec.Struct, array_like=True, tag=True, gc=False):
    pass


class Question(_Note):
    number: int
    wish: Literal["drain", "count", "finish"]
    seconds: float = 0


class HasFellowWorkers(_Note):
    settings: bytes
    """Pickled."""
    supervisor: int
    port: int | None


class TapNote(_Note):
    tap: int


class Described(TapNote):
    """Comes before a tap's other notes, and again with each change."""

    recipe: bytes
    output: Output
    has_heartbeat: bool


class PutAside(TapNote):
    pass


class Missed(TapNote):
    """Stands in for a message that there was no room for."""


class Copied(TapNote, Generic[_Message]):
    connection: Connection
    sender: Sender
    message: _Message
    """It is sent as it is, and arrives still packed: see `message_as_json`."""
    wall: float
    mono: float
    exchange: int | None
    request: int | None
    traceparent: bytes | None


class TurnedAway(TapNote):
    method: bytes
    via: bytes
    status: int
    at: Moment


class Cancelled(TapNote):
    connection: int
    sender: Sender
    request_id: bytes
    """As JSON."""
    exchange: int | None
    at: Moment


class ClientLeft(TapNote):
    connection: int


class Displaced(TapNote):
    """Newer callers have pushed this one out."""

    connection: int


class Closed(TapNote):
    connection: int
    failure: Exit | None
    at: Moment


class Threw(TapNote):
    request: int
    raised: Raised


CallChange = Literal["progressed", "asked", "was answered", "learned"]


class CallChanged(TapNote):
    """For a mounted server, whose progress and questions go out through its parent."""

    request: int
    change: CallChange
    answer: bytes
    """What the user typed, as JSON."""
    at: Moment


class Logged(TapNote):
    request: int | None
    level: str
    logger: str
    text: str
    template: str
    """`text` without the record's arguments."""
    wording: frozenset[str] | None
    """Of a template that was put together at run time, as an f-string is: the words that its source code gives."""
    extra: bytes
    raised: Raised | None
    at: Moment


AboutConnection = Cancelled | ClientLeft | Displaced | Closed
AboutRequest = Threw | CallChanged
_AboutTap = Described | PutAside | Missed | TurnedAway | Logged | AboutConnection | AboutRequest
Note = Question | HasFellowWorkers | _AboutTap | Copied[msgspec.Raw]
NoteToSend = Note | Copied[object]


def as_plain_data(value: Any) -> object:
    """Without importing pydantic, which the helper has no use for."""
    if hasattr(value, "__pydantic_fields_set__"):
        return value.model_dump(by_alias=True, mode="json", exclude_none=True)
    return str(value)


_encode_into = msgspec.msgpack.Encoder(enc_hook=as_plain_data).encode_into
decode = msgspec.msgpack.Decoder(Note).decode
decode_answer = msgspec.msgpack.Decoder(tuple[int, bytes]).decode


def pack(content: object, buffer: bytearray) -> bytearray:
    """A note or an answer, with its size, in place of what the buffer held."""
    _encode_into(content, buffer, SIZE.size)
    SIZE.pack_into(buffer, 0, len(buffer) - SIZE.size)
    return buffer


def message_as_json(note: Copied[msgspec.Raw]) -> bytes:
    content = msgspec.msgpack.decode(note.message)
    return content if isinstance(content, bytes) else msgspec.json.encode(content)


def valid(text: str) -> str:
    """A note can hold no lone surrogate."""
    return text.encode(errors="replace").decode()


def split_off(received: bytearray) -> list[bytes]:
    """Removes and returns all that have arrived whole."""
    whole, start = [], 0
    while (body := start + SIZE.size) <= len(received):
        end = body + SIZE.unpack_from(received, start)[0]
        if end > len(received):
            break
        whole.append(bytes(received[body:end]))
        start = end
    del received[:start]
    return whole
