"""Follows one conversation between a client and a server, message by message."""

import re
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

from mcpsight.events import (
    GapEvent,
    Moment,
    NotificationEvent,
    Sender,
    SessionEvent,
    ToolsEvent,
)
from mcpsight.privacy import masked_name
from mcpsight.record.protocol.call_log import CallLog
from mcpsight.record.protocol.calls import Caller, LiveCall, context_of
from mcpsight.record.protocol.catalog import Catalog, ToolLists
from mcpsight.record.protocol.errors import CONNECTION_CLOSED, Ending, ending_of
from mcpsight.record.protocol.failures.judge import Judge
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.identity import PROBE_CLIENT, REPLAY_KEY, Identity, Peers
from mcpsight.record.protocol.messages import Json, Message, decode, object_at, outline_of
from mcpsight.record.protocol.observer import Exit, Observer, Origin, Rule
from mcpsight.record.protocol.operations import Operations
from mcpsight.record.protocol.pairing import ANY_EXCHANGE, OpenRequests, Request, id_text, key_of, with_other_type
from mcpsight.record.protocol.request_log import RequestLog
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.values import SessionValues
from mcpsight.record.protocol.waiting import Waiting

__all__ = ["Introductions", "Origin", "Session"]

_LARGE_REQUEST = 8 * 1024
_LOG_KEPT, _LOG_PIECES_KEPT = 16 * 1024, 4
_LIST_CHANGED = re.compile(r"notifications/(tools|prompts|resources)/list_changed")
_LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")


class Introductions(NamedTuple):
    """What the peers tell each other only once, and a recorder that takes over from another needs."""

    peers: Peers
    tools: dict[str, Json] | None


def _is_request(body: Json) -> bool:
    # Some encoders write every field, so that a notification has a null id.
    return "id" in body and not (body["id"] is None and body["method"].startswith("notifications/"))


class Session:
    def __init__(self, server: RecordedServer, origin: Origin, observer: Observer, at: Moment) -> None:
        self.origin = origin
        self._server = server
        self._observer = observer
        self._identity = Identity()
        self._lists = ToolLists()
        self._requests = OpenRequests()
        self._waiting = Waiting(self._requests)
        self._values = SessionValues(server)
        judge = Judge(server, self._lists, sees_the_wire=origin.tap != "import")
        self._call_log = CallLog(server, origin, self._identity, self._lists, self._values, judge, observer)
        self._request_log = RequestLog(server, origin, self._values, judge, observer)
        self._operations = Operations(self._call_log)
        self._client_left = False
        self._missed_some = False
        self._only_probed: bool | None = None
        """Whether `server/discover` is all that was asked. None before the first request."""
        self._client_notified = False
        self._client_sent_junk = False
        self._handshakes_seen = server.handshakes
        self._is_probe = False
        """Whether the latest request came from `watch`'s probe."""
        self._probe_shook_hands = False
        self._is_announced = False
        # Over HTTP, only the first message tells whether the session is a probe's, which leaves no event.
        if origin.transport == "stdio" or origin.tap == "import":
            self._announce(at)

    @property
    def open_calls(self) -> list[LiveCall]:
        return list(self._call_log.open)

    @property
    def is_busy(self) -> bool:
        """Whether the mere passing of time can cause an event."""
        return bool(self._call_log.open or self._request_log.awaited)

    @property
    def introductions(self) -> Introductions:
        catalog = self._server.catalog
        return Introductions(self._identity.peers, catalog.tools if catalog else None)

    def take_over(self, introductions: Introductions, at: Moment) -> None:
        """The tools are not taken for this session's list, since a change to them may have been missed."""
        self._identity.peers = introductions.peers
        if self._identity.is_known:
            self._identified(at)
        if introductions.tools is not None:
            self._server.learn(Catalog(introductions.tools.values(), asked_at=0))

    def receive(
        self,
        sender: Sender,
        frame: Frame,
        at: Moment,
        exchange: Hashable = None,
        traceparent: str | None = None,
        *,
        caller: Caller | None = None,
    ) -> LiveCall | None:
        """Takes one frame. Returns the call that it starts or continues, if any."""
        messages = decode(frame)
        if not messages and exchange is None and frame.data.strip():
            self._client_sent_junk |= sender == "client"
            rule: Rule = "text_on_stdout" if sender == "server" else "text_on_stdin"
            self._observer.rule_broken(rule, frame.data, next(reversed(self._call_log.open), None), at)
        call = None
        for message in messages:
            if not isinstance(message.body.get("method"), str):
                self._reply(sender, message, at, exchange)
            elif _is_request(message.body):
                call = self._request(sender, message, at, exchange, traceparent, caller)
            elif not (self._is_probe or (caller and caller.is_probe)):
                self._notification(sender, message, at, exchange)
        return call

    def time_passed(self, at: Moment) -> None:
        self._operations.time_passed(at)
        self._observer.time_passed(self.open_calls, at)
        self._request_log.time_passed(at)

    def machine_slept(self, seconds: float) -> None:
        """The server slept too, so that time is no silence of the server's."""
        for call in self._call_log.open:
            call.last_heard += seconds
        for request in self._request_log.awaited:
            request.slept += seconds

    def server_logged(self, text: bytes) -> None:
        """A piece of the server's stderr, which may name an exception that the reply withholds."""
        calls = self.open_calls
        for call in calls if len(calls) == 1 else [call for call in calls if (call.tool_name or "").encode() in text]:
            call.stderr.append(text[-_LOG_KEPT:])
            del call.stderr[:-_LOG_PIECES_KEPT]

    def exchange_closed(self, sender: Sender, request_id: Any, exchange: Hashable, at: Moment) -> None:
        """The sender stopped waiting for this request, which is a cancel."""
        for request in list(self._requests.with_key(key_of(sender, request_id))):
            if request.exchange == exchange:
                self._end(self._requests.give_up(request), Ending("cancelled"), at)

    def awaits_reply(self, exchange: Hashable) -> bool:
        return bool(self._requests.carried_by(exchange))

    def exchange_ended(self, exchange: Hashable, ending: Ending, at: Moment, since: Moment | None = None) -> None:
        """No reply will come to the client's requests in the exchange. `since` is when it broke off, if earlier."""
        for request in self._requests.carried_by(exchange):
            if cancelled := request.may_be_cancelled:
                for twin in self._requests.with_key(request.key):
                    twin.may_be_cancelled = False
            self._end(self._requests.give_up(request), Ending("cancelled") if cancelled else ending, at, since)

    def exchange_detached(self, exchange: Hashable, detached: bool) -> None:
        """While no connection carries the exchange, no reply could be seen, so silence is no hang."""
        for request in self._requests.carried_by(exchange):
            request.is_detached = detached
            if request.call:
                request.call.waits = max(0, request.call.waits + (1 if detached else -1))

    def exchange_unread(self, exchange: Hashable) -> None:
        """The exchange's replies were forwarded, but could not be read."""
        for request in self._requests.carried_by(exchange):
            self._forget(self._requests.give_up(request), request.started)

    def missed_messages(self) -> None:
        self._missed_some = True
        self._request_log.awaited.clear()
        for call in self.open_calls:
            self._call_log.stop_tracking(call)

    def client_left(self) -> None:
        self._client_left = True

    def close(self, how: Exit, at: Moment) -> None:
        """The server is gone. Unless the client left first, that is what ended the calls still open."""
        if self._is_probe and not self._is_announced:
            return
        self._announce(at)
        self._operations.close(at)
        lost = self.open_calls
        # An older server may exit at this probe. The client expects that, and starts it again with a handshake.
        only_probed = how.started and self._only_probed and not self._identity.is_known
        ending = Ending("abandoned" if self._client_left or only_probed else "transport_error")
        for call in lost:
            self._call_log.end(call, ending, at)
        for request in self._requests.all():
            if request.call is None:
                self._end(self._requests.give_up(request), ending, at)
        if not (self._client_left or only_probed):
            self._observer.server_exited(how, lost, at)
        self._record_phase("end", at, exit_code=how.code)

    def _request(
        self,
        sender: Sender,
        message: Message,
        at: Moment,
        exchange: Hashable,
        traceparent: str | None,
        caller: Caller | None,
    ) -> LiveCall | None:
        body = message.body
        self._only_probed = self._only_probed is not False and body["method"] == "server/discover"
        key, params = key_of(sender, body["id"]), object_at(body, "params")
        meta = object_at(params, "_meta")
        attribution = self._server.callers.attribution(caller, self._identity.client_of(params, meta))
        request = Request(
            key, id_text(body["id"]), body["method"], params, meta, at, message.whole, attribution, exchange
        )
        if sender == "client":
            self._is_probe = self._comes_from_probe(request, caller)
        if self._is_probe:
            request.is_probe = True
            self._add(request, at)
            return None
        if not self._is_announced:
            self._announce(at)
        if sender == "client" and request.method == "tools/call" and REPLAY_KEY not in meta:
            self._check_for_new_client()
            request.call = self._operations.continued_by(request) or self._call_log.start(request, traceparent)
            if "inputResponses" in params or "requestState" in params:
                self._values.user_answered(request.call, params.get("inputResponses"))
                request.call.hide(params.get("requestState"))
        elif sender == "client" and request.method.startswith("tasks/"):
            self._operations.task_asked(request)
        else:
            request.announcements = self._lists.announcements
            self._server.handshakes += request.method == "initialize"
            self._request_log.start(request)
        if message.size > _LARGE_REQUEST:  # Thousands may be open at once.
            request.meta, request.whole = outline_of(meta), False
            request.params = outline_of(params) | {"_meta": request.meta}
        if exchange is None and self._requests.with_key(key) and not self._missed_some:
            self._observer.rule_broken("id_in_use", b"", request.call, at)
        elif self._requests.was_answered(key) and self._identity.is_known and self._identity.has_handshake:
            self._observer.rule_broken("id_reused", b"", request.call, at)
        self._add(request, at)
        self._waiting.request_began(request)
        return request.call

    def _comes_from_probe(self, request: Request, caller: Caller | None) -> bool:
        if request.method == "tools/call":  # A probe calls no tool, so its name cannot hide anybody's calls.
            return False
        if caller and caller.is_probe:
            return True
        client = request.attribution.client
        if request.method == "initialize":
            self._probe_shook_hands = client == PROBE_CLIENT
        # After a handshake, requests do not name their client.
        return client == PROBE_CLIENT or (client is None and self._probe_shook_hands)

    def _add(self, request: Request, at: Moment) -> None:
        if evicted := self._requests.add(request):
            self._forget(evicted, at)
            self._server.record(GapEvent(*self._stamp(at), dropped=1, reason="too many open requests"))

    def _check_for_new_client(self) -> None:
        """A stateless server's calls do not say who makes them, so after any handshake it may be someone new."""
        if not self._identity.is_known and self._handshakes_seen != self._server.handshakes:
            self._handshakes_seen = self._server.handshakes
            self._observer.client_may_be_new()

    def _forget(self, request: Request, at: Moment) -> None:
        self._waiting.request_ended(request, {}, at)
        self._request_log.awaited.pop(request, None)
        if request.call:
            self._call_log.stop_tracking(request.call)

    def _reply(self, sender: Sender, message: Message, at: Moment, exchange: Hashable) -> None:
        request = self._request_answered(sender, message.body, at, exchange)
        if request is None or request.is_probe:
            return
        ending = ending_of(message, is_call=request.method == "tools/call")
        if self._client_left and ending.code == CONNECTION_CLOSED and "closed" in ending.text:
            ending = Ending("abandoned")
        elif sender == "server" and request.method.startswith("tasks/"):
            self._operations.task_answered(request, message, at)
        if sender == "server" and ending.result is not None:
            if self._identity.learn(request.method, request.params, request.meta, ending.result):
                self._server.version = self._identity.peers.server_version or self._server.version
                self._identified(at)
            if request.method == "tools/list" and message.whole:
                self._tools_page(request, ending.result, at)
        self._end(request, ending, at)

    def _request_answered(self, sender: Sender, reply: Json, at: Moment, exchange: Hashable) -> Request | None:
        asker: Sender = "client" if sender == "server" else "server"
        key = key_of(asker, reply_id := reply.get("id"))
        if request := self._requests.answer(key, exchange):
            return request
        if exchange is not None and sender == "client":  # It answers in a POST of its own.
            return self._requests.answer(key, ANY_EXCHANGE)
        if exchange not in (None, ANY_EXCHANGE) and reply.get("error") is not None:
            # A server that refuses a POST may give no id, or a made-up one.
            waiting = self._requests.carried_by(exchange)
            return self._requests.answer(waiting[0].key, exchange) if len(waiting) == 1 else None
        # An error with no id is the right answer to a line that could not be read, and only to that.
        only_notified = self._client_notified and not (self._client_sent_junk or self._missed_some)
        if reply_id is None and sender == "server" and exchange is None and only_notified:
            self._observer.rule_broken("reply_to_notification", b"", None, at)
        if reply_id is None or self._requests.was_given_up(key):
            return None
        twin = with_other_type(reply_id)
        if twin is not None and (request := self._requests.answer(key_of(asker, twin), exchange)):
            self._observer.rule_broken("id_type_changed", b"", request.call, at)
        elif exchange is None and not self._missed_some:
            rule: Rule = "reply_to_nothing" if sender == "server" else "client_reply_to_nothing"
            self._observer.rule_broken(rule, b"", None, at)
        return request

    def _end(self, request: Request, ending: Ending, at: Moment, since: Moment | None = None) -> None:
        if request.is_probe:
            return
        self._waiting.request_ended(request, ending.result or {}, at)
        if request.call is None:
            self._request_log.end(request, ending, at, finished=since)
        elif since:
            self._call_log.end(request.call, ending, at, finished=since)
        else:
            self._operations.call_answered(request.call, request, ending, at)

    def _notification(self, sender: Sender, message: Message, at: Moment, exchange: Hashable) -> None:
        method, params = message.body["method"], object_at(message.body, "params")
        self._announce(at)
        self._client_notified |= sender == "client"
        if method == "notifications/progress":
            if sender == "server":
                self._waiting.progress(params.get("progressToken"), exchange, at)
            return
        event = NotificationEvent(*self._stamp(at), method=masked_name(method) or "", sender=sender)
        if method == "notifications/message":
            event.level = params.get("level") if params.get("level") in _LOG_LEVELS else None
            event.message = self._server.privacy.content(params.get("data"), context_of(self.open_calls))
        self._server.record(event)
        if method == "notifications/cancelled":
            self._cancel(sender, params.get("requestId"), at)
        elif sender == "server":
            self._server_notification(method, params, message, at)

    def _cancel(self, sender: Sender, request_id: Any, at: Moment) -> None:
        requests = self._requests.with_key(key_of(sender, request_id))
        if not requests and sender == "server":
            # From 2026-07-28 on, this is how a server ends a subscription.
            listening = self._requests.with_key(key_of("client", request_id))
            requests = [request for request in listening if request.method == "subscriptions/listen"]
        if len({request.exchange for request in requests}) > 1:
            for request in requests:
                request.may_be_cancelled = True
        elif requests:
            self._end(self._requests.give_up(requests[-1]), Ending("cancelled"), at)

    def _server_notification(self, method: str, params: Json, message: Message, at: Moment) -> None:
        if method in ("notifications/tasks/status", "notifications/tasks"):
            self._operations.task_status(params, message, at)
        elif method == "notifications/elicitation/complete":
            self._waiting.back_from_browser(params.get("elicitationId"), at)
        elif changed := _LIST_CHANGED.fullmatch(method):
            if changed[1] == "tools":
                self._lists.announce_change()
            if self._identity.promises_no_changes(changed[1]):
                self._observer.rule_broken("undeclared_list_changed", b"", None, at)

    def _tools_page(self, request: Request, result: Json, at: Moment) -> None:
        before = self._lists.latest
        catalog = self._lists.add_page(request.params, result, request.announcements)
        if catalog is None:
            return
        if self._server.catalog is None or self._server.catalog.hash != catalog.hash:
            self._server.learn(catalog)
            parts = list(catalog.entries())
            for number, part in enumerate(parts, 1):
                self._server.record(
                    ToolsEvent(
                        *self._stamp(at),
                        list_hash=catalog.hash,
                        tool_count=len(catalog.tools),
                        part=number,
                        parts=len(parts),
                        tools=part,
                    )
                )
        else:  # Thousands of HTTP sessions may have this list, so they share one copy.
            catalog.tools, catalog.hashes = self._server.catalog.tools, self._server.catalog.hashes
        self._observer.tools_listed(before, catalog, before is not None and self._was_announced(before), at)

    def _was_announced(self, before: Catalog) -> bool:
        if self._lists.announcements > before.asked_at:
            return True
        # Without a handshake, a server can announce only to a client that listens.
        listening = any(request.method == "subscriptions/listen" for request in self._requests.all())
        return not (self._identity.has_handshake or listening or self._identity.promises_no_changes("tools"))

    def _announce(self, at: Moment) -> None:
        if not self._is_announced:
            self._is_announced = True
            self._record_phase("start", at)

    def _identified(self, at: Moment) -> None:
        self._record_phase("identity", at)
        self._observer.client_identified(self._identity.peers.client)

    def _record_phase(
        self, phase: Literal["start", "identity", "end"], at: Moment, exit_code: int | None = None
    ) -> None:
        origin, peers = self.origin, self._identity.peers
        event = SessionEvent(
            *self._stamp(at),
            phase=phase,
            tap=origin.tap,
            transport=origin.transport,
            agent_id=origin.agent_id,
            client=peers.client,
            client_version=peers.client_version,
            server_version=peers.server_version,
            protocol=peers.protocol,
            exit_code=exit_code,
        )
        self._server.record(event)

    def _stamp(self, at: Moment) -> tuple[int, str, str, str | None]:
        return self._server.stamp(at, self.origin.session_id)
