"""Feeds the evaluator, keeps its state on disk, and turns each alert that begins or ends into a notice."""

import math
from collections.abc import Callable, Iterator

import msgspec

from mcpsight.model.assembly import Assembler
from mcpsight.rules import BY_NAME
from mcpsight.rules.alert import Alert
from mcpsight.rules.evaluator import Evaluator, Memory, State
from mcpsight.rules.finding_memory import WEEK
from mcpsight.settings import Settings
from mcpsight.watch.alerts.notices import Notice, notice_of
from mcpsight.watch.alerts.upgrade import OldState, upgrade
from mcpsight.watch.base import Seen, Sink
from mcpsight.watch.state import Complain, StateFile

_SAVE_MEMORY_EVERY = 900


class _Saved(OldState):
    alerts: State | None = None


class Incidents(Sink[_Saved]):
    name = "incidents"

    def __init__(
        self,
        settings: Settings,
        began: float,
        tell: Callable[[list[Notice]], None],
        complain: Complain,
        name: str = "incidents",
    ) -> None:
        """`name` is that of its files in the home folder's watch/."""
        self.name = name
        super().__init__(settings, _Saved(since=began - WEEK, alerts=State(began, math.floor(began))), complain)
        self._memory = StateFile(settings.home, f"{name}-baselines", Memory(), complain)
        memory = self._memory.value
        state = self.state.alerts = self.state.alerts or upgrade(self.state, memory, began)
        state.clock = min(state.clock, math.floor(began))
        state.incidents = {key: each for key, each in state.incidents.items() if each.alert.rule in BY_NAME}
        memory.until = min(memory.until, began)
        self._evaluator = Evaluator(settings, state, memory)
        self._tell = tell
        self._memory_saved = -math.inf
        self._publish()

    @property
    def clock(self) -> float:
        """The time up to which events have been judged."""
        return self._evaluator.state.clock

    def firing(self) -> list[Alert]:
        """The alerts that have been told and still hold. Any thread may ask."""
        return self._firing

    def servers(self) -> list[str]:
        return self._servers

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        self._evaluator.configure(settings)

    def recalls_from(self, now: float) -> float:
        return self._evaluator.recalls_from

    def recall(self, events: Iterator[Seen], now: float) -> None:
        self._evaluator.add_lines(events, now, are_new=False)

    def take(self, events: Iterator[Seen], now: float) -> None:
        self._evaluator.add_lines(events, now)
        self._publish()

    def caught_up(self, now: float, assembler: Assembler) -> None:
        was_first_read = self._evaluator.state.reads_backlog
        self._evaluator.advance(now)
        self._publish()
        if was_first_read:
            self.save()
        if not 0 <= now - self._memory_saved < _SAVE_MEMORY_EVERY:
            self._memory_saved = now
            self._memory.save()

    def blind(self, now: float) -> None:
        """In place of `caught_up`, while events cannot be read."""
        self._evaluator.advance_blind(now)
        self._publish()

    def _publish(self) -> None:
        """The outboxes are saved first, so a kill in between repeats a notice and loses none."""
        self._firing = [msgspec.structs.replace(alert) for alert in self._evaluator.firing()]
        self._servers = self._evaluator.servers
        if changes := self._evaluator.changes():
            self._tell([notice_of(*change) for change in changes])
            self.save()
