"""Records one tap's notes, on the worker's thread."""

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial

import msgspec
import psutil

from mcpsight.events import Moment
from mcpsight.record.metrics import Metrics
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.session import Origin
from mcpsight.record.recorder import Recorder
from mcpsight.record.taps.agent import agent_id
from mcpsight.record.taps.heartbeat import Heartbeat
from mcpsight.record.taps.inprocess import notes
from mcpsight.record.taps.inprocess.log_events import record_log
from mcpsight.record.taps.inprocess.requests import ConnectionLink, RecentRequests
from mcpsight.record.taps.threaded import Link, ThreadedTap
from mcpsight.record.taps.via import Via

_KIND = "instrument"


class RecordingTap(ThreadedTap):
    def __init__(
        self, described: notes.Described, server_pid: int, metrics: Metrics, after_flush: Callable[[], None]
    ) -> None:
        self._recipe: notes.Recipe = pickle.loads(described.recipe)
        self._output = described.output
        self._server_pid, self._after_flush = server_pid, after_flush
        self._connections: dict[int, ConnectionLink] = {}
        self._requests = RecentRequests(self._open_calls)
        self._under_wrapper: Recorder | None = None
        self._first_whole_connection = 0
        super().__init__(_KIND, metrics, Heartbeat(_KIND, self._recipe.instance))

    # On the side that the notes come from.

    def take(self, note: notes.Note) -> None:
        if isinstance(note, notes.AboutConnection):
            self.submit(partial(self._change_connection, note))
        elif isinstance(note, notes.AboutRequest):
            self.submit(partial(self._requests.change, note))
        elif isinstance(note, notes.Logged):
            self.submit(partial(self._log, note), len(note.text) + len(note.extra))
        elif isinstance(note, notes.TurnedAway):
            self.submit(partial(self._turn_away, note), 1 + len(note.method) + len(note.via))
        elif isinstance(note, notes.Missed):
            self.miss()

    def put_aside(self) -> None:
        self.stop_heartbeat()
        self.submit(partial(self._retire_idle, Moment.now(), 0))

    # On the worker's thread.

    @property
    def recorder(self) -> Recorder:
        return self._recorder_for(self._recipe.name, logs_only=False)

    def change(self, described: notes.Described) -> None:
        self._output = described.output
        if described.has_heartbeat:
            self._heartbeat.start(Moment.now())
        else:
            self._heartbeat.stop(self.recorder.server)

    def take_over(self, first_whole_connection: int, reason: str) -> None:
        self._first_whole_connection = first_whole_connection
        self.recorder.gap(1, reason, Moment.now())

    def receive(self, note: notes.Copied[msgspec.Raw]) -> None:
        at, frame = Moment(note.wall, note.mono), Frame.of(notes.message_as_json(note))
        link = self._connections.get(note.connection.number) or self._take_up(note.connection, at)
        recorder, session = self.session_of(link, at)
        parent = note.traceparent.decode("latin-1") if note.traceparent else None
        call = recorder.receive(session, note.sender, frame, at, note.exchange, parent)
        if note.request:
            self._requests.add(note.request, link, call, frame)
        if link.closed and note.sender == "server":
            self.retire(link)

    def flush(self) -> None:
        super().flush()
        self.attempt(self._after_flush)

    def _take_up(self, connection: notes.Connection, at: Moment) -> ConnectionLink:
        link = self._connections[connection.number] = ConnectionLink(connection)
        if connection.number < self._first_whole_connection:
            self.session_of(link, at)[1].missed_messages()
        return link

    def _change_connection(self, note: notes.AboutConnection) -> None:
        link = self._connections.get(note.connection)
        if link is None or link.session is None:
            return
        match note:
            case notes.Cancelled():
                link.session.exchange_closed(note.sender, msgspec.json.decode(note.request_id), note.exchange, note.at)
            case notes.ClientLeft():
                link.session.client_left()
            case notes.Displaced():
                self.retire(link)
            case notes.Closed():
                self.end(link, note.failure, note.at)

    def _forget(self, link: Link) -> None:
        assert isinstance(link, ConnectionLink)
        super()._forget(link)
        del self._connections[link.connection.number]

    def _open_calls(self) -> set[LiveCall]:
        return {call for recorder in self._recorders.values() for call in recorder.open_calls}

    def _log(self, note: notes.Logged) -> None:
        record_log(note, self._requests.get(note.request), self._under_wrapper or self.recorder)

    def _turn_away(self, note: notes.TurnedAway) -> None:
        self.turned_away(self._recorder_behind(note.via), note.method.decode("latin-1"), note.status, note.at)

    def _origin(self, link: Link) -> tuple[Recorder, Origin]:
        assert isinstance(link, ConnectionLink)
        agent = agent_id(self._server_pid) if link.transport == "stdio" else None
        origin, connection = Origin(os.urandom(8).hex(), self._kind, link.transport, agent), link.connection
        if connection.wrapper is None:
            recorder = self._recorder_behind(connection.via)
            link.ids_are_recorded = recorder is self.recorder
            return recorder, origin
        link.ids_are_recorded = not connection.is_mounted  # A wrapper counts the parent's calls too.
        self._under_wrapper = self._recorder_for(connection.wrapper.name, logs_only=True)
        return self._under_wrapper, origin._replace(session_id=connection.wrapper.session_id)

    def _recorder_behind(self, via: bytes) -> Recorder:
        return self._recorder_for(self._recipe.name, logs_only=bool(via) and self._via.names_our_proxy(via))

    @cached_property
    def _via(self) -> Via:
        return Via(self._recipe.settings)

    def _recorder_for(self, name: str, logs_only: bool) -> Recorder:
        key = name, logs_only, self._output
        if key not in self._recorders:
            self._recorders[key] = Recorder(
                name,
                msgspec.structs.replace(self._recipe.settings, output=self._output),
                environment=self._recipe.environment,
                logs_only=logs_only,
                listener=self._metrics.observe,
            )
        return self._recorders[key]

    def _server_is_running(self) -> bool:
        """A helper runs on while its server is suspended."""
        with suppress(psutil.Error):
            return bool(psutil.Process(self._server_pid).status() != psutil.STATUS_STOPPED)
        return True
