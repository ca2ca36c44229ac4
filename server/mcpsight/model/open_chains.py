"""Knows, from the events alone, which chains are still going and when each has finished."""

import msgspec

from mcpsight.events import CallEvent, Event, SessionEvent

# A recorder that was killed ends neither its calls nor its session.
_GIVE_UP_AFTER = 3600
# One process begins a new chain only after a pause. A chain that begins sooner is another worker's.
_SHORTEST_PAUSE = 10


class OpenChain(msgspec.Struct):
    id: str
    server: str
    session_id: str | None
    start: float
    end: float
    from_its_start: bool
    """False if it was taken for finished before, or began before the first event that was read."""
    steps: int = 0
    failures: int = 0
    own_trace: str | None = None
    """Its trace, if a call came with no `traceparent`."""
    running: dict[str, float] = {}
    """When each open call began, by span."""


class OpenChains(msgspec.Struct):
    by_session: dict[str, OpenChain] = {}
    """A second chain of one session, which another worker recorded, is under its own id."""
    finished: list[OpenChain] = []

    def see(self, time: float, event: Event) -> float | None:
        """For the end of a call, returns when it began."""
        if isinstance(event, SessionEvent) and event.phase == "end" and event.session_id in self.by_session:
            self.finished.append(self.by_session.pop(event.session_id))
        if not isinstance(event, CallEvent):
            return None
        start = time - (event.duration_ms or 0) / 1000
        if not event.chain_id:
            return start
        key = event.chain_id if event.chain_id in self.by_session else event.session_id or event.chain_id
        chain = self.by_session.get(key)
        if chain and chain.id != event.chain_id and time - chain.end < _SHORTEST_PAUSE:
            key, chain = event.chain_id, None
        if chain is None or chain.id != event.chain_id:
            self.finished += [chain] if chain else []
            first = event.step == 1 and event.direction == "request"
            chain = self.by_session[key] = OpenChain(event.chain_id, event.server, event.session_id, start, time, first)
        chain.end = max(chain.end, time)
        if not event.parent_span_id:
            chain.own_trace = event.trace_id
        if event.direction == "request":
            chain.running[event.span_id or ""] = time
            return None
        chain.steps += 1
        chain.failures += bool(event.is_error)
        return chain.running.pop(event.span_id or "", start)

    def time_passed(self, now: float, gap: float) -> None:
        for key, chain in list(self.by_session.items()):
            if now - chain.end >= (max(gap, _GIVE_UP_AFTER) if chain.running else gap + 1):
                self.finished.append(self.by_session.pop(key))

    def take_finished(self) -> list[OpenChain]:
        finished, self.finished = self.finished, []
        return finished
