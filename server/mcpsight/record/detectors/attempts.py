"""Tells an agent's next attempt from a call that was sent alongside the last one, or by somebody else."""

from typing import NamedTuple

from mcpsight.record.protocol.calls import LiveCall

_SHORTEST_THOUGHT = 1.0
_AT_ONCE = 0.15
_LARGEST_BATCH = 25


class Bursts:
    """Many clients send a model's batch one call after another, and live traffic does not show turns."""

    def __init__(self) -> None:
        self._last_end: float | None = None
        self._number = 0
        self._room = 0

    def number_for(self, started: float, ended: float) -> int:
        pause = 0 if self._last_end is None else started - self._last_end
        self._last_end = ended
        # A batch comes after a pause in which a model wrote it. A program that never pauses sends none.
        if pause < _AT_ONCE and self._room:
            self._room -= 1
        else:
            self._number += 1
            self._room = _LARGEST_BATCH - 1 if pause >= _SHORTEST_THOUGHT else 0
        return self._number


class Attempt(NamedTuple):
    number: int
    """Its place among the session's ended calls."""
    started: float
    ended: float
    turn: str | None
    chain_id: str
    latest_step: int
    """The last step of its chain that had started when it ended."""
    request_number: int | None
    """Its request's id, where clients may share a session and that id is a number."""
    burst: int
    """The same for calls that followed each other too quickly for a model to have read the answers."""

    def was_sent_with(self, call: LiveCall) -> bool:
        """Whether `call` is of the same batch, so that the agent sent it without knowing this answer."""
        if call.turn is not None:
            return call.turn == self.turn
        return call.ids.chain_id == self.chain_id and call.ids.step <= self.latest_step

    def is_anothers_than(self, later: "Attempt") -> bool:
        """A client counts its ids up. Stateless clients that share a token look like one, but each counts alone."""
        if self.request_number is None or later.request_number is None:
            return False
        return later.request_number <= self.request_number
