"""What the long-lived taps share: one thread that records many conversations, behind a bounded backlog."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial

from mcpsight.events import Moment
from mcpsight.record.protocol.identity import client_info, conversation_key
from mcpsight.record.protocol.messages import Json
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.protocol.session import Origin, Session
from mcpsight.record.recorder import Recorder
from mcpsight.record.stderr import warn
from mcpsight.record.taps.backlog import Backlog

_IDLE_SECONDS = 1800
_SWEEP_SECONDS = 60
_TIME_TO_FINISH = 5.0
_FLUSH_SECONDS = 0.1


class Link:
    """One conversation. Apart from its making, only the tap's thread touches it."""

    def __init__(self, transport: str) -> None:
        self.transport = transport
        self.recorder: Recorder | None = None
        self.session: Session | None = None
        self.last_used = 0.0
        self.open_exchanges = 0
        self.expires = False
        """Whether it ends by going idle, since no client may ever close it."""
        self.leaving = False
        """Whether the client has asked to end it."""
        self.closed = False


def caller_key(params: Json, authorization: str | bytes | None, address: str | None) -> Hashable:
    """Groups requests that come with no session: by chat, else by client; and by credentials and address."""
    return hash((repr(conversation_key(params) or client_info(params).get("name")), authorization, address))


class ThreadedTap:
    def __init__(self, kind: str, make_recorder: Callable[[], Recorder], max_expiring: int) -> None:
        self._kind, self._make_recorder, self._max_expiring = kind, make_recorder, max_expiring
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._backlog: Backlog[Callable[[], object]] = Backlog()
        self._unstarted = threading.Lock()
        self._recorders: list[Recorder] = []
        self._links: dict[Link, None] = {}
        self._expiring: OrderedDict[Hashable, Link] = OrderedDict()
        self._missed = 0

    def link_for(self, key: Hashable, transport: str) -> Link:
        """The conversation that `key` names. A tap calls this from one thread only."""
        link = self._expiring.get(key)
        if link is None or link.closed:
            link = self._expiring[key] = Link(transport)
            link.expires = True
        self._expiring.move_to_end(key)
        if len(self._expiring) > self._max_expiring:
            self._backlog.put(partial(self.retire, self._expiring.popitem(last=False)[1]))
        return link

    # On the traffic's side.

    def submit(self, job: Callable[[], object], size: int = 0) -> bool:
        """False if it was dropped, as only a job with a size can be."""
        if size and self._backlog.is_full:
            self._missed += 1
            return False
        if missed := self._missed:
            self._missed = 0
            self._backlog.put(lambda: self.recorder.missed(missed, Moment.now()))
        self._backlog.put(job, size)
        if not self._unstarted.locked() and self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._work, name="mcpsight", daemon=True).start()
        return True

    def finish(self) -> None:
        if self._unstarted.locked():
            done = threading.Event()
            self.submit(self._finish)
            self.submit(done.set)
            if not done.wait(_TIME_TO_FINISH):
                warn("recording had fallen behind when the process ended, so its last events are missing.")

    # On the tap's thread.

    @property
    def recorder(self) -> Recorder:
        if not self._recorders:
            self._recorders.append(self._make_recorder())
        return self._recorders[0]

    def session_of(self, link: Link, at: Moment) -> tuple[Recorder, Session]:
        if link.recorder is None or link.session is None or link not in self._links:
            link.recorder, origin = self._origin(link)
            link.session = link.recorder.open(origin, at)
            self._links[link] = None
        link.last_used = at.mono
        return link.recorder, link.session

    def is_open(self, link: Link) -> bool:
        return link in self._links

    def end(self, link: Link, failure: Exit | None, at: Moment) -> None:
        link.closed = True
        if link.recorder and link.session and link in self._links:
            if failure is None:
                link.session.client_left()
            link.recorder.close(link.session, failure or Exit(), at)
            del self._links[link]

    def retire(self, link: Link) -> None:
        """Ends a conversation, once nothing in it is open."""
        link.closed = True
        if not (link.open_exchanges or (link.session and link.session.is_busy)):
            self.end(link, None, Moment.now())

    def advance(self, at: Moment) -> None:
        for recorder in self._recorders:
            recorder.advance(at)

    def _origin(self, link: Link) -> tuple[Recorder, Origin]:
        return self.recorder, Origin(os.urandom(8).hex(), self._kind, link.transport)

    def _patience(self) -> float | None:
        waits = [recorder.patience for recorder in self._recorders] + [_SWEEP_SECONDS if self._expiring else None]
        return min(filter(None, waits), default=None)

    def _work(self) -> None:
        next_sweep = 0.0
        while True:
            before, cpu_before = Moment.now(), time.process_time()
            jobs = self._backlog.take(self._patience())
            attempt = self.recorder.attempt
            # Inside a server, a tool that holds the interpreter's lock looks like sleep, but has used the CPU.
            asleep = time.monotonic() - before.mono - (time.process_time() - cpu_before)
            for recorder in self._recorders:
                recorder.woke(asleep)
            flushed = time.monotonic()
            for job in jobs:
                attempt(job)
                if (now := time.monotonic()) - flushed > _FLUSH_SECONDS:
                    flushed = now
                    self._flush()
            if not jobs:
                attempt(self.advance, before)
            if before.mono >= next_sweep:
                next_sweep = before.mono + _SWEEP_SECONDS
                self._retire_idle(before)
            self._flush()

    def _retire_idle(self, now: Moment) -> None:
        for link in list(self._links):
            idle = link.expires and not link.open_exchanges and now.mono - link.last_used > _IDLE_SECONDS
            if link.closed or idle:
                self.retire(link)

    def _flush(self) -> None:
        for recorder in self._recorders:
            recorder.flush()

    def _finish(self) -> None:
        for link in list(self._links):
            self.retire(link)
        self._flush()
