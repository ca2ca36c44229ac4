"""Reduces a JSON message of any size or depth to a small, valid outline, as it streams past.

The id and `isError` can stand anywhere in a message, so neither its head nor its tail is enough.
The outline keeps every member of the envelope and of its `params` or `result`, and the start of each.
"""

import re
from array import array
from itertools import accumulate
from typing import Self

_SLICE = 64 * 1024
_STRING_LIMIT = 2048
_MEMBER_LIMIT = 64 * 1024
_OUTLINE_LIMIT = 2 * 1024 * 1024
_DEEPEST = 40

_TOKEN = re.compile(rb'["\[\]{},]')
_CUT_ESCAPE = re.compile(rb"\\+(?:u[0-9a-fA-F]{0,3})?\Z")
_BRACKETS_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


class Skimmer:
    def __init__(self) -> None:
        self._outline = bytearray()
        self._depth = 0
        self._member_start = 0
        self._string: bytearray | None = None
        self._skip_below = 0  # While not 0, all is dropped until the container at this depth closes.
        self._backslash = b""

    def outline(self) -> bytes:
        return bytes(self._outline)

    def feed(self, data: bytes) -> Self:
        for start in range(0, len(data), _SLICE):
            if len(self._outline) > 2 * _OUTLINE_LIMIT:
                break
            raw = self._backslash + data[start : start + _SLICE]
            # The same length as `raw`, but every quote in it starts or ends a string.
            plain = raw.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in raw else raw
            self._backslash = b"\\" if plain.endswith(b"\\") else b""
            plain = plain.removesuffix(self._backslash)
            if not (self._skip_below and self._skipped_whole(plain)):
                self._scan(raw, plain)
        return self

    def _skipped_whole(self, plain: bytes) -> bool:
        """Passes over a slice in which the dropped container does not close, with no loop in Python."""
        parts = plain.split(b'"')
        in_string = self._string is not None
        steps = array("b", b"".join(parts[in_string::2]).translate(_BRACKETS_AS_STEPS, _NOT_BRACKETS))
        if min(accumulate(steps, initial=self._depth)) < self._skip_below:
            return False
        self._depth += sum(steps)
        self._string = bytearray() if in_string == bool(len(parts) % 2) else None
        return True

    def _scan(self, raw: bytes, plain: bytes) -> None:
        position = 0
        while position < len(plain):
            if self._string is not None:
                quote = plain.find(b'"', position)
                end = len(plain) if quote < 0 else quote
                self._string += raw[position : min(end, position + _STRING_LIMIT - len(self._string))]
                if quote >= 0:
                    self._end_string(bytes(self._string))
            else:
                token = _TOKEN.search(plain, position)
                end = token.start() if token else len(plain)
                self._keep(raw[position:end].strip())
                if token:
                    self._token(token[0])
            position = end + 1

    def _end_string(self, text: bytes) -> None:
        self._keep(b'"%b"' % (_CUT_ESCAPE.sub(b"", text) if len(text) == _STRING_LIMIT else text))
        self._string = None

    def _token(self, token: bytes) -> None:
        if token == b'"':
            self._string = bytearray()
        elif token in b"[{":
            self._keep(token)
            self._depth += 1
            if self._depth == _DEEPEST and not self._skip_below:
                self._skip_below = self._depth
        elif token in b"]}":
            if self._depth == self._skip_below:
                self._skip_below = 0
            self._depth -= 1
            self._keep(token)
        elif not self._skip_below:
            self._comma()

    def _comma(self) -> None:
        size = len(self._outline)
        in_batch = self._outline.startswith(b"[")
        if self._depth <= 2 + in_batch:
            self._member_start = size
        if self._depth > 1 + in_batch and (size - self._member_start > _MEMBER_LIMIT or size > _OUTLINE_LIMIT):
            self._skip_below = self._depth
        self._keep(b",")

    def _keep(self, text: bytes) -> None:
        if not self._skip_below:
            self._outline += text
