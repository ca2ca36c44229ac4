"""Plays one file's happenings to the core, which judges, masks and groups them as it does live traffic."""

from contextlib import nullcontext

import msgspec

from mcpsight.events import CallEvent, Event, FindingEvent, Moment, RpcEvent, SessionEvent
from mcpsight.hashing import digest
from mcpsight.importers.happenings import Happening, LoggedCall, LoggedMessage, LoggedStart, LoggedStop
from mcpsight.privacy import Privacy, masked_name, masked_product, recorded_name
from mcpsight.record.detectors.drift import History, Known
from mcpsight.record.detectors.registry import AllDetectors
from mcpsight.record.protocol.calls import Raised
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin, Session
from mcpsight.record.stderr import warn
from mcpsight.settings import Settings

_MOST_SERVERS = 1000
_MOST_TASKS = 16
"""The most tasks of one server that are followed at once. Subagents take turns in one file."""
_RULES_OF_PAIRING = frozenset({"id_in_use", "id_reused", "reply_to_nothing", "client_reply_to_nothing"})


class _LoggedServer:
    """One server of the imported file."""

    def __init__(self, server: RecordedServer) -> None:
        known: Known = {}
        self.server = server
        self.history = History(lambda: nullcontext(known))
        self.session: Session | None = None
        self.tasks: dict[tuple[str | None, ...], Session] = {}


class Feed:
    def __init__(self, client: str, settings: Settings, key: bytes) -> None:
        self._client, self._settings, self._key = client, settings, key
        self._peers: dict[str, _LoggedServer] = {}
        self._events: list[Event] = []

    def events_of(self, happening: Happening) -> list[Event]:
        self._events.clear()
        peer = self._peers.get(happening.server) or self._add_server(happening.server)
        if isinstance(happening, LoggedCall):
            self._call(peer, happening)
        else:
            self._wire(peer, happening)
            self._events[:] = [event for event in self._events if not _needs_the_whole_wire(event)]
        for event in self._events:
            event.source = self._client
            if isinstance(event, CallEvent | RpcEvent | FindingEvent):
                event.client = event.client or self._client
        return self._events

    def _add_server(self, name: str) -> _LoggedServer:
        if len(self._peers) >= _MOST_SERVERS:
            del self._peers[next(iter(self._peers))]
        shown = recorded_name(name)
        privacy = Privacy(self._settings.for_tool(shown, None).capture, self._key)
        self._peers[name] = _LoggedServer(RecordedServer(shown, self._settings, privacy, self._events.append))
        return self._peers[name]

    def _open(self, peer: _LoggedServer, name: str, agent: str | None, at: Moment) -> Session:
        """Ids come from the log, so that a second import arrives at the same ones."""
        session_id = digest(ascii([self._client, peer.server.name, name]))
        origin = Origin(session_id, "import", "unknown" if agent else "stdio", agent and digest(agent, 6))
        return Session(peer.server, origin, AllDetectors(peer.server, origin, peer.history, _warn_of_bug), at)

    def _wire(self, peer: _LoggedServer, happening: LoggedMessage | LoggedStart | LoggedStop) -> None:
        at = _moment(happening.time)
        if peer.session:
            peer.session.time_passed(at)
        if not isinstance(happening, LoggedStop):
            session = peer.session = peer.session or self._open(peer, at.timestamp, None, at)
            if isinstance(happening, LoggedMessage):
                session.receive(happening.sender, happening.frame, at)
        elif peer.session:
            if happening.by == "client":
                peer.session.client_left()
            peer.session.close(Exit(stderr=happening.stderr), at)
            peer.session = None

    def _call(self, peer: _LoggedServer, logged: LoggedCall) -> None:
        ended = _moment(logged.finished or logged.ended)
        began = logged.asked if logged.duration is None else ended.wall - logged.duration
        started = Moment(max(began, logged.earliest), began)
        session = self._session_for(peer, logged, started)
        if logged.reads_resource:
            method, params = "resources/read", logged.arguments
        else:
            meta = {"claudecode/toolUseId": logged.call_id}
            method, params = "tools/call", {"name": logged.tool, "arguments": logged.arguments, "_meta": meta}
        request = msgspec.json.encode({"id": logged.call_id, "method": method, "params": params})
        call = session.receive("client", Frame.of(request), started, exchange=logged.call_id)
        if logged.ending is None:
            session.exchange_unread(logged.call_id)
        else:
            if call:
                call.turn = logged.turn
                call.raised = Raised(name, "") if (name := masked_name(logged.exception)) else None
            # Without a duration, the time may have been spent waiting for the user.
            if logged.duration is not None:
                session.time_passed(ended)
            session.exchange_ended(logged.call_id, logged.ending, ended)
        self._add_what_the_client_knows(logged)

    def _session_for(self, peer: _LoggedServer, logged: LoggedCall, at: Moment) -> Session:
        """Each task starts afresh: its first call begins a chain, and doing again what the user asks is no loop."""
        task = logged.conversation, logged.subagent, logged.task
        if task in peer.tasks:
            return peer.tasks[task]
        if len(peer.tasks) >= _MOST_TASKS:
            del peer.tasks[next(iter(peer.tasks))]
        session = peer.tasks[task] = self._open(peer, ascii(task), ascii([self._client, logged.conversation]), at)
        for event in self._events:
            if isinstance(event, SessionEvent):
                event.phase, event.client = "identity", self._client
                event.client_version = masked_product(logged.client_version)
                event.server_version = masked_product(logged.server_version)
        return session

    def _add_what_the_client_knows(self, logged: LoggedCall) -> None:
        task_id = logged.task and digest(logged.conversation + logged.task)
        for event in self._events:
            if isinstance(event, CallEvent):
                event.task_id = task_id
                if event.direction != "request":
                    event.server_version = masked_product(logged.server_version)
            if isinstance(event, CallEvent | RpcEvent) and (logged.duration is None or event.outcome == "refused"):
                event.duration_ms = None


def _needs_the_whole_wire(event: Event) -> bool:
    """A log may begin in mid-session, lack a message, or mix two processes of one server, each with its own ids."""
    return isinstance(event, FindingEvent) and event.rule in _RULES_OF_PAIRING


def _moment(time: float) -> Moment:
    return Moment(time, time)


def _warn_of_bug(where: str, fault: Exception) -> None:
    warn(f"{type(fault).__name__} in {where}. That is a bug in mcpsight; the calls are imported. Please report it.")
