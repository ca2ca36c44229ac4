"""Groups a session's calls into chains, and gives each call its ids."""

import re

from mcpsight.events import Moment
from mcpsight.hashing import digest

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}(-.*)?")


def parse_traceparent(header: object) -> tuple[str, str] | tuple[None, None]:
    """The caller's trace id and span id."""
    match = _TRACEPARENT.fullmatch(header.strip()) if isinstance(header, str) else None
    return (match[1], match[2]) if match else (None, None)


class Chains:
    """Ids are derived, not drawn, so that a wrapper and the instrumented server inside it agree on them."""

    def __init__(self, session_id: str, gap: float, nonce: str = "") -> None:
        """`nonce` is as on `Origin`."""
        self._nonce = nonce
        self._session_id = session_id
        self._gap = gap
        self._calls = 0
        self._step = 0
        self._trace_id = ""
        self._last_end = float("-inf")

    def place(self, request_id: str, at: Moment, others_in_flight: bool) -> tuple[str, str, str, int]:
        """The next call's trace id, span id, chain id and step."""
        self._calls += 1
        ids = digest(f"{self._session_id} {self._calls} {request_id}{self._nonce}", 24)
        if not self._step or (not others_in_flight and at.mono - self._last_end >= self._gap):
            # Processes that share a session have only the clock in common. Two chains never begin in one period.
            period = f"{self._session_id} {at.wall // self._gap}"
            self._step, self._trace_id = 0, digest(period, 16) if self._nonce else ids[16:]
        self._step += 1
        return self._trace_id, ids[:16], self._trace_id[:16], self._step

    def call_ended(self, at: Moment) -> None:
        if at.mono > self._last_end:
            self._last_end = at.mono
