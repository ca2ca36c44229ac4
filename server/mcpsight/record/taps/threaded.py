"""What the long-lived taps share: many conversations with one server, recorded on the worker's thread."""

import os
import re
from collections import Counter
from collections.abc import Hashable
from functools import cache, partial
from http.client import responses

from mcpsight.events import AUTH_REJECTED, GapEvent, Moment, RpcEvent
from mcpsight.hashing import digest
from mcpsight.log.append import appender_for
from mcpsight.privacy import Context, Privacy
from mcpsight.record.metrics import Metrics
from mcpsight.record.protocol.calls import Caller
from mcpsight.record.protocol.failures.causes import reason_for
from mcpsight.record.protocol.identity import client_info, conversation_key
from mcpsight.record.protocol.messages import Json
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.protocol.session import Origin, Session
from mcpsight.record.recorder import Recorder
from mcpsight.record.stderr import warn
from mcpsight.record.taps.heartbeat import Heartbeat, Unavailable
from mcpsight.record.taps.worker import WORKER, Job

AUTH_STATUSES = (401, 403)
_IDLE_SECONDS = 1800
_SWEEP_SECONDS = 60
_STANDARD_METHOD = re.compile(
    r"initialize|ping|server/discover|notifications/(?:initialized|cancelled)|completion/complete|logging/setLevel"
    r"|(?:tools|prompts|resources|resources/templates|tasks|subscriptions)/(?:list|call|get|read|result|cancel|listen)"
)


class Link:
    """A tap's handle on one conversation: an MCP session, or the requests of one caller that has no session.

    The request threads create it. The worker's thread gives it the core's `Session`, which holds the protocol's state,
    and alone uses that session and its recorder.
    """

    def __init__(self, transport: str, key: str | None = None) -> None:
        self.transport = transport
        self.key = key
        """Names the conversation in the same way in every worker and replica that has a part of it."""
        self.recorder: Recorder | None = None
        self.session: Session | None = None
        self.last_used = 0.0
        self.open_exchanges = 0
        self.expires = False
        """Whether it ends by going idle, since no client may ever close it."""
        self.leaving = False
        """Whether the client has asked to end it."""
        self.closed = False


def caller_key(params: Json, authorization: str | bytes | None, address: str | None, user: str | None = None) -> str:
    """Groups requests that come with no session: by chat, else by client; by credentials; and by user, else address."""
    chat = conversation_key(params) or client_info(params).get("name")
    return digest(ascii((chat, authorization, user or address)), 16)


def standard_method(method: str) -> str:
    """The method if MCP has it, else "unknown". A request that the server never read may be anybody's."""
    return method if _STANDARD_METHOD.fullmatch(method) else "unknown"


def _failed_request(recorder: Recorder, method: str, text: str, at: Moment, caller: Caller | None) -> RpcEvent:
    event = RpcEvent(
        *recorder.server.stamp(at, None),
        method=standard_method(method),
        sender="client",
        request_id=os.urandom(8).hex(),  # Readers drop a line that repeats another.
        outcome="transport_error",
        is_error=True,
        error_type="transport_error",
        error_message=text,
        cause="unknown",
        blame="server",
        error_group=digest(text, 6),
    )
    recorder.server.callers.attribution(caller, None).put_on(event)
    return event


@cache
def _warm_up() -> None:
    """Loads the code and patterns that mask and classify errors, so that the first failing call need not wait."""
    text = "Error executing tool get_order: order 'A-17' of Ann at https://example.com/orders is odd"
    reason_for(text, ["A-17"])
    Privacy("shape", b"").error(text, Context({"order": "A-17"}))


class ThreadedTap:
    def __init__(self, kind: str, metrics: Metrics, heartbeat: Heartbeat) -> None:
        _warm_up()
        self._kind, self._metrics, self._heartbeat = kind, metrics, heartbeat
        self._recorders: dict[Hashable, Recorder] = {}
        self._links: dict[Link, None] = {}
        self._in_flight: Counter[tuple[str, str]] = Counter()
        self._missed = self._missed_reported = 0
        self._is_dropping = False
        self._next_sweep = 0.0

    # On the request threads.

    def submit(self, job: Job, size: int = 0) -> bool:
        """Queues a job for the worker. Returns False if the queue is full. A job with no size is always queued."""
        if WORKER.submit(self, job, size):
            self._is_dropping = False
            return True
        self.miss()
        return False

    def miss(self) -> None:
        """Counts a dropped message, for the next gap."""
        self._missed += 1
        if not self._is_dropping:
            self._is_dropping = True
            WORKER.submit(self, self._report_missed)

    def start_heartbeat(self) -> None:
        self.submit(lambda: self._heartbeat.start(Moment.now()))

    def stop_heartbeat(self) -> None:
        self.submit(lambda: self._heartbeat.stop(self.recorder.server))

    def report_failing(self, reason: str, since: Moment) -> None:
        """The server cannot answer. Heartbeats say so from now on."""
        self.submit(partial(self._heartbeat.failing, Unavailable(reason, since.mono)))

    def report_alive(self) -> None:
        self.submit(self._heartbeat.alive)

    def report_dropped(self, messages: int) -> None:
        """Writes a gap directly, since the worker is stuck or too far behind."""
        server, reason = self.recorder.server, "the process ended before recording had caught up"
        gap = GapEvent(*server.stamp(Moment.now(), None), dropped=messages, reason=reason)
        gap.dropped += self._missed - self._missed_reported
        appender_for(server.settings, server.name, warn).append([gap])

    # On the worker's thread.

    @property
    def recorder(self) -> Recorder:
        """The recorder for events that belong to no conversation."""
        raise NotImplementedError

    @property
    def poll_interval(self) -> float | None:
        intervals = [recorder.poll_interval for recorder in self._recorders.values()]
        intervals += self._heartbeat.poll_interval, _SWEEP_SECONDS if self._links else None
        return min(filter(None, intervals), default=None)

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
            self._forget(link)

    def retire(self, link: Link) -> None:
        """Ends a conversation, once nothing in it is open."""
        link.closed = True
        if not (link.open_exchanges or (link.session and link.session.is_busy)):
            self.end(link, None, Moment.now())

    def turned_away(
        self,
        recorder: Recorder,
        method: str,
        status: int,
        at: Moment,
        *,
        anonymous: bool = False,
        caller: Caller | None = None,
    ) -> None:
        """Records a request that the server's authentication refused. No tool ran, so it is no call."""
        event = _failed_request(recorder, method, f"HTTP {status} {responses[status]}", at, caller)
        event.error_type, event.cause, event.blame, event.anonymous = AUTH_REJECTED, "denied", "caller", anonymous
        recorder.server.record(event)

    def record_unanswered(
        self, recorder: Recorder, method: str, text: str, at: Moment, caller: Caller | None = None
    ) -> None:
        """Records a request that failed before the server read it. `text` must be our own words."""
        recorder.server.record(_failed_request(recorder, method, text, at, caller))

    def attempt(self, job: Job) -> None:
        self.recorder.attempt(job)

    def woke(self, asleep: float) -> None:
        for recorder in self._recorders.values():
            recorder.woke(asleep)

    def advance(self, at: Moment) -> None:
        for recorder in self._recorders.values():
            recorder.advance(at)

    def time_passed(self, now: Moment) -> None:
        self.attempt(partial(self.advance, now))
        if self._missed != self._missed_reported:
            self.attempt(self._report_missed)
        if self._heartbeat.poll_interval:
            self._heartbeat.beat_if_due(self.recorder.server, now)
        if now.mono >= self._next_sweep:
            self._next_sweep = now.mono + _SWEEP_SECONDS
            self.attempt(partial(self._retire_idle, now))

    def flush(self) -> None:
        in_flight: Counter[tuple[str, str]] = Counter()
        for recorder in self._recorders.values():
            recorder.flush()
            name = recorder.server.name
            in_flight.update((name, call.ids.tool_label or call.tool_name or "") for call in recorder.open_calls)
        # Counted afresh, not from events: a call whose reply could not be read has no end event.
        self._metrics.move_in_flight(self._in_flight, in_flight)
        self._in_flight = in_flight

    def shut_down(self) -> None:
        """Ends every conversation and open call, since the process is ending."""
        for link in list(self._links):
            self.end(link, None, Moment.now())
        if self._missed != self._missed_reported:
            self._report_missed()
        if self._heartbeat.poll_interval:
            self._heartbeat.stop(self.recorder.server)

    def _forget(self, link: Link) -> None:
        del self._links[link]

    def _origin(self, link: Link) -> tuple[Recorder, Origin]:
        return self.recorder, self._origin_in(self.recorder, link)

    def _origin_in(self, recorder: Recorder, link: Link) -> Origin:
        unique = os.urandom(8).hex()
        if link.key is None:
            return Origin(unique, self._kind, link.transport)
        keyed_hash = recorder.server.privacy.digest
        session_id = keyed_hash(ascii((recorder.server.name, link.key)).encode())
        return Origin(session_id, self._kind, link.transport, keyed_hash(ascii(link.key).encode()), unique)

    def _report_missed(self) -> None:
        reported, self._missed_reported = self._missed_reported, self._missed
        self.recorder.missed(self._missed_reported - reported, Moment.now())

    def _retire_idle(self, now: Moment, idle_seconds: float | None = None) -> None:
        idle_since = now.mono - (_IDLE_SECONDS if idle_seconds is None else idle_seconds)
        for link in list(self._links):
            if link.closed or (link.expires and not link.open_exchanges and link.last_used < idle_since):
                self.retire(link)
