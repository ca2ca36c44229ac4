"""HTTP/1.1 framing (RFC 9112), with no I/O.

A web framework's objects cost more for each request than a small tool does, and a relay needs none of them. Every
message is framed anew on its way out, so the two sides cannot disagree about where one ends.
"""

import re
from functools import lru_cache

LONGEST_HEAD = 128 * 1024
LAST_CHUNK = b"0\r\n\r\n"
_LONGEST_CHUNK_LINE = 16 * 1024

_TOKEN = r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"
_TEXT = r"[^\x00-\x08\x0a-\x1f\x7f]*"
_HEAD_END = re.compile(rb"\n\r?\n")
_REQUEST_LINE = re.compile(rf"({_TOKEN}) ([^\x00-\x20\x7f]+) (HTTP/1\.[01])")
_STATUS_LINE = re.compile(rf"(HTTP/[0-9]\.[0-9]) +([1-9][0-9][0-9])(?: ({_TEXT}))?")
_FOLD = re.compile(rb"\r?\n[ \t]+")
_FIELD = re.compile(rf"({_TOKEN}):({_TEXT})")
_LENGTH = re.compile(r"[0-9]{1,18}")
_CHUNK_SIZE = re.compile(rb"0*([0-9A-Fa-f]{1,15})[ \t]*(?:;.*)?\r?\n")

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
    if end := _HEAD_END.search(data, 0, LONGEST_HEAD):
        return end.end()
    if len(data) >= LONGEST_HEAD or (data and not data[:1].isalpha()):
        raise NotHttpError
    return 0


class Head:
    def __init__(self, raw: bytes, first_line: re.Pattern[str]) -> None:
        first, *lines = text_of(raw).replace("\r\n", "\n").split("\n")[:-2]
        self._start = _matched(first_line, first).groups("")
        self.headers: Headers = {}
        self._lines: list[tuple[str, str]] = []
        for line in lines:
            name, value = _matched(_FIELD, line).groups()
            name, value = name.lower(), value.strip(" \t")
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
            self._lines.append((name, line))
        self._options = {option.strip() for option in self.headers.get("connection", "").lower().split(",")}
        coding, length = self._framing("transfer-encoding"), self._framing("content-length")
        self.is_chunked = coding is not None
        if coding is not None and coding.lower() != "chunked":
            raise NotHttpError
        self.length = None if length is None or self.is_chunked else int(_matched(_LENGTH, length)[0])
        self.passed = self.end_to_end()

    def end_to_end(self, without: str = "") -> bytes:
        """The lines that a proxy passes on, as they came."""
        dropped = _NOT_PASSED.union(self._options, [without])
        return bytes_of("".join([f"{line}\r\n" for name, line in self._lines if name not in dropped]))

    def _framing(self, name: str) -> str | None:
        return self.headers.get(name)

    def _keeps_alive(self, version: str) -> bool:
        return version == "HTTP/1.1" and "close" not in self._options


class RequestHead(Head):
    def __init__(self, raw: bytes) -> None:
        super().__init__(raw, _REQUEST_LINE)
        self.method, self.path, self.version = self._start
        self.keeps_alive = self._keeps_alive(self.version)
        if self.is_chunked and "content-length" in self.headers:
            raise NotHttpError

    @property
    def accepts_events(self) -> bool:
        return "text/event-stream" in self.headers.get("accept", "")


class ResponseHead(Head):
    """Read as leniently as clients read it. A request is held to the standard, since anybody may send one."""

    def __init__(self, raw: bytes) -> None:
        super().__init__(_FOLD.sub(b" ", raw), _STATUS_LINE)
        version, status, self.reason = self._start
        self.status = int(status)
        self.keeps_alive = self._keeps_alive(version)
        self.is_event_stream = self.headers.get("content-type", "").lower().startswith("text/event-stream")

    def _framing(self, name: str) -> str | None:
        """A gateway may repeat the header that its server sent."""
        values = {value.strip() for value in self.headers.get(name, "").lower().split(",")} - {"", "identity"}
        return ",".join(values) or None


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
        self._is_chunked = is_chunked
        self._left = length or 0
        self._unfinished_line = b""
        self._is_after_chunk = self._is_in_trailers = False

    def feed(self, data: bytes) -> bytes:
        if self._is_chunked:
            return self._unchunk(self._unfinished_line + data)
        if self.ends_with_connection:
            return data
        payload, self.rest = data[: self._left], data[self._left :]
        self._left -= len(payload)
        self.has_ended = not self._left
        return payload

    def _unchunk(self, data: bytes) -> bytes:
        parts, at = [], 0
        while at < len(data) and not self.has_ended:
            if self._left:
                parts.append(part := data[at : at + self._left])
                self._left -= len(part)
                at += len(part)
            elif end := data.find(b"\n", at) + 1:
                self._take_line(data[at:end])
                at = end
            else:
                break
        self._unfinished_line, self.rest = (b"", data[at:]) if self.has_ended else (data[at:], b"")
        if len(self._unfinished_line) > _LONGEST_CHUNK_LINE:
            raise NotHttpError
        return b"".join(parts)

    def _take_line(self, line: bytes) -> None:
        is_empty = line in (b"\r\n", b"\n")
        if self._is_in_trailers:
            self.has_ended = is_empty
        elif self._is_after_chunk and is_empty:
            self._is_after_chunk = False
        elif not self._is_after_chunk and (size := _CHUNK_SIZE.fullmatch(line)):
            self._left = int(size[1], 16)
            self._is_after_chunk, self._is_in_trailers = self._left > 0, self._left == 0
        else:
            raise NotHttpError


def _matched(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if match := pattern.fullmatch(text):
        return match
    raise NotHttpError
