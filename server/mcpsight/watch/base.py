"""A sink: something that follows the recordings from a position of its own, so that it holds up no other."""

from typing import Generic, Protocol, TypeVar

import msgspec

from mcpsight.log.follow import Follower, Position
from mcpsight.log.lines import TimedEvent
from mcpsight.settings import Settings
from mcpsight.watch.state import Complain, StateFile

_SAVE_EVERY = 1.0


class Worker(Protocol):
    name: str

    def step(self, now: float) -> bool:
        """True if there is more to do at once. Raises `UndeliveredError` to be tried again later."""

    def finish(self) -> None: ...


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
        self.follower = Follower(settings.logs, self.state.position, self.state.since)
        self._unsaved = True
        self._next_save = 0.0

    def step(self, now: float) -> bool:
        batch = self.follower.read()
        if batch is None:
            self.caught_up(now)
            for problem in self.follower.problems.values():
                self.complain(problem)
        else:
            self._unsaved = True
            self.take(batch, now)
        if self._unsaved and not 0 < self._next_save - now <= _SAVE_EVERY:
            self._next_save = now + _SAVE_EVERY
            self.save()
        return batch is not None

    def take(self, batch: list[TimedEvent], now: float) -> None:
        raise NotImplementedError

    def caught_up(self, now: float) -> None:
        pass

    def save(self) -> None:
        self._unsaved = False
        self._file.save()

    def finish(self) -> None:
        self.save()
