"""Records the HTTP requests that never reach the server: those that its app rejects, fails on, or holds for good."""

import asyncio
import os
import time
from collections.abc import Awaitable
from functools import partial
from http.client import responses

from starlette.applications import Starlette
from starlette.types import Message, Scope, Send

from mcpsight.events import FindingEvent, Moment
from mcpsight.record.detectors.base import seconds
from mcpsight.record.taps.callers import caller_from_headers, has_credentials
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess.identify import Headers
from mcpsight.record.taps.inprocess.routes import tap_behind
from mcpsight.record.taps.inprocess.tap import Tap
from mcpsight.record.taps.threaded import AUTH_STATUSES, standard_method

# The SDKs answer so to a Host that is not on their list, as every Host is once a server for localhost is deployed.
_WRONG_HOST = 421
_SWEEP_SECONDS = 1.0

_open: dict["Arrival", None] = {}
_swept_loop: asyncio.AbstractEventLoop | None = None


class Arrival:
    """A request to a Starlette app, which need not be for an MCP server."""

    has_reached_server = False

    def __init__(self, app: Starlette, scope: Scope, send: Send) -> None:
        self._app, self._scope, self._send = app, scope, send
        self._root_path = scope.get("root_path", "")  # Routing changes it.
        self._started = time.monotonic()
        if scope["method"] == "POST":
            _open[self] = None
            _sweep_soon()

    def send(self, message: Message) -> Awaitable[None]:
        status = message.get("status")
        if status and status > 400 and not self.has_reached_server:
            with harmless:
                self._note_status(int(status))
        return self._send(message)

    def end(self) -> None:
        _open.pop(self, None)

    def _note_status(self, status: int) -> None:
        headers = Headers(self._scope)
        is_failure = (status == _WRONG_HOST or status >= 500) and self._is_mcp_post(headers)
        if not ((status in AUTH_STATUSES or is_failure) and (tap := self._tap(headers))):
            return
        caller = caller_from_headers(tap.settings, headers)
        if caller and caller.is_probe:
            return
        recording, via, at = tap.recording, headers.raw.get(b"via", b""), Moment.now()
        if is_failure:
            text = f"HTTP {status} {responses.get(status, '')}".strip()
            record = partial(recording.record_unanswered, method=_method(headers), text=text)
        else:
            anonymous = not has_credentials(self._scope.get("query_string", b"").decode("latin-1"), headers)
            method = headers.get("mcp-method", "")
            record = partial(recording.turned_away, method=method, status=status, anonymous=anonymous)
        recording.submit(lambda: record(recording.recorder_behind(via), at=at, caller=caller), 1 + len(via))

    def check(self) -> None:
        """Reports a request that waits in a token verifier, a middleware or a session's lifespan."""
        waited, headers = time.monotonic() - self._started, Headers(self._scope)
        tap = self._tap(headers) if not self.has_reached_server and self._is_mcp_post(headers) else None
        if tap and waited < tap.settings.for_tool(tap.name, None).hung_after:
            return
        self.end()
        if tap and not ((caller := caller_from_headers(tap.settings, headers)) and caller.is_probe):
            via, at = headers.raw.get(b"via", b""), Moment.now()
            tap.recording.submit(partial(_report_hung, tap, via, _method(headers), waited, at), 1 + len(via))

    def _is_mcp_post(self, headers: Headers) -> bool:
        accept = headers.get("accept", "")
        return self._scope["method"] == "POST" and "text/event-stream" in accept and "application/json" in accept

    def _tap(self, headers: Headers) -> Tap | None:
        speaks_mcp = "text/event-stream" in headers.get("accept", "") or any(n.startswith("mcp-") for n in headers)
        if tap := tap_behind(self._app, {**self._scope, "root_path": self._root_path}, speaks_mcp):
            tap.http_request_came(self._scope)
        return tap


def _method(headers: Headers) -> str:
    """The body is unread. A client that names neither a method nor a session has not got past its handshake."""
    return standard_method(headers.get("mcp-method", "" if "mcp-session-id" in headers else "initialize"))


def _report_hung(tap: Tap, via: bytes, method: str, waited: float, at: Moment) -> None:
    server = tap.recording.recorder_behind(via).server
    summary = (
        f"A request ({method}) has waited {seconds(waited)} in the HTTP app without reaching the server. "
        "Look at the token verifier, the middleware and the lifespan."
    )
    finding = FindingEvent(*server.stamp(at, None), anomaly="hung_request", severity="warning", summary=summary)
    finding.method, finding.duration_ms, finding.request_id = method, round(waited * 1000, 3), os.urandom(8).hex()
    server.record(finding)


def _sweep_soon() -> None:
    """One timer serves all requests, since most end long before it fires."""
    global _swept_loop
    if (loop := asyncio._get_running_loop()) and loop is not _swept_loop:
        _swept_loop = loop
        loop.call_later(_SWEEP_SECONDS, _sweep)


def _sweep() -> None:
    global _swept_loop
    _swept_loop = None
    with harmless:
        for arrival in list(_open):
            arrival.check()
        if _open:
            _sweep_soon()
