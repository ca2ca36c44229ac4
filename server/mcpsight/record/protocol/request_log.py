"""Writes the `rpc` events of one session: one for each request that is no tool call, when it ends."""

import re

from mcpsight.events import ERROR_OUTCOMES, Moment, RpcEvent
from mcpsight.privacy import Context, masked_name
from mcpsight.record.protocol.call_log import milliseconds
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.failures.judge import verdict_on_request
from mcpsight.record.protocol.identity import REPLAY_KEY
from mcpsight.record.protocol.messages import Json, canonical, object_at
from mcpsight.record.protocol.pairing import Request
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
    def __init__(self, server: RecordedServer, session_id: str, values: SessionValues) -> None:
        self._server = server
        self._session_id = session_id
        self._values = values

    def start(self, request: Request) -> None:
        if request.key[0] == "client" and request.method in _CARRY_VALUES:
            self._values.remember_arguments(request.params.get("arguments") or _asked(request), request.whole)

    def end(self, request: Request, ending: Ending, at: Moment, finished: Moment | None = None) -> None:
        if request.method in _CARRY_VALUES and ending.result and ending.outcome == "ok":
            self._values.remember_result(ending.result, canonical(ending.result), ending.whole)
        asked = _asked(request)
        verdict = verdict_on_request(request.method, asked, ending, lambda text: self._masked(text, request))
        scheme = _URI_SCHEME.match(str(asked["uri"])) if "uri" in asked else None
        event = RpcEvent(
            *self._server.stamp(at, self._session_id),
            source="replay" if REPLAY_KEY in request.meta else None,
            method=masked_name(request.method) or "",
            sender=request.key[0],
            request_id=request.id_text,
            outcome=ending.outcome,
            is_error=ending.outcome in ERROR_OUTCOMES,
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

    def _masked(self, text: str, request: Request) -> str | None:
        asked = _asked(request)
        # A prompt's name and those of its arguments are the server's. A resource's address is data.
        names = {
            masked_name(name, is_suspect=True) or "" for name in (asked.get("name"), *object_at(asked, "arguments"))
        }
        values = asked.get("arguments", asked)
        context = Context(values, names=names, whole=request.whole, session=self._values.memory, capture="shape")
        return self._server.privacy.message(text, context)


def _asked(request: Request) -> Json:
    return {key: value for key, value in request.params.items() if key != "_meta"}
