"""Holds recent arguments and results, so that a later message can be checked against them.

Remembering only keeps a reference. What is remembered is made searchable when a message first needs it.
"""

from collections import deque

_LEAST_COST = 128
"""What a tiny entry counts for, since its bookkeeping takes memory too."""
_MOST_SEARCHES_KEPT = 4096
_SHORT = 1024
"""A text that is quicker to search again than to keep notes on."""
_SEARCHED_FIRST = 32 * 1024
"""So many of the newest bytes are searched first, since an echo most often comes from there."""


class Recent:
    """The latest JSON texts, up to `room` bytes."""

    def __init__(self, room: int, *, are_results: bool = False) -> None:
        self.are_results = are_results
        self._room = room
        self._most_searches_kept = min(_MOST_SEARCHES_KEPT, room // 256)
        self._unread: deque[bytes] = deque()
        self._unread_cost = 0
        self._total_cost = 0
        self._incomplete_until = 0
        self._text = bytearray()
        self._forgotten = 0
        """How many bytes have left the front of `_text`."""
        self._resume_at: dict[bytes, int] = {}
        self._lacked: set[bytes] = set()
        """Words that were looked for, and have not come since."""

    @property
    def is_incomplete(self) -> bool:
        """Whether a recent text was too large to be kept whole."""
        return self._total_cost < self._incomplete_until

    def add(self, encoded: bytes, whole: bool = True) -> None:
        if len(encoded) > self._room // 2:
            encoded, whole = b"%b %b" % (encoded[: self._room // 8], encoded[-self._room // 8 :]), False
        if not whole:
            self._incomplete_until = self._total_cost + self._room
        cost = len(encoded) + _LEAST_COST
        self._unread.append(encoded)
        self._total_cost += cost
        self._unread_cost += cost
        while self._unread_cost > self._room:
            self._unread_cost -= len(self._unread.popleft()) + _LEAST_COST
            if self._text:
                self._forget(len(self._text))

    def lacks(self, words: set[bytes]) -> set[bytes]:
        """Those of the words that it does not hold. For words that recur, since the answer is kept."""
        if self._unread:
            self._read()
        if len(self._text) <= _SHORT:
            return words.difference(bytes(self._text).split())
        if len(self._lacked) >= self._most_searches_kept:
            self._lacked.clear()
        self._lacked.update([word for word in words - self._lacked if not self.holds(b" %b " % word)])
        return words & self._lacked

    def holds(self, spelling: bytes) -> bool:
        if self._unread:
            self._read()
        if len(self._text) <= _SHORT:
            return spelling in self._text
        # A server repeats its few messages, so each search goes on from where the same one stopped.
        start = max(0, self._resume_at.get(spelling, 0) - self._forgotten)
        newest = len(self._text) - _SEARCHED_FIRST
        at = self._text.find(spelling, newest) if start < newest else -1
        if at < 0:
            at = self._text.find(spelling, start)
        if len(self._resume_at) >= self._most_searches_kept:
            self._resume_at.clear()
        self._resume_at[spelling] = self._forgotten + (at if at >= 0 else len(self._text) - len(spelling))
        return at >= 0

    def _read(self) -> None:
        from mcpsight.privacy.words import spelled_json

        fresh = spelled_json(b'"'.join(self._unread), holds_json=self.are_results)
        self._unread.clear()
        self._unread_cost = 0
        self._forget(min(len(self._text), len(self._text) + len(fresh) - self._room))
        self._text += fresh
        if len(fresh) > _SEARCHED_FIRST:
            self._lacked.clear()
        elif self._lacked:
            self._lacked.difference_update(fresh.split())

    def _forget(self, count: int) -> None:
        if count > 0:
            del self._text[:count]
            self._forgotten += count


class Memory:
    """Arguments and results are held apart, so that one large result cannot push out a password."""

    def __init__(self, room_for_arguments: int, room_for_results: int) -> None:
        self.arguments = Recent(room_for_arguments)
        self.results = Recent(room_for_results, are_results=True)
