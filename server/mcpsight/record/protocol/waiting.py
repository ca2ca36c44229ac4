"""Knows when a silent call is alive: it reports progress, or waits for the client."""

from collections.abc import Hashable
from typing import Any

from mcpsight.events import Moment
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.messages import Json
from mcpsight.record.protocol.pairing import OpenRequests, Request, key_of

_QUESTIONS = frozenset({"elicitation/create", "sampling/createMessage", "roots/list"})
_MAX_IN_BROWSER = 100


class Waiting:
    def __init__(self, requests: OpenRequests) -> None:
        self._requests = requests
        self._by_token: dict[Hashable, dict[Request, LiveCall]] = {}
        self._in_browser: dict[Hashable, list[LiveCall]] = {}

    def request_began(self, request: Request) -> None:
        if request.call:
            if (token := request.meta.get("progressToken")) is not None:
                request.progress_token = key_of("client", token)
                self._by_token.setdefault(request.progress_token, {})[request] = request.call
        elif request.key[0] == "server" and request.method in _QUESTIONS:
            # On one stream nothing says which call is asking, so it may be any that is open.
            request.holds_up = [other.call for other in self._requests.carried_by(request.exchange) if other.call]
            for call in request.holds_up:
                call.wait()

    def request_ended(self, request: Request, result: Json, at: Moment) -> None:
        if request.call:
            sharing = self._by_token.get(request.progress_token)
            if sharing and sharing.pop(request, None) and not sharing:
                del self._by_token[request.progress_token]
        elif request.holds_up and request.params.get("mode") == "url" and result.get("action") == "accept":
            # The user has only agreed to open a page, and is now at work there.
            if len(self._in_browser) >= _MAX_IN_BROWSER:
                del self._in_browser[next(iter(self._in_browser))]
            self._in_browser[key_of("server", request.params.get("elicitationId"))] = request.holds_up
        else:
            for call in request.holds_up:
                call.hide(result.get("content"))
                call.resume(at)

    def back_from_browser(self, elicitation_id: Any, at: Moment) -> None:
        for call in self._in_browser.pop(key_of("server", elicitation_id), []):
            call.resume(at)

    def progress(self, token: Any, exchange: Hashable, at: Moment) -> None:
        for request, call in reversed(self._by_token.get(key_of("client", token), {}).items()):
            if request.goes_with(exchange):
                call.progressed(at)
                return
