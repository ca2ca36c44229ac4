"""Joins the pure core to the home folder. Every tap records through one of these."""

import os
from collections.abc import Callable, Hashable, Mapping
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any

from mcpsight.events import AboutCall, Event, GapEvent, LogEvent, Moment, Sender, SessionEvent
from mcpsight.log.append import appender_for
from mcpsight.log.home import hash_key
from mcpsight.privacy import Privacy, recorded_name
from mcpsight.privacy.secrets import is_secret_name
from mcpsight.record.detectors.drift import History
from mcpsight.record.detectors.registry import AllDetectors
from mcpsight.record.known_tools import known_tools
from mcpsight.record.process import process_id
from mcpsight.record.protocol.calls import Caller, LiveCall
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin, Session
from mcpsight.record.stderr import warn
from mcpsight.settings import Settings

_TICK = 0.1
_ASLEEP_AFTER = 1.0
_RETRY_WRITING = 2.0
_SHORTEST_KNOWN_SECRET = 6
_RECENT_EVENTS = 16


class Recorder:
    def __init__(
        self,
        name: str,
        settings: Settings,
        *,
        command: list[str] | None = None,
        environment: Mapping[str, str] = os.environ,
        known_by_name: bool = True,
        logs_only: bool = False,
        listener: Callable[[Event], None] | None = None,
    ) -> None:
        """`logs_only` is for a server whose traffic a wrapper records already."""
        name = recorded_name(name)
        capture = settings.for_tool(name, None).capture
        privacy = Privacy(capture, hash_key_for(settings), _known_secrets(command or [], environment, name))
        self._events: list[Event] = []
        self.server = RecordedServer(name, settings, privacy, self._events.append)
        key = name if known_by_name else privacy.digest(ascii([command, _folder()]).encode())
        keeps_tools = not logs_only and settings.output != "none"
        self._history = History(partial(known_tools, settings.home, key) if keeps_tools else lambda: nullcontext({}))
        self._appender = appender_for(settings, name, warn)
        self._logs_only = logs_only
        self._listener = listener
        self._sessions: dict[Session, None] = {}
        self._busy: dict[Session, None] = {}
        self._next_tick = 0.0

    @property
    def poll_interval(self) -> float | None:
        """How long to wait for traffic before calling `advance` and `flush`. None when idle."""
        return _TICK if self._busy else _RETRY_WRITING if self._appender.has_unreported_loss else None

    @property
    def open_calls(self) -> list[LiveCall]:
        return [call for session in self._busy for call in session.open_calls]

    def mask(self, credentials: tuple[str, ...]) -> None:
        """Before each step of an HTTP request, so that no event repeats its credentials."""
        self.server.privacy.remember_credentials(credentials)

    def open(self, origin: Origin, at: Moment) -> Session:
        session = Session(self.server, origin, AllDetectors(self.server, origin, self._history, _warn_of_bug), at)
        self._sessions[session] = None
        return session

    def receive(
        self,
        session: Session,
        sender: Sender,
        frame: Frame,
        at: Moment,
        exchange: Hashable = None,
        traceparent: str | None = None,
        *,
        caller: Caller | None = None,
    ) -> LiveCall | None:
        if at.mono >= self._next_tick:
            self.advance(at)
        try:  # As `attempt` does, without its cost for each message.
            call = session.receive(sender, frame, at, exchange, traceparent, caller=caller)
        except Exception as fault:
            self._report_bug("Session.receive", fault)
            call = None
        if session.is_busy:
            self._busy[session] = None
        else:
            self._busy.pop(session, None)
        return call

    def join_trace(self, call: LiveCall, trace_id: str) -> None:
        """The server's own tracer has a span for the call. Its unwritten events get that trace id too."""
        call.join_trace(trace_id)
        for event in self._events[-_RECENT_EVENTS:]:
            if isinstance(event, AboutCall) and event.span_id == call.ids.span_id:
                event.trace_id = trace_id

    def advance(self, at: Moment) -> None:
        """Detectors use each message's timestamp, not the clock, so a recorder that lags sees no false hang."""
        if at.mono < self._next_tick:
            return
        self._next_tick = at.mono + _TICK / 2
        for session in self._busy:
            self.attempt(session.time_passed, at)
        self._busy = {session: None for session in self._busy if session.is_busy}

    def woke(self, waited: float) -> None:
        """A wait for traffic far beyond `poll_interval` means that the machine slept, and the server with it."""
        if self._busy and waited > _ASLEEP_AFTER:
            for session in self._busy:
                session.machine_slept(waited)

    def close(self, session: Session, how: Exit, at: Moment) -> None:
        self.advance(at)
        self.attempt(session.close, how, at)
        del self._sessions[session]
        self._busy.pop(session, None)

    def missed(self, messages: int, at: Moment) -> None:
        for session in self._sessions:
            session.missed_messages()
        if messages:
            self.gap(messages, "recording fell behind the traffic", at)

    def gap(self, dropped: int, reason: str, at: Moment, session_id: str | None = None) -> None:
        self.server.record(GapEvent(*self.server.stamp(at, session_id), dropped=dropped, reason=reason))

    def attempt(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """A bug of ours costs one step, a warning and a gap."""
        try:
            return step(*arguments)
        except Exception as fault:
            self._report_bug(getattr(step, "__qualname__", "the recorder"), fault)
            return None

    def _report_bug(self, where: str, fault: Exception) -> None:
        _warn_of_bug(where, fault)
        self.gap(1, "a fault in the recorder", Moment.now())

    def flush(self) -> None:
        if not (self._events or self._appender.has_unreported_loss):
            return
        events = self._events.copy()
        self._events.clear()
        for event in events:
            if type(event) is SessionEvent:
                event.process = process_id()
        self.attempt(
            self._appender.append, [e for e in events if isinstance(e, LogEvent)] if self._logs_only else events
        )
        if self._listener:
            for event in events:
                self.attempt(self._listener, event)


def hash_key_for(settings: Settings) -> bytes:
    """With `output = "none"` nothing is created in the home, not even its key."""
    if settings.output == "none":
        return os.urandom(32)
    return hash_key(settings.home, settings.hash_key)


def _warn_of_bug(where: str, fault: Exception) -> None:
    # Only the class: an exception's text may hold a peer's data.
    warn(f"{type(fault).__name__} in {where}. That is a bug in mcpsight; traffic is not affected. Please report it.")


def _folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""


def _known_secrets(command: list[str], environment: Mapping[str, str], server_name: str) -> list[str]:
    """What a server was started with, and may repeat in an error."""
    words = {part for argument in command[1:] for part in (argument, *argument.replace("=", " ").split()[:64])}
    # A plain word or a path is no secret, unless it follows a flag such as --password.
    found = {word for word in words if not word.isalpha() and not word.startswith("-") and word != server_name}
    found = {word for word in found if not os.path.exists(word)}
    pairs = [
        *pairwise(command),
        *(argument.partition("=")[::2] for argument in command),
    ]
    found |= {value for name, value in [*pairs, *environment.items()] if is_secret_name(name) and name != "PWD"}
    return [secret for secret in found if len(secret) >= _SHORTEST_KNOWN_SECRET]
