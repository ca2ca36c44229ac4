"""Writes each finished chain that has a failure to chains/, as `mcpsight chains ID --json` tells it."""

import json
import os
import re
import time
from collections import defaultdict
from datetime import UTC, datetime

import msgspec

from mcpsight.events import DiagnosisEvent
from mcpsight.hashing import digest
from mcpsight.log.files import ReadError, recordings_so_far
from mcpsight.log.home import replace
from mcpsight.log.lines import TimedEvent
from mcpsight.query.chains import MOST_STEPS
from mcpsight.query.database import Scanner
from mcpsight.query.story import story
from mcpsight.settings import Settings
from mcpsight.watch.base import Progress, Sink
from mcpsight.watch.delivery import UndeliveredError
from mcpsight.watch.open_chains import Chain, OpenChains
from mcpsight.watch.state import Complain

_DAY = 86400
_STEPS_AT_ONCE = 20_000
# The steps are read from the files again, which takes longer as the day's file grows.
_REST_PER_SECOND_OF_WORK = 5
_OF_CHAINS = "(json->>'chain_id') IN (SELECT unnest($ids))"


class _State(Progress):
    chains: OpenChains = msgspec.field(default_factory=OpenChains)
    due: dict[str, Chain] = msgspec.field(default_factory=dict)


def _file_name(chain_id: str) -> str:
    safe = re.fullmatch(r"[\w-]{1,64}", chain_id, re.ASCII)
    return f"chains/{chain_id if safe else digest(chain_id)}.json"


class ChainFiles(Sink[_State]):
    name = "chains"

    def __init__(self, settings: Settings, complain: Complain) -> None:
        super().__init__(settings, _State(), complain)
        self._rest_until = 0.0

    def take(self, batch: list[TimedEvent], now: float) -> None:
        chains = self.state.chains
        for at, event in batch:
            chains.see(at, event)
            if isinstance(event, DiagnosisEvent) and event.chain_id:
                chains.finished.append(Chain(event.chain_id, event.server, event.session_id, at, at, False))
        self._note_finished(min(batch[-1].time, now) if batch else 0)

    def caught_up(self, now: float) -> None:
        self._note_finished(now)
        if self.state.due and time.monotonic() >= self._rest_until:
            began = time.monotonic()
            while self.state.due:
                self._write_some()
            self._rest_until = time.monotonic() + (time.monotonic() - began) * _REST_PER_SECOND_OF_WORK

    def _note_finished(self, clock: float) -> None:
        self.state.chains.time_passed(clock, self.settings.chain_gap)
        for chain in self.state.chains.take_finished():
            if not chain.from_its_start:
                chain.start -= _DAY
            written = not chain.from_its_start and (self.settings.home / _file_name(chain.id)).exists()
            if chain.steps > MOST_STEPS and chain.failures:
                self.complain(f"chain {chain.id[:64]} has over {MOST_STEPS:,} steps, so it gets no file.")
            elif chain.failures or written:
                self.state.due[chain.id] = chain

    def _write_some(self) -> None:
        some, steps = [], 0
        for chain in self.state.due.values():
            some.append(chain)
            if (steps := steps + chain.steps + 1) > _STEPS_AT_ONCE:
                break
        span = min(chain.start for chain in some), max(chain.end for chain in some)
        since, until = (datetime.fromtimestamp(min(max(moment, 0), time.time()), UTC) for moment in span)
        by_chain = defaultdict(list)
        try:
            with Scanner(recordings_so_far(self.settings.logs)) as scanner:
                for entry in scanner.entries(_OF_CHAINS, since, until, ids=[chain.id for chain in some]):
                    by_chain[getattr(entry.event, "chain_id", None)].append(entry)
            for chain in some:
                if told := story(chain.id, by_chain[chain.id]):
                    del told["other_calls"], told["findings"]  # Only the chain's own events were read.
                    replace(self.settings.home, _file_name(chain.id), json.dumps(told, indent=2).encode() + b"\n")
                    os.utime(self.settings.home / _file_name(chain.id), (chain.end, chain.end))  # For `prune`.
                del self.state.due[chain.id]
        except ReadError as error:
            raise UndeliveredError(str(error).rstrip(".")) from None
        except OSError as error:
            raise UndeliveredError(f"cannot write to {self.settings.home / 'chains'}: {error.strerror}") from None
        self.save()
