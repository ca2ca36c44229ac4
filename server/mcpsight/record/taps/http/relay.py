"""Forwards one request to the target, and its response back."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from mcpsight.record.stderr import warn
from mcpsight.record.taps.http.copy import Copy
from mcpsight.record.taps.http.endpoint import EndpointRewriter
from mcpsight.record.taps.http.exchange import RequestHead, failure
from mcpsight.record.taps.http.headers import LIMITS, Passed, content_encoding, end_to_end, is_event_stream
from mcpsight.record.taps.http.refusals import explain, refuse
from mcpsight.record.taps.http.tap import HttpTap
from mcpsight.record.taps.http.target import Target, without_origin
from mcpsight.record.taps.http.unanswered import CLIENT_LEFT

_REDIRECTS = (301, 302, 303, 307, 308)
_SMALL_BODY = 1024 * 1024
_TIME_TO_CONNECT = 10
# uvicorn and Node close an idle connection after 5 s, and a POST that meets the close must not be sent again.
_KEEP_ALIVE = 4
_BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class Relay:
    def __init__(self, target: Target, tap: HttpTap, name: str) -> None:
        self.stopping = False
        self._target, self._tap = target, tap
        self._via = f"1.1 {name}"
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE, ssl=ssl.create_default_context()),
            timeout=aiohttp.ClientTimeout(total=None, connect=_TIME_TO_CONNECT),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            **LIMITS,
        )

    async def close(self) -> None:
        await self._client.close()

    async def forward(self, request: web.BaseRequest) -> web.StreamResponse:
        if any(self._via in via for via in request.headers.getall("Via", ())):
            return refuse(508, "--target leads back to this proxy. Give it the server's own URL.")
        length = request.content_length if request.body_exists else 0
        body = await request.content.read() if length is not None and length <= _SMALL_BODY else None
        copy = Copy(self._tap, RequestHead(request.method, request.raw_path, request.headers, request.remote), body)
        try:
            return await self._exchange(request, body, copy)
        except asyncio.CancelledError:
            copy.end(failure("The proxy was stopped.") if self.stopping else CLIENT_LEFT)
            raise
        except ConnectionError:
            copy.end(CLIENT_LEFT)
            return web.Response()  # It goes nowhere, and spares a line in the log.
        finally:
            copy.end(failure("The proxy could not pass the message on."))

    async def _exchange(self, request: web.BaseRequest, body: bytes | None, copy: Copy) -> web.StreamResponse:
        upload = _copied(request.content, copy) if body is None else None
        try:
            upstream = await self._client.request(
                request.method,
                self._target.url_for(request.raw_path),
                headers=self._request_headers(request),
                data=upload or body or None,
                allow_redirects=False,
            )
        except _BROKEN as error:
            if upload and isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                async for _ in upload:  # Nothing has read it yet, and it is a call all the same.
                    pass
            return self._fail(copy, *explain(error), body)
        # Leaving this block early closes the connection, which is how the server learns that its client has gone.
        async with upstream:
            response = Passed(upstream)
            if upstream.status in _REDIRECTS and not self._keep_redirect_here(request, response):
                advice = "redirects to another scheme, host or port. Give that URL as --target."
                return self._fail(copy, 502, advice, body)
            copy.response(upstream.status, upstream.headers)
            await self._pass_body(request, upstream, response, copy)
            return response

    def _request_headers(self, request: web.BaseRequest) -> CIMultiDict[str]:
        headers = end_to_end(request.headers)
        for name in ("Host", "Expect"):  # aiohttp sets the one, and has answered the other.
            headers.popall(name, None)
        headers["Via"] = ", ".join([*headers.getall("Via", ()), self._via])
        if self._target.authorization:
            headers.setdefault("Authorization", self._target.authorization)
        if _may_name_an_endpoint(request) and "Accept-Encoding" in headers and _accepts_events(request):
            headers["Accept-Encoding"] = "identity"  # A compressed `endpoint` could not be rewritten.
        return headers

    def _keep_redirect_here(self, request: web.BaseRequest, response: Passed) -> bool:
        """False if it would lead an MCP client around the proxy. A browser that is logging in may go where it must."""
        location = response.headers.get("Location", "")
        if self._target.owns(location):
            if location:
                response.headers["Location"] = without_origin(location)
            return True
        is_mcp = self._target.has_path(request.raw_path) or _accepts_events(request)
        is_mcp |= request.content_type == "application/json"
        return not is_mcp or bool(re.match(rf"https?://{re.escape(request.host)}(?:[/?#]|$)", location))

    async def _pass_body(
        self, request: web.BaseRequest, upstream: aiohttp.ClientResponse, response: Passed, copy: Copy
    ) -> None:
        rewriter = None
        if _may_name_an_endpoint(request) and is_event_stream(upstream.headers):
            rewriter = EndpointRewriter() if content_encoding(upstream.headers) in ("", "identity") else None
        if rewriter:
            response.headers.popall("Content-Length", None)
        await response.prepare(request)
        while True:
            try:
                chunk = await upstream.content.readany()
            except _BROKEN:
                copy.end(failure("The connection to the server broke before its reply was complete."))
                if request.transport:
                    request.transport.close()  # With no last chunk, so that the client sees the break too.
                return
            copy.response_chunk(chunk)
            if upstream.content.at_eof():
                break
            if chunk := rewriter.feed(chunk) if rewriter else chunk:
                await response.write(chunk)
        copy.end(None)
        with suppress(ConnectionError):
            await response.write_eof(rewriter.feed(chunk) + rewriter.rest() if rewriter else chunk)

    def _fail(self, copy: Copy, status: int, what_happened: str, body: bytes | None) -> web.Response:
        copy.end(failure(f"The server {what_happened}"))
        message = f"the server at {self._target.address} {what_happened}"
        warn(message)
        return refuse(status, message, body)


async def _copied(body: aiohttp.StreamReader, copy: Copy) -> AsyncIterator[bytes]:
    while True:
        copy.request_chunk(chunk := await body.readany())
        if body.at_eof():
            break
        yield chunk
    copy.request_end()  # Before the last bytes go, or a fast reply could overtake its request.
    yield chunk


def _may_name_an_endpoint(request: web.BaseRequest) -> bool:
    return request.method == "GET" and "Mcp-Session-Id" not in request.headers


def _accepts_events(request: web.BaseRequest) -> bool:
    return "text/event-stream" in request.headers.get("Accept", "")
