"""Keeps the `endpoint` event of HTTP+SSE (2024-11-05) from sending the client's POSTs around the proxy."""

import re

from mcpsight.record.taps.http.target import without_origin

_LONGEST_EVENT = 16 * 1024
_EVENT_END = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}")
_COMMENTS = re.compile(rb"(?:(?::[^\r\n]*)?[\r\n])*")
_LINE_START = rb"(?:(?<![^\r\n])|(?<=\xef\xbb\xbf))"
_IS_ENDPOINT = re.compile(_LINE_START + rb"event: ?endpoint[\r\n]")
_DATA = re.compile(_LINE_START + rb"(data: ?)([^\r\n]*)")
_JSON_DATA = re.compile(_LINE_START + rb"data: ?[{\[]")


class EndpointRewriter:
    """Holds back only an unfinished event, on which no client can act, and only until the first message."""

    def __init__(self) -> None:
        self._held = b""
        self._watching = True

    def feed(self, chunk: bytes) -> bytes:
        if not self._watching:
            return chunk
        text, start, ready = self._held + chunk, 0, []
        while end := _EVENT_END.search(text, start):
            event, start = text[start : end.end()], end.end()
            ready.append(_DATA.sub(_relative, event) if _IS_ENDPOINT.search(event) else event)
        if len(text) - start > _LONGEST_EVENT or _JSON_DATA.search(text):
            self._watching, self._held = False, b""
            return b"".join(ready) + text[start:]
        comments = _COMMENTS.match(text, start)
        held_from = comments.end() if comments else start
        self._held = text[held_from:]
        return b"".join(ready) + text[start:held_from]

    def rest(self) -> bytes:
        return self._held


def _relative(data: re.Match[bytes]) -> bytes:
    return data[1] + without_origin(data[2].decode("latin-1")).encode("latin-1")
