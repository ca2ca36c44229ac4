"""Clients that do not get as far as a tool: their handshakes fail, or nothing at all answers them."""

import math

import msgspec

from mcpsight.rules.liveness import GRACE, Trouble
from mcpsight.wording import counted

LISTING, TOOL_CALL = "tools/list", "tools/call"
HANDSHAKES = ("initialize", "server/discover", LISTING)
WAYS_IN = (*HANDSHAKES, TOOL_CALL, "unknown")
"""A request that fails before the server has read it is no call, and may have no method."""
_FEWEST_FAULTS, _FEWEST_TRIES, _FEWEST_TOOLS, _FEWEST_ON_ONE_TOOL = 2, 3, 2, 10
_MOST_NAMES = 10_000
_TIME_TO_RETRY = 10
"""A stdio server that has exited is not restarting, unless its client tries again at once."""


class Lockout(msgspec.Struct):
    """The requests that have failed since a client last got through."""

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
            summary = f"No call is answered: {self.tries:,} in a row failed to reach it or got no reply."
        else:
            is_shown = self.tries >= _FEWEST_TRIES or self.faults >= (_FEWEST_FAULTS if is_service else 1)
            step = "list its tools" if self.methods == {LISTING} else "connect"
            summary = f"Clients cannot {step}: {counted(self.tries, 'request')} failed or got no reply."
        if self.cannot_start:
            summary = "It exits before it answers its client. Check its command, and its stderr in the client's log."
        wait = _TIME_TO_RETRY if self.cannot_start else GRACE
        return Trouble("handshake", self.first, self.first + wait if is_shown else math.inf, self.last, summary)

    @property
    def has_hit_many(self) -> bool:
        return self.tries >= _FEWEST_TRIES
