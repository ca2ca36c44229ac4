"""What the rules judge. `watch` keeps these up to date from the events, and `check` asks the index for them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mcpsight.rules.logql import span

HISTORY = 24 * 3600
"""How much of a tool's past makes what is usual for it."""
HISTORY_ENDS = 30 * 60
"""The history ends this long ago, so that an incident is not compared with itself."""
DAY_BEFORE = {"window": span(HISTORY), "ago": span(HISTORY_ENDS)}
RUN_WITHIN = 2 * 3600
POLLED_WITHIN = 3600
NOTICEABLE_MS = 1000


@dataclass(slots=True)
class Tally:
    """Calls that ended within some time. Those that waited for the client are not timed."""

    calls: int = 0
    failed: int = 0
    server_failed: int = 0
    timed: int = 0
    noticeable: int = 0
    """Timed calls that took longer than NOTICEABLE_MS."""
    p95_ms: float | None = None
    """It may be left out, with the two counts above, where no call is slow enough for a rule to need it."""
    causes: dict[tuple[str, str], int] = field(default_factory=dict)
    """Failures by blame and cause."""
    failed_chain: str | None = None
    slow_chain: str | None = None


@dataclass(slots=True)
class Run:
    """The server's failures since the last call that did not fail, within RUN_WITHIN."""

    length: int = 0
    seconds: float = 0
    cause: str | None = None
    chain_id: str | None = None


@dataclass(slots=True)
class Figures:
    """Of one tool, or of one method such as resources/read."""

    recent: Tally = field(default_factory=Tally)
    usual: Tally = field(default_factory=Tally)
    run: Run = field(default_factory=Run)
    is_polled: bool = False
    """An agent began to poll it within POLLED_WITHIN."""


@dataclass(slots=True)
class Admissions:
    """Requests of any kind in the window, by what the server's authentication made of them."""

    accepted: int = 0
    rejected: int = 0
    rejected_running: int = 0
    """Since the last that was accepted."""


class Reach(NamedTuple):
    """How many agents had one kind of finding on one tool."""

    agents: int
    earlier_in_hour: int
    """Findings in the hour before the window."""
    earlier_in_day: int


@dataclass(slots=True)
class ServerFigures:
    name: str
    tools: dict[str, Figures] = field(default_factory=dict)
    """By label, so that invented names add up under _other."""
    methods: dict[str, Figures] = field(default_factory=dict)
    admissions: Admissions = field(default_factory=Admissions)
    dropped: int = 0
    silent_for: float | None = None
    """Seconds since its last heartbeat, unless that told of an orderly stop."""
    reach: dict[tuple[str, str | None], Reach] = field(default_factory=dict)
    """By kind of finding and tool."""
