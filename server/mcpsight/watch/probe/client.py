"""One check over streamable HTTP: a handshake and a tool list, and never a tool call.

The SDK's client is not used: mcp 1.x lacks the 2026-07-28 revision, and both versions hide the HTTP status.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec
import requests
import urllib3

from mcpsight.backends.api import session_for
from mcpsight.record.protocol.catalog import Catalog, ToolLists
from mcpsight.record.protocol.framing import WHOLE_FRAME_LIMIT
from mcpsight.record.protocol.identity import PROBE_CLIENT, is_without_handshake
from mcpsight.record.protocol.messages import Json, object_at
from mcpsight.record.protocol.sse import EventFramer, StreamEvent
from mcpsight.watch.probe.target import Target

TIME_LIMIT = 15.0
"""For the whole check."""
_TIME_TO_CLOSE = 2.0
_WITH_HANDSHAKE, _WITHOUT_HANDSHAKE = "2025-11-25", "2026-07-28"
_META = "io.modelcontextprotocol/"
_SESSION_HEADER, _REVISION_HEADER = "Mcp-Session-Id", "MCP-Protocol-Version"
_METHOD_NOT_FOUND = -32601
_MOST_PAGES = 1000


class ProbeError(Exception):
    """The check failed. `reason` is a fixed word, since a server's own words could repeat a header."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class _RefusedError(ProbeError):
    """The server answered, with an HTTP status or a JSON-RPC error code."""

    def __init__(self, reason: str, code: object = None) -> None:
        super().__init__(reason)
        self.code = code


class _LoginRequiredError(Exception):
    pass


class ProbeClient:
    def __init__(self, target: Target, time_limit: float = TIME_LIMIT) -> None:
        self._target, self._time_limit = target, time_limit
        self._info = {"name": PROBE_CLIENT, "version": version("mcpsight")}
        # The handshake comes first, because an older server may leave `server/discover` unanswered.
        self._revisions = [_WITH_HANDSHAKE, _WITHOUT_HANDSHAKE]

    def check(self) -> Catalog | None:
        """The server's tools, or None if it is up and does not show them. Raises ProbeError."""
        deadline = time.monotonic() + self._time_limit
        try:
            with session_for(self._target.url) as http:
                http.headers["User-Agent"] = f"{PROBE_CLIENT}/{self._info['version']}"
                return self._by_either_revision(http, deadline)
        except _LoginRequiredError:
            return None
        except requests.exceptions.SSLError:
            raise ProbeError("tls_failed") from None
        except (requests.ReadTimeout, urllib3.exceptions.TimeoutError):
            raise ProbeError("timeout") from None
        except (OSError, ValueError, urllib3.exceptions.HTTPError):
            raise ProbeError("unreachable") from None

    def _by_either_revision(self, http: requests.Session, deadline: float) -> Catalog | None:
        refusals = []
        for revision in self._revisions:
            with _Conversation(http, self._target, self._info, deadline) as conversation:
                try:
                    capabilities = conversation.open(revision)
                except _RefusedError as refusal:
                    refusals.append(refusal)
                    continue
                self._revisions.sort(key=lambda each: each != revision)
                return conversation.list_tools(is_promised="tools" in capabilities)
        takes_no_post = refusals[0].code in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
        if takes_no_post and _Conversation(http, self._target, self._info, deadline).offers_old_transport():
            return None
        raise refusals[0]


class _Conversation:
    """Leaving it ends the session, if the server began one."""

    def __init__(self, http: requests.Session, target: Target, client_info: Json, deadline: float) -> None:
        self._http, self._target, self._client_info, self._deadline = http, target, client_info, deadline
        self._headers = {"Accept": "application/json, text/event-stream"}
        self._meta: Json = {}
        self._last_id = 0

    def __enter__(self) -> "_Conversation":
        return self

    def __exit__(self, *_: object) -> None:
        if _SESSION_HEADER in self._headers:
            self._deadline = time.monotonic() + _TIME_TO_CLOSE
            # A server need not allow this.
            with suppress(OSError, ValueError, ProbeError, _LoginRequiredError), self._send("DELETE"):
                pass

    def open(self, revision: str) -> Json:
        """Returns the server's capabilities."""
        about: Json = {"protocolVersion": revision, "clientInfo": self._client_info}
        if is_without_handshake(revision):
            self._headers[_REVISION_HEADER] = revision
            about["clientCapabilities"] = {}
            self._meta = {_META + name: value for name, value in about.items()}
            result = self._ask("server/discover", {}, "handshake_failed")
        else:
            result = self._ask("initialize", about | {"capabilities": {}}, "handshake_failed")
            if not isinstance(agreed := result.get("protocolVersion"), str):
                raise _RefusedError("not_mcp")
            self._headers[_REVISION_HEADER] = agreed
            with self._send("POST", {"jsonrpc": "2.0", "method": "notifications/initialized"}):
                pass
        return object_at(result, "capabilities")

    def list_tools(self, is_promised: bool) -> Catalog:
        lists = ToolLists()
        params: Json = {}
        for _ in range(_MOST_PAGES):
            try:
                page = self._ask("tools/list", params, "listing_failed")
            except _RefusedError as refusal:
                if is_promised or refusal.code not in (_METHOD_NOT_FOUND, HTTPStatus.NOT_FOUND):
                    raise
                return Catalog([], 0)
            if catalog := lists.add_page(params, page, 0):
                return catalog
            if page.get("nextCursor") in (None, params.get("cursor")):
                break
            params = {"cursor": page["nextCursor"]}
        raise ProbeError("listing_failed")

    def offers_old_transport(self) -> bool:
        """In 2024-11-05, the first event of a GET names another URL to post to. The probe does not go there."""
        with suppress(_RefusedError), self._send("GET") as response:
            first = next(self._events(response), None) if _is_stream(response) else None
            return first is not None and first.name == b"endpoint"
        return False

    def _ask(self, method: str, params: Json, failure: str) -> Json:
        self._last_id += 1
        params = params | {"_meta": self._meta} if self._meta else params
        with self._send("POST", {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}) as answer:
            is_stream = _is_stream(answer)
            for body in (each.data.data for each in self._events(answer)) if is_stream else [self._body(answer)]:
                reply = _decoded(body)
                if "error" in reply:
                    raise _RefusedError(failure, object_at(reply, "error").get("code"))
                if reply.get("id") == self._last_id and isinstance(reply.get("result"), dict):
                    return object_at(reply, "result")
        raise _RefusedError(failure if is_stream else "not_mcp")

    @contextmanager
    def _send(self, verb: str, message: Json | None = None) -> Iterator[requests.Response]:
        headers = self._headers | ({"Content-Type": "application/json"} if message else {})
        if message and self._meta:
            headers["Mcp-Method"] = message["method"]
        with self._http.request(
            verb,
            self._target.url,
            data=message and msgspec.json.encode(message),
            headers={**self._target.headers, **headers},
            timeout=self._time_left(),
            stream=True,
            allow_redirects=False,
        ) as response:
            if session := response.headers.get(_SESSION_HEADER):
                self._headers[_SESSION_HEADER] = session
            self._accept(response.status_code)
            yield response

    def _accept(self, status: int) -> None:
        if status == HTTPStatus.UNAUTHORIZED and not self._target.has_credentials:
            raise _LoginRequiredError
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) and self._target.has_credentials:
            raise ProbeError("credentials_refused")
        if status >= HTTPStatus.BAD_REQUEST:
            raise _RefusedError(f"http_{status}", status)
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            raise ProbeError("redirected")

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise ProbeError("timeout")
        return left

    def _chunks(self, response: requests.Response) -> Iterator[bytes]:
        size = 0
        while chunk := response.raw.read1(65536, decode_content=True):
            self._time_left()  # Keep-alive comments would otherwise hold the check open for ever.
            if (size := size + len(chunk)) > WHOLE_FRAME_LIMIT:
                raise ProbeError("not_mcp")
            yield chunk

    def _body(self, response: requests.Response) -> bytes:
        return b"".join(self._chunks(response))

    def _events(self, response: requests.Response) -> Iterator[StreamEvent]:
        framer = EventFramer()
        for chunk in self._chunks(response):
            yield from framer.feed(chunk)


def _is_stream(response: requests.Response) -> bool:
    return response.headers.get("Content-Type", "").lower().startswith("text/event-stream")


def _decoded(body: bytes) -> Json:
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except (ValueError, RecursionError):
        return {}
