"""A sink follows the recordings from a position of its own. Sinks at one position can share a reader."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import islice, starmap
from typing import Any, Generic, Literal, Protocol, TypeVar

import msgspec

from mcpsight.events import Event
from mcpsight.log.files import ReadError, may_hold, recordings_so_far
from mcpsight.log.follow import Follower, Position
from mcpsight.log.lines import TimedEvent
from mcpsight.model.assembly import Assembler
from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.settings import Settings
from mcpsight.watch.state import Complain, StateFile

_SAVE_EVERY = 1.0
_BACKLOG_BATCHES = 10
_RECALLED_AT_ONCE = 1000

Seen = tuple[TimedEvent, Call | Finding | Event | None]
"""An event, and what the model makes of it: None for the start of a call, and for a repeated line."""


class Job(Protocol):
    """What one of `watch`'s threads does."""

    @property
    def name(self) -> str: ...

    def step(self, now: float) -> bool:
        """True if there is more to do at once. Raises `UndeliveredError` to be tried again later."""

    def finish(self) -> None: ...


Blindness = Literal["catching_up", "loki_unreadable", "loki_gets_nothing"]


class ReaderStatus(msgspec.Struct):
    """How far a reader has come. Other threads read it."""

    blind: Blindness | None = "catching_up"
    """Why the verdicts may be out of date."""
    judged: float | None = None
    """The time up to which everything has been read."""
    lines_read: int | None = None
    """From Loki, repeats included."""


class Progress(msgspec.Struct):
    position: Position = {}
    since: float | None = None
    """Files that end before this are not read."""


State = TypeVar("State", bound=Progress)


class Sink(Generic[State]):
    name: str

    def __init__(self, settings: Settings, first: State, complain: Complain) -> None:
        self.settings = settings
        self.complain = complain
        self._file = StateFile(settings.home, self.name, first, complain)
        self._file.save()  # Where a first start began must outlast an outage.
        self.state = self._file.value

    def recalls_from(self, now: float) -> float:
        """At a start, `recall` gets the events after this time that an earlier run has taken."""
        return now

    def recall(self, events: Iterator[Seen], now: float) -> None:
        pass

    def take(self, events: Iterator[Seen], now: float) -> None:
        """If it raises, it is called again with the rest."""
        raise NotImplementedError

    def caught_up(self, now: float, assembler: Assembler) -> None:
        pass

    def deliver(self, now: float) -> bool:
        """True if it had something to send. Nothing more is read until it has none, so such a sink reads alone."""
        return False

    def save(self) -> None:
        self._file.save()


class SinkGroup:
    """Sinks that get the same events. A bug in one, or an event that it cannot take, stops nothing else."""

    def __init__(self, *sinks: Sink[Any]) -> None:
        self.sinks = sinks
        self._assembler = Assembler()

    def hand_out(self, batch: list[TimedEvent], now: float, recalled: bool = False) -> None:
        seen = list(zip(batch, starmap(self._assembler.see, batch), strict=True))
        for sink in self.sinks:
            events = iter(seen)
            for _ in range(len(seen) + 1):
                if _succeeds(sink, partial(sink.recall if recalled else sink.take, events, now)):
                    break

    def caught_up(self, now: float) -> None:
        for sink in self.sinks:
            _succeeds(sink, partial(sink.caught_up, now, self._assembler))

    def save(self) -> None:
        for sink in self.sinks:
            sink.save()


def _succeeds(sink: Sink[Any], work: Callable[[], None]) -> bool:
    try:
        work()
    except Exception as fault:
        sink.complain(bug_report(sink.name, fault))
        return False
    return True


class Reader:
    """Reads each line of the recordings once, for sinks that are at the same position."""

    def __init__(self, *sinks: Sink[Any]) -> None:
        self.name = ", ".join(sink.name for sink in sinks)
        self.sinks = sinks
        self.status = ReaderStatus()
        self._group = SinkGroup(*sinks)
        first = sinks[0]
        for sink in sinks:
            sink.state.position = first.state.position
        since = min(sink.state.since or 0 for sink in sinks) or None
        self._follower = Follower(first.settings.logs, first.state.position, since)
        self._complain = first.complain
        self._has_recalled = False
        self._unsaved_batches = 1
        self._next_save = 0.0

    def step(self, now: float) -> bool:
        if not self._has_recalled:
            self._has_recalled = True
            self._recall(now)
        if any(sink.deliver(now) for sink in self.sinks):
            return True
        batch = self._follower.read()
        if batch is None:
            self._group.caught_up(now)
            self.status.blind, self.status.judged = None, now
            for problem in self._follower.problems.values():
                self._complain(problem)
        else:
            self._unsaved_batches += 1
            self._group.hand_out(batch, now)
        has_read_a_backlog = batch is None and self._unsaved_batches > _BACKLOG_BATCHES
        if has_read_a_backlog or (self._unsaved_batches and not 0 < self._next_save - now <= _SAVE_EVERY):
            self._next_save = now + _SAVE_EVERY
            self.finish()
        return batch is not None or any(sink.deliver(now) for sink in self.sinks)

    def finish(self) -> None:
        self._unsaved_batches = 0
        self._group.save()

    def _recall(self, now: float) -> None:
        if (since := min(sink.recalls_from(now) for sink in self.sinks)) < now:
            behind = self._follower.behind(since)
            while batch := list(islice(behind, _RECALLED_AT_ONCE)):
                self._group.hand_out(batch, now, recalled=True)


def bug_report(name: str, fault: Exception) -> str:
    # Only the class: an exception's text may hold a URL.
    return f"{name}: {type(fault).__name__}. That is a bug in mcpsight. Please report it."


def shared_readers(sinks: Sequence[Sink[Any]]) -> list[Reader]:
    """One for each group of sinks that have the same lines ahead of them."""
    try:
        files = recordings_so_far(sinks[0].settings.logs)
    except ReadError:  # The readers will say so.
        files = []
    groups: dict[object, list[Sink[Any]]] = {}
    for sink in sinks:
        since = datetime.fromtimestamp(sink.state.since or 0, UTC)
        wanted = tuple(file for file in files if may_hold(file, since))
        groups.setdefault((wanted, msgspec.json.encode(sink.state.position, order="sorted")), []).append(sink)
    return [Reader(*group) for group in groups.values()]
