"""Keeps requests back until the server lets them in: one that it refuses for its token or session is no call."""

from collections.abc import Callable, Hashable

from mcpsight.events import Moment
from mcpsight.record.taps.threaded import Link
from mcpsight.settings import Settings

_TICK = 0.1
# A server that answers in plain JSON sends its status only with the result. One that refuses does so long before this.
_LONGEST_HOLD = 3.0


class HeldRequests:
    def __init__(self, settings: Settings) -> None:
        limits = [settings.for_tool(*scope).hung_after for scope in [(None, None), *settings.overrides]]
        self._hold = min(_LONGEST_HOLD, min(limits) / 2)  # A call must be on record before it can be hung.
        self._held: dict[Link, dict[Hashable, tuple[Moment, Callable[[], None]]]] = {}
        self._next_tick = 0.0

    @property
    def poll_interval(self) -> float | None:
        return _TICK if self._held else None

    def hold(self, link: Link, exchange: Hashable, at: Moment, record: Callable[[], None]) -> None:
        self._held.setdefault(link, {})[exchange] = at, record

    def admit(self, link: Link) -> None:
        """All of a conversation's requests at once, so that they are recorded in their order, and a batch as one."""
        for _, record in self._held.pop(link, {}).values():
            record()

    def drop(self, link: Link, exchange: Hashable) -> None:
        held = self._held.get(link, {})
        if held.pop(exchange, None) and not held:
            del self._held[link]

    def advance(self, at: Moment) -> None:
        if self._held and at.mono >= self._next_tick:
            self._next_tick = at.mono + _TICK / 2
            for link, held in list(self._held.items()):
                since, _ = next(iter(held.values()))
                if at.mono - since.mono >= self._hold:
                    self.admit(link)
