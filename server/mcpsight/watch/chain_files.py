"""Writes the newest finished chains that have a failure to chains/, as `mcpsight chains ID --json` tells them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from mcpsight.events import DiagnosisEvent, FindingEvent, LogEvent, SessionEvent
from mcpsight.hashing import digest
from mcpsight.log.files import ReadError, recordings_so_far
from mcpsight.log.home import replace
from mcpsight.log.lines import TimedEvent
from mcpsight.model.assembly import Assembler, assemble
from mcpsight.model.calls import Call
from mcpsight.model.chains import Chain, chains_of
from mcpsight.model.documents import chain_document
from mcpsight.model.open_chains import OpenChain, OpenChains
from mcpsight.settings import Settings
from mcpsight.watch.base import Progress, Seen, Sink
from mcpsight.watch.state import Complain

MOST_FILES = 1000
_SHARE_OF_RECORDINGS = 0.1
_ALWAYS_ALLOWED_BYTES = 1024 * 1024
_BLOCK_BYTES = 4096
_MOST_STEPS = 10_000
_MOST_IN_MEMORY = 200
"""A chain with more steps or events is read from the index instead."""
_DAY = 86400
# A recorder that was killed ends neither its calls nor its session.
_GIVE_UP_AFTER = 3600
_RETRY_AFTER = 60
_CHAINS_SWEPT_A_BATCH = 200
"""On average. A sweep looks at every chain in memory, so with more of them it comes less often."""


class _State(Progress):
    chains: OpenChains = msgspec.field(default_factory=OpenChains)
    """Only an older version's state has any. Those with a failure move to `due`."""
    due: dict[str, OpenChain] = msgspec.field(default_factory=dict)
    """The chains to write when they have finished, the oldest first."""
    written: dict[str, int] = msgspec.field(default_factory=dict)
    """The bytes that each takes on the disk, the oldest first. No other file is ever deleted here."""


def _file_name(chain_id: str) -> str:
    safe = re.fullmatch(r"[\w-]{1,64}", chain_id, re.ASCII)
    return f"chains/{chain_id if safe else digest(chain_id)}.json"


class ChainFiles(Sink[_State]):
    name = "chains"

    def __init__(self, settings: Settings, complain: Complain) -> None:
        super().__init__(settings, _State(), complain)
        state = self.state
        state.due |= {chain.id: chain for chain in state.chains.by_session.values() if chain.failures}
        state.chains = OpenChains()
        self._calls: defaultdict[str, list[Call]] = defaultdict(list)
        self._events: defaultdict[str, list[TimedEvent]] = defaultdict(list)
        self._ended_sessions: set[str | None] = set()
        self._batches_since_sweep = 0
        self._next_write = 0.0

    def recalls_from(self, now: float) -> float:
        """The reader needs the last hour to know which calls are still open."""
        return now - _GIVE_UP_AFTER

    def take(self, events: Iterator[Seen], now: float) -> None:
        calls, due, written, time = self._calls, self.state.due, self.state.written, 0.0
        for entry, seen in events:
            if type(seen) is Call:
                if chain_id := seen.chain_id:
                    calls[chain_id].append(seen)
                    if seen.is_error or chain_id in due or chain_id in written:
                        self._mark_due(chain_id, seen.server, seen.session_id, seen.started, seen.time)
                time = seen.time
            elif seen is not None:
                self._note(entry)
        self._batches_since_sweep += 1
        if time and self._batches_since_sweep > len(calls) // _CHAINS_SWEPT_A_BATCH:
            self._batches_since_sweep = 0
            self._sweep(min(time, now))

    def _note(self, entry: TimedEvent) -> None:
        time, event = entry
        if isinstance(event, SessionEvent) and event.phase == "end":
            self._ended_sessions.add(event.session_id)
        elif isinstance(event, FindingEvent | LogEvent | DiagnosisEvent) and event.chain_id:
            self._events[event.chain_id].append(entry)
            if event.chain_id in self.state.written and event.chain_id not in self.state.due:
                self._mark_due(event.chain_id, event.server, event.session_id, time, time)

    def _mark_due(self, chain_id: str, server: str, session_id: str | None, start: float, end: float) -> None:
        due = self.state.due
        chain = due[chain_id] = (
            due.pop(chain_id) if chain_id in due else OpenChain(chain_id, server, session_id, start, end, False)
        )
        chain.end = max(chain.end, end)
        if len(due) > MOST_FILES:
            del due[next(iter(due))]

    def _sweep(self, clock: float) -> None:
        """Forgets the steps of chains that ended well."""
        due, idle_since = self.state.due, clock - self.settings.chain_gap - 1
        for chain_id, calls in list(self._calls.items()):
            is_long = len(calls) > _MOST_IN_MEMORY or len(self._events.get(chain_id, ())) > _MOST_IN_MEMORY
            if is_long or (calls[-1].time < idle_since and chain_id not in due):
                del self._calls[chain_id]
                self._events.pop(chain_id, None)
        for chain_id, events in list(self._events.items()):
            if chain_id not in self._calls and events[-1].time < clock - _DAY:
                del self._events[chain_id]
        self._ended_sessions &= {chain.session_id for chain in due.values()}

    def caught_up(self, now: float, assembler: Assembler) -> None:
        gap = self.settings.chain_gap + 1
        idle = [c for c in self.state.due.values() if now - c.end >= gap or c.session_id in self._ended_sessions]
        if not idle or 0 < self._next_write - now <= _RETRY_AFTER:
            return
        unended = assembler.unended()
        running = {call.chain_id for call in unended if now - call.time < _GIVE_UP_AFTER}
        finished = [chain for chain in idle if chain.id not in running or chain.session_id in self._ended_sessions]
        if not finished:
            return
        try:
            self._write(finished, {call.chain_id for call in unended})
        except (ReadError, OSError) as error:
            self._next_write = now + _RETRY_AFTER
            folder = self.settings.home / "chains"
            problem = f"cannot write to {folder}: {error.strerror}." if isinstance(error, OSError) else error
            self.complain(f"{self.name}: {problem} It will be tried again.")
        self.save()

    def _write(self, finished: list[OpenChain], with_unended: set[str | None]) -> None:
        """The newest first, so that none is made only to be deleted."""
        recordings = sum(file.stat().st_size for file in recordings_so_far(self.settings.logs))
        allowed = room = max(_ALWAYS_ALLOWED_BYTES, recordings * _SHARE_OF_RECORDINGS)
        sizes, written = {}, self.state.written
        try:
            for chain in self._assembled(finished[::-1], with_unended):
                if len(chain.steps) > _MOST_STEPS:
                    self.complain(f"chain {chain.chain_id[:64]} has over {_MOST_STEPS:,} steps, so it gets no file.")
                    continue
                sizes[chain.chain_id] = size = self._write_one(chain)
                if (room := room - size) < 0:
                    break
        finally:
            for chain_id in reversed(sizes):
                written.pop(chain_id, None)
                written[chain_id] = sizes[chain_id]
        for each in finished:
            for by_chain in (self.state.due, self._calls, self._events):
                by_chain.pop(each.id, None)
        used = sum(written.values())
        while len(written) > MOST_FILES or (used > allowed and len(written) > 1):
            used -= written.pop(oldest := next(iter(written)))
            with suppress(FileNotFoundError):
                (self.settings.home / _file_name(oldest)).unlink()

    def _assembled(self, finished: list[OpenChain], with_unended: set[str | None]) -> Iterator[Chain]:
        """From memory where that has every step, which spares indexing the day."""
        partly_known = []
        for each in finished:
            calls = self._calls.get(each.id, [])
            is_whole = calls and {call.step for call in calls} == set(range(1, len(calls) + 1))
            if is_whole and each.id not in with_unended:
                yield from chains_of(assemble(self._events.get(each.id, []), calls))
            else:
                partly_known.append(each)
        if partly_known:
            from mcpsight.query.chains import with_ids  # DuckDB is slow to load, and seldom needed here.
            from mcpsight.query.recordings import Recordings
            from mcpsight.query.selection import Selection

            since = datetime.fromtimestamp(max(0, min(each.start for each in partly_known) - _DAY), UTC)
            with Recordings([], Selection(since=since), self.settings.home) as recordings:
                yield from reversed(with_ids(recordings, [each.id for each in partly_known]))

    def _write_one(self, chain: Chain) -> int:
        name, told = _file_name(chain.chain_id), chain_document(chain)
        for key in ("other_calls", "findings", "failed_requests", "gaps"):
            told.pop(key, None)  # These would be incomplete, since only the chain's own events were read.
        content = msgspec.json.format(msgspec.json.encode(told)) + b"\n"
        replace(self.settings.home, name, content)
        os.utime(self.settings.home / name, (chain.ended, chain.ended))  # For `prune`.
        return -(-len(content) // _BLOCK_BYTES) * _BLOCK_BYTES
