"""Writes the `rpc` events of one session: one for each request that is no tool call, when it ends."""

import re

from mcpsight.events import ERROR_OUTCOMES, Moment, RpcEvent
from mcpsight.privacy import Context, masked_name
from mcpsight.record.protocol.call_log import milliseconds
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.failures.judge import Judge
from mcpsight.record.protocol.identity import REPLAY_KEY
from mcpsight.record.protocol.messages import Json, canonical, object_at
from mcpsight.record.protocol.observer import Observer, Origin
from mcpsight.record.protocol.pairing import BEFORE_ANY_TOOL, Request
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.values import SessionValues

_OPEN_BY_DESIGN = frozenset({"subscriptions/listen", "tasks/result"})
# A `tools/call` comes here only as a replay.
_CARRY_VALUES = frozenset(
    {
        "tools/call",
        "resources/read",
        "prompts/get",
        "completion/complete",
        "elicitation/create",
        "sampling/createMessage",
    }
)
_URI_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]{0,31}):")


class RequestLog:
    def __init__(
        self, server: RecordedServer, origin: Origin, values: SessionValues, judge: Judge, observer: Observer
    ) -> None:
        self.awaited: dict[Request, None] = {}
        """The open handshakes and listings, without which the client cannot get as far as a tool."""
        self._judge = judge
        self._observer = observer
        self._is_stdio = origin.transport == "stdio"
        self._hung_after = server.settings.for_tool(server.name, None).hung_after
        self._server = server
        self._session_id = origin.session_id
        self._values = values

    def start(self, request: Request) -> None:
        if request.key[0] != "client":
            return
        if request.method == "initialize":  # The client no longer waits for `server/discover`.
            self.awaited = {other: None for other in self.awaited if other.method != "server/discover"}
        if request.method in BEFORE_ANY_TOOL:
            self.awaited[request] = None
        elif request.method in _CARRY_VALUES:
            self._values.remember_arguments(request.params.get("arguments") or _asked(request))

    def time_passed(self, at: Moment) -> None:
        for request in self.awaited:
            silence = _silence(request, at)
            if silence >= self._hung_after and not (request.is_detached or self._may_be_ignored(request)):
                self._observer.request_unanswered(request, silence, at, False)

    def _may_be_ignored(self, request: Request) -> bool:
        """Over stdio, an older server may leave `server/discover` unanswered. The client then sends `initialize`."""
        return request.method == "server/discover" and self._is_stdio

    def end(self, request: Request, ending: Ending, at: Moment, finished: Moment | None = None) -> None:
        was_awaited = self.awaited.pop(request, False) is None
        if request.method == "server/discover" and ending.outcome == "abandoned" and not was_awaited:
            return
        if request.method in _CARRY_VALUES and ending.result and ending.outcome == "ok":
            self._values.remember_result(ending.result, canonical(ending.result))
        asked = _asked(request)
        verdict = self._judge.of_request(request.method, asked, ending, self._context(request))
        silence = _silence(request, finished or at)
        was_given_up = ending.outcome == "abandoned" or (
            ending.outcome == "cancelled" and not self._may_be_ignored(request)
        )
        timed_out = was_awaited and was_given_up and silence >= self._hung_after
        if timed_out:
            verdict.cause, verdict.blame = "timeout", "server"
        scheme = _URI_SCHEME.match(str(asked["uri"])) if "uri" in asked else None
        event = RpcEvent(
            *self._server.stamp(at, self._session_id),
            source="replay" if REPLAY_KEY in request.meta else None,
            method=masked_name(request.method) or "",
            sender=request.key[0],
            request_id=request.id_text,
            outcome=verdict.outcome,
            is_error=verdict.outcome in ERROR_OUTCOMES,
            duration_ms=None if request.method in _OPEN_BY_DESIGN else milliseconds(request.started, finished or at),
            uri_scheme=scheme[1] if scheme else None,
            error_type=verdict.error_type,
            error_code=ending.code,
            error_message=verdict.error_message,
            cause=verdict.cause,
            blame=verdict.blame,
            error_group=verdict.error_group,
        )
        request.attribution.put_on(event)
        self._server.record(event)
        if timed_out:
            self._observer.request_unanswered(request, silence, at, True)

    def _context(self, request: Request) -> Context:
        asked = _asked(request)
        # A prompt's name and those of its arguments are the server's. A resource's address is data.
        names = {
            masked_name(name, is_suspect=True) or "" for name in (asked.get("name"), *object_at(asked, "arguments"))
        }
        values = asked.get("arguments", asked)
        return Context(values, names=names, whole=request.whole, capture="shape")


def _silence(request: Request, at: Moment) -> float:
    return at.mono - request.started.mono - request.slept


def _asked(request: Request) -> Json:
    return {key: value for key, value in request.params.items() if key != "_meta"}
