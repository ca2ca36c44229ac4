"""Passes end-to-end headers on as they came, where aiohttp would add to them or lose some."""

from typing import Any

import aiohttp
from aiohttp import http_writer, web
from multidict import CIMultiDict, CIMultiDictProxy

Headers = CIMultiDictProxy[str]

LIMITS: dict[str, Any] = {"max_line_size": 64 * 1024, "max_field_size": 64 * 1024, "max_headers": 256}

# RFC 9110, 7.6.1 and 11.7.
_HOP_BY_HOP = {"connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"}
_HOP_BY_HOP |= {"proxy-authenticate", "proxy-authorization"}


def is_event_stream(headers: Headers) -> bool:
    return headers.get("Content-Type", "").lower().startswith("text/event-stream")


def content_encoding(headers: Headers) -> str:
    return ",".join(headers.getall("Content-Encoding", ()))


def end_to_end(headers: Headers) -> CIMultiDict[str]:
    named = [name.strip().lower() for value in headers.getall("Connection", ()) for name in value.split(",")]
    kept: CIMultiDict[str] = CIMultiDict()
    # aiohttp's client keeps a repeated header only if its name is spelled the same way each time.
    spellings: dict[str, str] = {}
    for name, value in headers.items():
        if (lower := name.lower()) not in _HOP_BY_HOP and lower not in named:
            kept.add(spellings.setdefault(lower, name), value)
    return kept


class Passed(web.StreamResponse):
    """The target's response, as it came."""

    def __init__(self, upstream: aiohttp.ClientResponse) -> None:
        super().__init__(status=upstream.status, reason=upstream.reason, headers=end_to_end(upstream.headers))
        self._absent = [name for name in ("Server", "Content-Type") if name not in self.headers]

    @staticmethod
    async def remove_defaults(_: web.BaseRequest, response: web.StreamResponse) -> None:
        """aiohttp fills these in where they are missing."""
        for name in response._absent if isinstance(response, Passed) else ():
            response.headers.popall(name, None)


def keep_bytes_that_are_not_utf8() -> None:
    """Node sends `é` in a header as one byte. aiohttp reads such bytes, and has no public way to write them."""
    checked = getattr(http_writer, "_serialize_headers", None)
    if checked is None:
        return

    def serialize(first_line: str, headers: CIMultiDict[str]) -> bytes:
        written: bytes = checked(first_line, headers)
        if first_line.isascii() and "".join(headers.values()).isascii():
            return written
        return "\r\n".join([first_line, *map(": ".join, headers.items()), "", ""]).encode(errors="surrogateescape")

    vars(http_writer)["_serialize_headers"] = serialize
