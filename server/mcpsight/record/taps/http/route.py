"""Decides what becomes of a request, and how the heads of a request and its response look on the other side."""

import re
from functools import lru_cache

from mcpsight.record.taps.http.guard import Guard
from mcpsight.record.taps.http.refusals import Answer, refusal
from mcpsight.record.taps.http.target import ProxyTarget, without_origin
from mcpsight.record.taps.http.wire import RequestHead, ResponseHead, bytes_of

_REDIRECTS = (301, 302, 303, 307, 308)


def may_name_an_endpoint(request: RequestHead) -> bool:
    return request.method == "GET" and "mcp-session-id" not in request.headers


class Router:
    def __init__(self, target: ProxyTarget, gateway: ProxyTarget | None, guard: Guard, own_name: str) -> None:
        self.target, self._guard, self._own_name = target, guard, own_name
        # The gateway is the network's own proxy. For an https target it only carries a tunnel's bytes.
        self._gateway = gateway if target.url.scheme == "http" else None
        self.plan = lru_cache(maxsize=128)(self._plan)

    def _plan(self, request: RequestHead) -> bytes | Answer | None:
        """The head to send to the target; or a refusal; or None for our own metrics."""
        if refused := self._guard.refusal(request):
            return refusal(*refused)
        if self._own_name in request.headers.get("via", ""):
            return refusal(508, "--target leads back to this proxy. Give it the server's own URL.")
        is_metrics = request.method == "GET" and request.path.partition("?")[0] == "/metrics"
        return None if is_metrics and not self.target.has_path("/metrics") else self._head_for_target(request)

    def _head_for_target(self, request: RequestHead) -> bytes:
        target, passed, added = self.target, request.passed, [f"Via: 1.1 {self._own_name}"]
        if may_name_an_endpoint(request) and "accept-encoding" in request.headers and request.accepts_events:
            passed = request.end_to_end(without="accept-encoding")
            added.append("Accept-Encoding: identity")  # A compressed `endpoint` could not be rewritten.
        if target.authorization and "authorization" not in request.headers:
            added.append(f"Authorization: {target.authorization}")
        if self._gateway and self._gateway.authorization:
            added.append(f"Proxy-Authorization: {self._gateway.authorization}")
        if request.is_chunked:
            added.append("Transfer-Encoding: chunked")
        elif request.length is not None:
            added.append(f"Content-Length: {request.length}")
        path = (target.origin if self._gateway else "") + target.path_for(request.path)
        start = f"{request.method} {path} HTTP/1.1\r\nHost: {target.url.host_port_subcomponent}\r\n"
        return bytes_of(start) + passed + "\r\n".join([*added, "", ""]).encode()

    def lines_for_client(self, request: RequestHead, response: ResponseHead) -> bytes | None:
        """None for a redirect that leads an MCP client around the proxy. A browser that logs in may go anywhere."""
        if response.status not in _REDIRECTS or not (location := response.headers.get("location")):
            return response.passed
        if self.target.owns(location):
            return response.end_to_end(without="location") + bytes_of(f"Location: {without_origin(location)}\r\n")
        is_mcp = self.target.has_path(request.path) or request.accepts_events
        is_mcp |= request.headers.get("content-type", "").lower().startswith("application/json")
        leads_here = re.match(rf"https?://{re.escape(request.headers['host'])}(?:[/?#]|$)", location)
        return response.passed if leads_here or not is_mcp else None
