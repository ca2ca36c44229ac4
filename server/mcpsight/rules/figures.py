"""What the rules judge: one server's window, and the baseline that it is compared with."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from mcpsight.model.calls import Call

MINUTE, HOUR, DAY = 60, 3600, 86400
RUN_WITHIN = 2 * HOUR
LONGEST_RUN = 500
POLLED_WITHIN = HOUR
NOTICEABLE_MS = 1000


def took_ms(call: Call) -> float | None:
    """The call's own time: less what it waited for a blocked event loop. None if it waited for the client."""
    if call.waited or call.duration_ms is None:
        return None
    return max(0.0, call.duration_ms - call.blocked_ms) if call.blocked_ms else call.duration_ms


class CallCounts(NamedTuple):
    calls: int = 0
    failed: int = 0
    server_failed: int = 0


class CallerCounts(NamedTuple):
    users: int = 0
    tenants: int = 0


class Calls(Protocol):
    """One tool's calls in the window. A rule asks for single calls only once the counts have passed its limit."""

    counts: CallCounts
    timed: int
    p95_ms: float | None
    """With `timed`, it may be left out where too few calls are slow for a rule to need it."""

    def failures(self) -> Sequence[Call]:
        """Oldest first."""

    def slower_than(self, milliseconds: float) -> Sequence[Call]: ...

    def corrected_chains(self) -> Collection[str | None]:
        """Those in which a retry with changed arguments succeeded."""

    def users(self) -> Collection[str]: ...


class Past(Protocol):
    def usual(self) -> CallCounts: ...

    def usual_p95(self) -> tuple[int, float | None]:
        """How many calls were timed, and their 95th percentile in ms."""

    def latest(self, seconds: float) -> CallCounts:
        """The calls of about so many seconds until now."""


class WindowFigures(NamedTuple):
    """Of one tool, or of one method such as resources/read."""

    recent: Calls
    past: Past
    run: Sequence[Call] = ()
    """The server's failures since the last call that did not fail, within RUN_WITHIN and LONGEST_RUN."""
    pollers: Collection[str] = ()
    """The agents that began to poll it within POLLED_WITHIN."""


class Admissions(NamedTuple):
    """Requests of any kind in the window, by what the server's authentication made of them."""

    rejected: Sequence[Call] = ()
    last_accepted: float = 0
    accepted: Callable[[], int] = int


class Spread(NamedTuple):
    """How many agents had one kind of finding on one tool in the window."""

    agents: int
    earlier_in_hour: int
    """Findings in the hour before the window."""
    earlier_in_day: int


@dataclass(slots=True)
class ServerFigures:
    name: str
    tools: dict[str, WindowFigures] = field(default_factory=dict)
    """By label, so that invented names add up under _other."""
    methods: dict[str, WindowFigures] = field(default_factory=dict)
    admissions: Admissions = field(default_factory=Admissions)
    dropped: int = 0
    unrecorded_for: float = 0
    """For how many seconds its recorder has been silent while the server passed its probe."""
    reach: dict[tuple[str, str | None], Spread] = field(default_factory=dict)
    """By kind of finding and tool."""


def added(counts: Collection[CallCounts]) -> CallCounts:
    return CallCounts(*map(sum, zip(*counts, strict=True)))


def agent_of(call: Call) -> str:
    return call.agent_id or call.session_id or ""
