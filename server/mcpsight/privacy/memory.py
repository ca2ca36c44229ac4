"""Holds recent arguments and results, so that a value made of listed words can be recognised in a later message."""

import re
from collections import deque
from itertools import repeat

_LEAST_COST = 64
"""What a tiny entry counts for, since its bookkeeping takes memory too."""
_MOST_SEARCHES_KEPT = 512
_PLAIN = bytes(ord(chr(byte).lower()) if chr(byte).isalnum() else 32 for byte in range(128)) + bytes(range(128, 256))
_PLAIN_JSON = _PLAIN[:1] + b":" + _PLAIN[2:34] + b'"' + _PLAIN[35:]
_ESCAPED_SPACE = re.compile(rb"\\[nrt]")
_SPACES = re.compile(b"   *")  # With both spaces as its fixed start, the search passes quickly over single ones.


def spelled(text: str) -> bytes:
    """Lower-case words between single spaces, so that a plain search compares a message with data."""
    return b" ".join(text.encode(errors="replace").translate(_PLAIN).split())


def spelled_json(encoded: bytes) -> bytes:
    """Likewise, with `"` as a word around each value and `:` after each key. JSON inside a string counts as JSON."""
    if b"\\" in encoded:
        encoded = _ESCAPED_SPACE.sub(b" ", encoded)
    words = encoded.replace(b'":', b' \x01"').translate(_PLAIN_JSON).replace(b'"', b' " ')
    return _SPACES.sub(b" ", b' " %b " ' % words)


class Recent:
    """The latest JSON texts, up to `room` bytes. Adding keeps only a reference, and the first search reads it."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._unread: deque[bytes] = deque()
        self._unread_cost = 0
        self._text = bytearray()
        self._forgotten = 0
        """How many bytes have left the front of `_text`."""
        self._resume_at: dict[object, int] = {}

    def add(self, encoded: bytes) -> None:
        if len(encoded) > self._room // 2:
            encoded = b"%b %b" % (encoded[: self._room // 4], encoded[-self._room // 4 :])
        self._unread.append(encoded)
        self._unread_cost += len(encoded) + _LEAST_COST
        while self._unread_cost > self._room:
            self._unread_cost -= len(self._unread.popleft()) + _LEAST_COST
            if self._text:
                self._forget(len(self._text))

    def holds_any(self, spellings: tuple[bytes, ...]) -> bool:
        """Mostly it holds no pair of a message's words, and one look at what is new tells that."""
        if self._unread:
            self._read()
        if not self._text:
            return False
        start = max(0, self._resume_at.get(spellings, 0) - self._forgotten)
        if max(map(self._text.find, spellings, repeat(start)), default=-1) >= 0:
            return True
        self._note(spellings, len(self._text))
        return False

    def holds(self, spelling: bytes) -> bool:
        if self._unread:
            self._read()
        # A server repeats its few messages, so each search goes on from where the same one stopped.
        at = self._text.find(spelling, max(0, self._resume_at.get(spelling, 0) - self._forgotten))
        self._note(spelling, at if at >= 0 else len(self._text) - len(spelling))
        return at >= 0

    def _note(self, sought: object, resume_at: int) -> None:
        if len(self._resume_at) >= _MOST_SEARCHES_KEPT:
            self._resume_at.clear()
        self._resume_at[sought] = self._forgotten + resume_at

    def _read(self) -> None:
        self._text += spelled_json(b'"'.join(self._unread))
        self._unread.clear()
        self._unread_cost = 0
        self._forget(len(self._text) - self._room)

    def _forget(self, count: int) -> None:
        if count > 0:
            del self._text[:count]
            self._forgotten += count
