"""Tells an agent's next attempt from a call that was sent alongside the last one, or by somebody else."""

import msgspec

from mcpsight.record.protocol.calls import LiveCall

_SHORTEST_THOUGHT = 1.0
_AT_ONCE = 0.15
_LARGEST_BATCH = 25


class Attempt(msgspec.Struct, gc=False):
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
    follows_a_pause: bool
    """A model may have read the previous answer before it sent this call."""
    is_among_agents: bool
    """Several agents seem to be using the session at once."""

    def was_sent_with(self, call: LiveCall) -> bool:
        """Whether `call` is of the same batch, so that the agent sent it without knowing this answer."""
        if call.turn is not None:
            return call.turn == self.turn
        return call.ids.chain_id == self.chain_id and call.ids.step <= self.latest_step

    def is_other_client(self, later: "Attempt") -> bool:
        """A client counts its ids up. Stateless clients that share a token look like one, but each counts alone."""
        if self.request_number is None or later.request_number is None:
            return False
        return later.request_number <= self.request_number


class Attempts:
    """Live traffic does not show a model's turns, so this works them out from the order and pace of the calls."""

    def __init__(self, may_be_shared: bool) -> None:
        self._may_be_shared = may_be_shared
        self._ended = 0
        self._latest_step = 0
        self._last_end: float | None = None
        self._burst = 0
        self._room_in_burst = 0
        self._several_agents_until = float("-inf")

    def call_started(self, call: LiveCall, other: LiveCall | None) -> None:
        """`other` is the latest call that was still open."""
        self._latest_step = call.ids.step
        # One agent sends a call once, and waits for all answers of a batch before it sends more.
        if other and call.started.mono - other.started.mono < call.thresholds.loop_window:
            is_twin = (other.tool_name, other.args_hash) == (call.tool_name, call.args_hash)
            if is_twin or (self._last_end is not None and other.started.mono < self._last_end):
                self._several_agents_until = call.started.mono + call.thresholds.loop_window

    def call_ended(self, call: LiveCall, now: float) -> Attempt:
        self._ended += 1
        ids, started = call.ids, call.started.mono
        pause = 0 if self._last_end is None else started - self._last_end
        self._last_end = ended = max(now, started)
        # Many clients send a batch one call after another, after a pause in which the model wrote it.
        if pause < _AT_ONCE and self._room_in_burst:
            self._room_in_burst -= 1
        else:
            self._burst += 1
            self._room_in_burst = _LARGEST_BATCH - 1 if pause >= _SHORTEST_THOUGHT else 0
        # A client that lost its connection may start counting again, and is no stranger for that.
        is_counted = self._may_be_shared and call.outcome != "transport_error" and ids.request_id.isdecimal()
        return Attempt(
            self._ended,
            started,
            ended,
            call.turn,
            ids.chain_id,
            self._latest_step,
            int(ids.request_id) if is_counted else None,
            self._burst,
            pause >= _AT_ONCE or call.turn is not None,
            now < self._several_agents_until,
        )
