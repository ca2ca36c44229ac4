"""Tells an agent's next attempt from a call that was sent alongside the last one, or by somebody else."""

from typing import NamedTuple

from mcpsight.record.protocol.calls import LiveCall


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
