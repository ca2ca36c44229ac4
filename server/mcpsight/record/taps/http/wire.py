"""HTTP/1.1 messages, as parsed by httptools (Node's llhttp), with no I/O.

Heads and bodies get parsers of their own, since httptools can neither skip the body of a reply to HEAD, nor read the
body of a request that offers an upgrade, as Java's client does. Every message is framed anew on its way out, so the
two sides cannot disagree about where one ends.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, HttpResponseParser

LONGEST_HEAD = 128 * 1024
LAST_CHUNK = b"0\r\n\r\n"

_BLANK_LINE = re.compile(rb"\n(?=(\r?\n))")
_FOLD = re.compile(rb"\r?\n[ \t]+")
_NON_ASCII_AS_LETTERS = bytes(range(128)) + b"x" * 128
_CHUNKED_HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
_Parser = TypeVar("_Parser", HttpRequestParser, HttpResponseParser)

# RFC 9110, 7.6.1 and 11.7; and what the relay writes itself.
_NOT_PASSED = frozenset(
    {"connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"}
    | {"proxy-authenticate", "proxy-authorization", "content-length", "host", "expect"}
)

Headers = dict[str, str]
"""By lower-case name. The values of a repeated one are joined with commas."""


class NotHttpError(ValueError):
    pass


def text_of(data: bytes) -> str:
    """Node sends `é` in a header as one byte, which must go out as it came."""
    return data.decode(errors="surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def chunk(payload: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(payload), payload) if payload else b""


def head_size(data: bytes | bytearray) -> int:
    """0 while the head is incomplete."""
    if end := _BLANK_LINE.search(data, 0, LONGEST_HEAD):
        return end.end(1)
    if len(data) >= LONGEST_HEAD or (data and not data[:1].isalpha()):
        raise NotHttpError
    return 0


class Head:
    """The methods named `on_…` are the parser's callbacks."""

    def __init__(self) -> None:
        self.headers: Headers = {}
        self._lines: list[tuple[str, bytes]] = []
        self._is_complete = False

    def on_header(self, spelled_name: bytes, spelled_value: bytes) -> None:
        name, value = text_of(spelled_name).lower(), text_of(spelled_value).strip(" \t")
        self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        self._lines.append((name, b"%b: %b\r\n" % (spelled_name, spelled_value)))

    def on_headers_complete(self) -> None:
        self._is_complete = True

    def end_to_end(self, without: str = "") -> bytes:
        """The lines that a proxy passes on."""
        dropped = _NOT_PASSED.union(self._options, [without])
        return b"".join([line for name, line in self._lines if name not in dropped])

    def _parse(self, parser: _Parser, raw: bytes) -> _Parser:
        try:
            with suppress(HttpParserUpgrade):  # The offer is not passed on, and the message is an ordinary one.
                parser.feed_data(raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
        except HttpParserError:
            raise NotHttpError from None
        coding, length = self.headers.get("transfer-encoding"), self.headers.get("content-length")
        if not self._is_complete or (coding is not None and (coding.lower() != "chunked" or length is not None)):
            raise NotHttpError
        # The parser has checked that a length fits 64 bits, so any earlier digits are zeros.
        self.is_chunked, self.length = coding is not None, None if length is None else int(length[-20:])
        self.version = f"HTTP/{parser.get_http_version()}"
        self._options = {option.strip() for option in self.headers.get("connection", "").lower().split(",")}
        self.keeps_alive = self.version == "HTTP/1.1" and "close" not in self._options
        self.passed = self.end_to_end()
        return parser


class RequestHead(Head):
    def __init__(self, raw: bytes) -> None:
        super().__init__()
        line, _, fields = raw.partition(b"\n")
        # Some clients send a path's accents unescaped, which is for the target to accept or refuse.
        self._parse(HttpRequestParser(self), line.translate(_NON_ASCII_AS_LETTERS) + b"\n" + fields)
        self.method, self.path, *protocol = map(text_of, line.split())
        if protocol not in (["HTTP/1.0"], ["HTTP/1.1"]):  # The parser knows RTSP too.
            raise NotHttpError

    @property
    def accepts_events(self) -> bool:
        return "text/event-stream" in self.headers.get("accept", "")


class ResponseHead(Head):
    def __init__(self, raw: bytes) -> None:
        super().__init__()
        self.reason = ""
        self.status = self._parse(HttpResponseParser(self), b"\n".join(_tidied(raw))).get_status_code()
        self.is_event_stream = self.headers.get("content-type", "").lower().startswith("text/event-stream")

    def on_status(self, reason: bytes) -> None:
        self.reason = text_of(reason)


def _tidied(response_head: bytes) -> Iterator[bytes]:
    """Its lines, without what clients accept and the parser refuses, such as a length that a gateway repeated.

    A request is held to the standard, since anybody may send one.
    """
    status_line, *lines = _FOLD.sub(b" ", response_head).split(b"\n")[:-2]
    yield b" ".join(status_line.split(None, 2))
    framing: dict[bytes, set[bytes]] = {b"transfer-encoding": set(), b"content-length": set()}
    for line in lines:
        name, _, values = line.lower().partition(b":")
        if name in framing:
            framing[name] |= {value.strip() for value in values.split(b",")} - {b"", b"identity"}
        else:
            yield line
    # Chunks win over a length. Lengths that differ are left for the parser to refuse.
    yield from [b"%b: %b" % (name, b",".join(values)) for name, values in framing.items() if values][:1]
    yield b"\n"


# One client's requests, and one server's responses, mostly have the same few heads.
request_head = lru_cache(maxsize=128)(RequestHead)
response_head = lru_cache(maxsize=128)(ResponseHead)


class Body:
    """Takes the framing off a body. One with neither a length nor chunks lasts as long as its connection."""

    def __init__(self, length: int | None, is_chunked: bool = False) -> None:
        self.has_ended = length == 0
        self.ends_with_connection = length is None and not is_chunked
        self.rest = b""
        """What came after its end."""
        self._left = length or 0
        self._chunks = _ChunkedBody() if is_chunked else None

    def feed(self, data: bytes) -> bytes:
        if self._chunks:
            payload, self.rest = self._chunks.feed(data)
            self.has_ended = self._chunks.parser is None
        elif self.ends_with_connection:
            payload = data
        else:
            payload, self.rest = data[: self._left], data[self._left :]
            self._left -= len(payload)
            self.has_ended = not self._left
        return payload


class _ChunkedBody:
    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self.on_body = self._parts.append
        self.parser: HttpResponseParser | None = HttpResponseParser(self)
        """None once the body has ended."""
        self.parser.set_dangerous_leniencies(lenient_spaces_after_chunk_size=True)
        self.parser.feed_data(_CHUNKED_HEAD)

    def on_message_complete(self) -> None:
        self.parser = None

    def feed(self, data: bytes) -> tuple[bytes, bytes]:
        """The payload, and what came after the body's end."""
        # The parser does not say where a body ended. That is always after a blank line, so it is fed up to each.
        # The first two bytes may complete one that began in the last read.
        start = 0
        for end in (1, 2, *(found.end(1) for found in _BLANK_LINE.finditer(data)), len(data)):
            if (parser := self.parser) is None:
                break
            try:
                parser.feed_data(data[start:end])
            except HttpParserError:
                raise NotHttpError from None
            start = end
        payload = b"".join(self._parts)
        self._parts.clear()
        return payload, data[start:]
