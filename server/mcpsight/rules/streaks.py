"""Clients that cannot use a server that runs: their handshakes or listings fail, or no call is answered."""

import math

import msgspec

from mcpsight.rules.liveness import GRACE, Trouble
from mcpsight.wording import counted

HANDSHAKE, LISTING, TOOL_CALL, UNREAD = "initialize", "tools/list", "tools/call", "unknown"
STEP_OF = {HANDSHAKE: HANDSHAKE, "server/discover": HANDSHAKE, LISTING: LISTING, TOOL_CALL: UNREAD, UNREAD: UNREAD}
"""By the method of a request. One that fails before the server has read it is no call, and may have no method."""
WAYS_IN = tuple(STEP_OF)
_FEWEST_FAULTS, _FEWEST_TRIES, _FEWEST_TOOLS, _FEWEST_ON_ONE_TOOL = 2, 3, 2, 10
_FEWEST_STALLED_CALLS = 5
_STEP_FAILS_FOR = 40
"""One step must fail for this long while the others work. A restart does not look like that."""
_MOST_NAMES = 10_000
_TIME_TO_RETRY = 10
"""A stdio server that has exited is not restarting, unless its client tries again at once."""


class FailureStreak(msgspec.Struct):
    """The requests that have failed since the last success, of any step or of one step."""

    first: float
    last: float
    tries: int = 0
    faults: int = 0
    """Handshakes that surely failed by the server's fault. Others were only given up by the client."""
    methods: set[str] = set()
    tools: set[str] = set()
    users: set[str] = set()
    tenants: set[str] = set()
    has_error_replies: bool = False
    """The server itself refused, so a working connection does not show that it is mended."""
    cannot_start: bool = False
    came_up: float = 0
    """When the server last came up anew."""
    place: str | None = None
    """The line at which the latest hung call waits."""

    def add(self, time: float, method: str, user: str | None, tenant: str | None, tool: str | None = None) -> None:
        self.first, self.last, self.tries = min(self.first, time), max(self.last, time), self.tries + 1
        self.methods.add(method)
        for names, name in ((self.users, user), (self.tenants, tenant), (self.tools, tool)):
            if name and len(names) < _MOST_NAMES:
                names.add(name)

    def is_ended_by(self, method: str) -> bool:
        """By a success of that method. A handshake that works does not excuse a listing that fails."""
        return method in (LISTING, TOOL_CALL) or LISTING not in self.methods

    def trouble(self, is_service: bool) -> Trouble | None:
        """The client of a stdio server tries once, so there one failure is enough."""
        if self.came_up > self.last:
            return None
        if self.methods == {TOOL_CALL}:
            is_shown = self.tries >= (_FEWEST_TRIES if len(self.tools) >= _FEWEST_TOOLS else _FEWEST_ON_ONE_TOOL)
        else:
            is_shown = self.tries >= _FEWEST_TRIES or self.faults >= (_FEWEST_FAULTS if is_service else 1)
        wait = _TIME_TO_RETRY if self.cannot_start else GRACE
        return Trouble("handshake", self.first, self.first + wait if is_shown else math.inf, self.last, self._summary)

    def trouble_of_one_step(self) -> Trouble | None:
        """Other steps work meanwhile, so it takes more failures to be sure."""
        if self.methods == {TOOL_CALL}:
            is_shown = self.tries >= _FEWEST_STALLED_CALLS and len(self.tools) >= _FEWEST_TOOLS
            summary = self._summary + (f" They wait at {self.place}." if self.place else "")
        else:
            is_shown, summary = self.tries >= _FEWEST_TRIES, f"{self._summary} Open sessions still get answers."
        if not is_shown or self.last - self.first < _STEP_FAILS_FOR:
            return None
        return Trouble("handshake", self.first, self.first + GRACE, self.last, summary, self.place)

    @property
    def _summary(self) -> str:
        if self.cannot_start:
            return "It exits before it answers its client. Check its command, and its stderr in the client's log."
        if self.methods == {TOOL_CALL}:
            return f"No call is answered: {self.tries:,} in a row failed to reach it or got no reply."
        step = "list its tools" if self.methods == {LISTING} else "connect"
        return f"Clients cannot {step}: {counted(self.tries, 'request')} failed or got no reply."

    @property
    def has_hit_many(self) -> bool:
        return self.tries >= _FEWEST_TRIES
