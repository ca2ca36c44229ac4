"""Runs one instrumented server's jobs, on the worker's thread."""

import os
from collections.abc import Hashable
from functools import cached_property, partial
from typing import Any

from mcpsight.events import Moment, Sender
from mcpsight.record.detectors.blocked_loop import report_blocked_loop
from mcpsight.record.protocol.calls import Caller, LiveCall
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.observer import Origin
from mcpsight.record.recorder import Recorder
from mcpsight.record.taps.agent import agent_id
from mcpsight.record.taps.heartbeat import Heartbeat, new_instance
from mcpsight.record.taps.inprocess.metrics_endpoint import ENDPOINT
from mcpsight.record.taps.inprocess.running import Connection, Running
from mcpsight.record.taps.inprocess.watchdog import Block, Watchdog
from mcpsight.record.taps.threaded import Link, ThreadedTap
from mcpsight.record.taps.via import Via
from mcpsight.settings import Settings

_KIND = "instrument"


class RecordingTap(ThreadedTap):
    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(_KIND, ENDPOINT.metrics, Heartbeat(_KIND, new_instance()))
        self._name = name
        self.settings = settings
        """Replaced when the output changes."""
        self._under_wrapper: Recorder | None = None
        self.watchdog = Watchdog(self._heartbeat, self._open_calls, self._pong, self._report_block)

    # On the request threads.

    def release_idle(self) -> None:
        self.stop_heartbeat()
        self.submit(partial(self._retire_idle, Moment.now(), 0))

    def _pong(self) -> None:
        self.submit(partial(self.watchdog.pong, Moment.now()))

    # On the worker's thread.

    @property
    def recorder(self) -> Recorder:
        return self._recorder_for(self._name, logs_only=False)

    @property
    def poll_interval(self) -> float | None:
        return min(
            filter(None, (super().poll_interval, self.watchdog.poll_interval, ENDPOINT.poll_interval)), default=None
        )

    def receive_request(
        self, running: Running, data: bytes, at: Moment, exchange: Hashable, parent: str | None, caller: Caller | None
    ) -> None:
        self.watchdog.loop_turned(at)
        recorder, session = self.session_of(running.connection, at)
        frame = Frame.of(data)
        if call := recorder.receive(session, "client", frame, at, exchange, parent, caller=caller):
            running.call = call
            self.watchdog.call_started(running, call, at)
        else:
            running.frame = frame

    def receive_reply(self, running: Running, data: bytes, at: Moment, exchange: Hashable) -> None:
        self.watchdog.loop_turned(at)
        if running.call:
            running.call.raised = running.exception or running.call.raised
            self.watchdog.call_ending(running, at)
        self.receive(running.connection, "server", data, at, exchange)

    def receive(
        self, link: Link, sender: Sender, data: bytes, at: Moment, exchange: Hashable, caller: Caller | None = None
    ) -> None:
        self.watchdog.loop_turned(at)
        recorder, session = self.session_of(link, at)
        recorder.receive(session, sender, Frame.of(data), at, exchange, caller=caller)
        if link.closed and sender == "server":
            self.retire(link)

    def cancel(self, link: Link, sender: Sender, request_id: Any, exchange: Hashable, at: Moment) -> None:
        if link.session and self.is_open(link):
            link.session.exchange_closed(sender, request_id, exchange, at)

    def client_left(self, link: Link) -> None:
        if link.session and self.is_open(link):
            link.session.client_left()

    def join_trace(self, running: Running) -> None:
        if running.call and running.trace_id and running.connection.recorder:
            running.connection.recorder.join_trace(running.call, running.trace_id)

    def recorder_for_logs(self, running: Running | None) -> Recorder:
        """In a process that a tool has forked, the request's recorder is the parent's."""
        recorder = running.connection.recorder if running else None
        return recorder if recorder and recorder in self._recorders.values() else self._under_wrapper or self.recorder

    def recorder_behind(self, via: bytes) -> Recorder:
        """The recorder for a request with this `Via` header. Behind a proxy of ours, that one writes only logs."""
        return self._recorder_for(self._name, logs_only=bool(via) and self.via.names_our_proxy(via))

    @cached_property
    def via(self) -> Via:
        return Via(self.settings)

    def time_passed(self, now: Moment) -> None:
        self.attempt(partial(self.watchdog.look, now))
        super().time_passed(now)

    def flush(self) -> None:
        super().flush()
        self.attempt(ENDPOINT.share_if_due)

    def shut_down(self) -> None:
        super().shut_down()
        self.share_metrics()

    def share_metrics(self) -> None:
        """Hands this worker's counts to the server's other workers, before it ends."""
        self.flush()
        ENDPOINT.share()

    def _open_calls(self) -> set[LiveCall]:
        return {call for recorder in self._recorders.values() for call in recorder.open_calls}

    def _report_block(self, block: Block, at: Moment) -> None:
        """Writes `blocked_loop`, even where an outer tap writes the calls, since that tap cannot see a block."""
        name = self._under_wrapper.server.name if self._under_wrapper else self._name
        server, holder = self._recorder_for(name, logs_only=False).server, block.holder
        call, (slow_at, slow_in) = holder.call if holder else None, block.place or (None, None)
        finding = report_blocked_loop(
            server, call, at, duration_ms=block.seconds * 1000, slow_at=slow_at, slow_in=slow_in
        )
        if holder and not holder.connection.ids_are_recorded:
            finding.span_id = finding.trace_id = finding.chain_id = finding.step = finding.session_id = None

    def _origin(self, link: Link) -> tuple[Recorder, Origin]:
        assert isinstance(link, Connection)
        if link.wrapper:
            link.ids_are_recorded = not link.is_mounted  # A wrapper counts the parent's calls too.
            recorder = self._under_wrapper = self._recorder_for(link.wrapper.name, logs_only=True)
        else:
            recorder = self.recorder_behind(link.via)
            link.ids_are_recorded = recorder is self.recorder
        origin = self._origin_in(recorder, link)
        if link.transport == "stdio":
            session_id = link.wrapper.session_id if link.wrapper else origin.session_id
            origin = origin._replace(session_id=session_id, agent_id=agent_id(os.getpid()))
        return recorder, origin

    def _recorder_for(self, name: str, logs_only: bool) -> Recorder:
        settings = self.settings
        key = name, logs_only, settings.output
        if key not in self._recorders:
            self._recorders[key] = Recorder(name, settings, logs_only=logs_only, listener=ENDPOINT.observe)
        return self._recorders[key]
