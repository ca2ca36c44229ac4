"""Pairs each reply with its request: by sender, by the id with its JSON type, and by HTTP exchange."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

import msgspec

from mcpsight.events import Moment, Sender, Severity
from mcpsight.privacy import masked_id
from mcpsight.record.protocol.calls import Attribution, LiveCall
from mcpsight.record.protocol.messages import Json, canonical

MAX_OPEN = 10_000
BEFORE_ANY_TOOL = frozenset({"initialize", "server/discover", "tools/list"})
_REMEMBERED = 1024

Key = tuple[Sender, Hashable]

ANY_EXCHANGE = object()
"""The exchange of a stream that belongs to no one POST, so that its messages may concern any request."""


class Request(msgspec.Struct, eq=False):
    key: Key
    id_text: str
    method: str
    params: Json
    meta: Json
    started: Moment
    whole: bool
    attribution: Attribution
    exchange: Hashable = None
    """What carried it, such as a POST, where requests do not share one stream."""
    call: LiveCall | None = None
    holds_up: list[LiveCall] = []
    progress_token: Hashable = None
    announcements: int = 0
    """Of a `tools/list`: how many changes the server had announced before it."""
    is_probe: bool = False
    is_detached: bool = False
    """No connection carries it just now, so no reply could be seen."""
    reported: Severity | None = None
    """Of its latest `hung_request` finding."""
    slept: float = 0
    """For how many seconds the machine has slept since it began."""
    may_be_cancelled: bool = False
    """Clients with no session can share an id. Then a cancel meant the one that goes unanswered."""

    def goes_with(self, exchange: Hashable) -> bool:
        return exchange is ANY_EXCHANGE or self.exchange == exchange


def key_of(sender: Sender, request_id: Any) -> Key:
    # bool is left out because True == 1. A long id is hashed, since ended ids are remembered.
    if type(request_id) in (int, float) or (isinstance(request_id, str) and len(request_id) <= 256):
        return sender, request_id
    return sender, ("other", hash(canonical(request_id)))


def id_text(request_id: Any) -> str:
    if type(request_id) is int and abs(request_id) < 10**30:
        return str(request_id)
    if isinstance(request_id, dict | list):
        return "(not an id)"
    return masked_id(request_id if isinstance(request_id, str) else canonical(request_id).decode()) or '""'


def with_other_type(request_id: Any) -> int | str | None:
    """1 for "1" and the reverse. Both official SDKs accept such a reply."""
    if type(request_id) is int:
        return str(request_id)
    is_number = isinstance(request_id, str) and request_id.isdecimal() and len(request_id) < 20
    return int(request_id) if is_number else None


class OpenRequests:
    def __init__(self) -> None:
        self._by_age: dict[Request, None] = {}
        self._by_key: dict[Key, list[Request]] = {}
        self._by_exchange: dict[Hashable, dict[Request, None]] = {}
        self._answered: OrderedDict[Key, None] = OrderedDict()
        self._given_up: OrderedDict[Key, None] = OrderedDict()

    def all(self) -> list[Request]:
        return list(self._by_age)

    def with_key(self, key: Key) -> list[Request]:
        return self._by_key.get(key, [])

    def carried_by(self, exchange: Hashable) -> list[Request]:
        """The client's requests in that exchange."""
        requests = self._by_age if exchange is ANY_EXCHANGE else self._by_exchange.get(exchange, ())
        return [request for request in requests if request.key[0] == "client"]

    def was_answered(self, key: Key) -> bool:
        return key in self._answered

    def was_given_up(self, key: Key) -> bool:
        """Whether a late reply may still come."""
        return key in self._given_up

    def add(self, request: Request) -> Request | None:
        """Returns the request that had to make room, if any."""
        self._by_age[request] = None
        self._by_key.setdefault(request.key, []).append(request)
        self._by_exchange.setdefault(request.exchange, {})[request] = None
        return self.give_up(next(iter(self._by_age))) if len(self._by_age) > MAX_OPEN else None

    def answer(self, key: Key, exchange: Hashable) -> Request | None:
        for request in self._by_key.get(key, ()):
            if request.exchange == exchange or exchange is ANY_EXCHANGE:
                return self._remove(request, self._answered, _REMEMBERED)
        return None

    def give_up(self, request: Request) -> Request:
        return self._remove(request, self._given_up, MAX_OPEN)

    def _remove(self, request: Request, memory: OrderedDict[Key, None], limit: int) -> Request:
        del self._by_age[request]
        twins = self._by_key.pop(request.key)
        if len(twins) > 1:
            twins.remove(request)
            self._by_key[request.key] = twins
        neighbours = self._by_exchange[request.exchange]
        del neighbours[request]
        if not neighbours:
            del self._by_exchange[request.exchange]
        if request.exchange is None:
            memory[request.key] = None
            if len(memory) > limit:
                memory.popitem(last=False)
        return request
