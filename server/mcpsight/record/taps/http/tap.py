"""Keeps the proxy's sessions, on the worker's thread."""

from collections import OrderedDict
from functools import lru_cache, partial

from mcpsight.events import Moment
from mcpsight.hashing import digest
from mcpsight.record.metrics import Metrics
from mcpsight.record.protocol.calls import Caller
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.protocol.pairing import ANY_EXCHANGE
from mcpsight.record.recorder import Recorder
from mcpsight.record.taps.callers import caller_from_headers, has_credentials
from mcpsight.record.taps.heartbeat import Heartbeat, new_instance
from mcpsight.record.taps.http.credentials import credentials_in
from mcpsight.record.taps.http.held_requests import HeldRequests
from mcpsight.record.taps.http.resumable import CLIENT_LEFT, ResumablePosts
from mcpsight.record.taps.http.target import ProxyTarget
from mcpsight.record.taps.http.wire import RequestHead, bytes_of
from mcpsight.record.taps.threaded import Link, ThreadedTap
from mcpsight.record.taps.via import Via
from mcpsight.settings import Settings

_MAX_SESSIONS = 10_000


def _key_of(session_id: str) -> str:
    return digest(ascii(session_id), 16)  # A header can be long, and thousands are kept.


def _caller_of(settings: Settings, request: RequestHead) -> Caller | None:
    return caller_from_headers(settings, request.headers)


class HttpTap(ThreadedTap):
    def __init__(self, target: ProxyTarget, name: str | None, settings: Settings, metrics: Metrics) -> None:
        super().__init__("proxy", metrics, Heartbeat("proxy", new_instance()))
        self._expiring: OrderedDict[str, Link] = OrderedDict()
        # One host may have many servers, so an unnamed one's earlier tools are looked up by its path too.
        known_as = [target.origin + target.url.raw_path]
        self._recorder = self._recorders[None] = Recorder(
            name or target.address, settings, command=known_as, known_by_name=bool(name), listener=metrics.observe
        )
        self.home = settings.home
        self.has_own_login = bool(target.authorization) or has_credentials(target.url.raw_query_string, ())
        self.caller_of = lru_cache(maxsize=128)(partial(_caller_of, settings.for_server(name or target.address)))
        self.via = Via(settings)
        self.held_requests = HeldRequests(settings)
        self.credentials = credentials_in(target.url.raw_path_qs, [("Authorization", target.authorization or "")])
        self.resumable = ResumablePosts()
        self.endpoints: dict[str, Link] = {}
        """The HTTP+SSE sessions, by the path and query to which each posts."""

    @property
    def recorder(self) -> Recorder:
        return self._recorder

    def is_recorded_already(self, request: RequestHead) -> bool:
        """By another proxy, further out."""
        return "via" in request.headers and self.via.names_our_proxy(bytes_of(request.headers["via"]))

    def link_for(self, key: str) -> Link:
        """The conversation that `key` names."""
        link = self._expiring.get(key)
        if link is None or link.closed:
            link = self._expiring[key] = Link("http", key)
            link.expires = True
        self._expiring.move_to_end(key)
        if len(self._expiring) > _MAX_SESSIONS:
            self.submit(partial(self.retire, self._expiring.popitem(last=False)[1]))
        return link

    def session_link(self, session_id: str) -> Link:
        return self.link_for(_key_of(session_id))

    def name_session(self, link: Link, session_id: str | None) -> None:
        """Keeps a conversation that began before the server had given its id."""
        if session_id:
            link.closed, link.expires = False, True
            self._expiring[_key_of(session_id)] = link

    def session_ended(self, link: Link, at: Moment) -> None:
        self.held_requests.admit(link)
        if link.session:
            self.resumable.give_up_all(at, link.session)
        self.end(link, None, at)

    def stream_ended(self, endpoint: str, link: Link, ending: Ending, at: Moment) -> None:
        """An HTTP+SSE session ends with its stream. That is no `crash`: anything on the way may have cut it."""
        if self.endpoints.get(endpoint) is link:
            del self.endpoints[endpoint]
        self.held_requests.admit(link)
        if link.session and ending is not CLIENT_LEFT:
            link.session.exchange_ended(ANY_EXCHANGE, ending, at)
        self.session_ended(link, at)

    def end(self, link: Link, failure: Exit | None, at: Moment) -> None:
        super().end(link, failure, at)
        link.session = None  # The link itself stays in the table until newer ones push it out.

    def advance(self, at: Moment) -> None:
        self.held_requests.advance(at)
        self.resumable.advance(at)
        super().advance(at)

    @property
    def poll_interval(self) -> float | None:
        return self.held_requests.poll_interval or self.resumable.poll_interval or super().poll_interval

    def shut_down(self) -> None:
        self.resumable.give_up_all(Moment.now())
        super().shut_down()
