"""Plays one file's happenings to the core, which judges, masks and groups them as it does live traffic."""

from contextlib import nullcontext

import msgspec

from mcpsight.events import CallEvent, Event, Moment, SessionEvent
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


class _Peer:
    """One server, as this file tells of it."""

    def __init__(self, server: RecordedServer) -> None:
        known: Known = {}
        self.server = server
        self.history = History(lambda: nullcontext(known))
        self.session: Session | None = None
        self.task: tuple[str | None, ...] = ()


class Feed:
    def __init__(self, client: str, settings: Settings, key: bytes) -> None:
        self._client, self._settings, self._key = client, settings, key
        self._peers: dict[str, _Peer] = {}
        self._events: list[Event] = []

    def events_of(self, happening: Happening) -> list[Event]:
        self._events.clear()
        peer = self._peers.get(happening.server) or self._meet(happening.server)
        if isinstance(happening, LoggedCall):
            self._call(peer, happening)
        else:
            self._wire(peer, happening)
        for event in self._events:
            event.source = self._client
        return self._events

    def _meet(self, name: str) -> _Peer:
        if len(self._peers) >= _MOST_SERVERS:
            del self._peers[next(iter(self._peers))]
        shown = recorded_name(name)
        privacy = Privacy(self._settings.for_tool(shown, None).capture, self._key)
        self._peers[name] = _Peer(RecordedServer(shown, self._settings, privacy, self._events.append))
        return self._peers[name]

    def _open(self, peer: _Peer, name: str, agent: str | None, at: Moment) -> Session:
        """Ids come from the log, so that a second import arrives at the same ones."""
        session_id = digest(ascii([self._client, peer.server.name, name]))
        origin = Origin(session_id, "import", "unknown" if agent else "stdio", agent and digest(agent, 6))
        peer.session = Session(peer.server, origin, AllDetectors(peer.server, origin, peer.history, _warn_of_bug), at)
        return peer.session

    def _wire(self, peer: _Peer, happening: LoggedMessage | LoggedStart | LoggedStop) -> None:
        at = _moment(happening.time)
        if peer.session:
            peer.session.time_passed(at)
        if not isinstance(happening, LoggedStop):
            session = peer.session or self._open(peer, at.timestamp, None, at)
            if isinstance(happening, LoggedMessage):
                session.receive(happening.sender, happening.frame, at)
        elif peer.session:
            if happening.by == "client":
                peer.session.client_left()
            peer.session.close(Exit(stderr=happening.stderr), at)
            peer.session = None

    def _call(self, peer: _Peer, logged: LoggedCall) -> None:
        started = _moment(logged.asked if logged.duration is None else logged.ended - logged.duration)
        session = self._session_for(peer, logged, started)
        params = {"name": logged.tool, "arguments": logged.arguments, "_meta": {"claudecode/toolUseId": logged.call_id}}
        request = msgspec.json.encode({"id": logged.call_id, "method": "tools/call", "params": params})
        call = session.receive("client", Frame.of(request), started, exchange=logged.call_id)
        if call is None or logged.ending is None:
            session.exchange_unread(logged.call_id)
        else:
            call.turn = logged.turn
            call.raised = Raised(name, "") if (name := masked_name(logged.exception)) else None
            ended = _moment(logged.ended)
            # Without a duration, the time may have been spent waiting for the user.
            if logged.duration is not None:
                session.time_passed(ended)
            session.exchange_ended(logged.call_id, logged.ending, ended)
        self._add_what_the_client_knows(logged)

    def _session_for(self, peer: _Peer, logged: LoggedCall, at: Moment) -> Session:
        """Each task starts afresh: its first call begins a chain, and doing again what the user asks is no loop."""
        task = logged.conversation, logged.subagent, logged.task
        if peer.session and peer.task == task:
            return peer.session
        peer.task = task
        session = self._open(peer, ascii(task), ascii([self._client, logged.conversation]), at)
        for event in self._events:
            if isinstance(event, SessionEvent):
                event.phase, event.client = "identity", self._client
                event.client_version = masked_product(logged.client_version)
                event.server_version = masked_product(logged.server_version)
        return session

    def _add_what_the_client_knows(self, logged: LoggedCall) -> None:
        for event in self._events:
            if isinstance(event, CallEvent):
                event.task_id = logged.task and digest(logged.conversation + logged.task)
                if event.direction != "request":
                    event.server_version = masked_product(logged.server_version)
                    if logged.duration is None or event.outcome == "refused":
                        event.duration_ms = None


def _moment(time: float) -> Moment:
    return Moment(time, time)


def _warn_of_bug(where: str, fault: Exception) -> None:
    warn(f"{type(fault).__name__} in {where}. That is a bug in mcpsight; the calls are imported. Please report it.")
