"""Keeps requests open after their connection has ended, for as long as the client may come back for the reply."""

from typing import NamedTuple

from mcpsight.events import Moment
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.session import Session
from mcpsight.record.protocol.sse import StreamEvent

CLIENT_LEFT = Ending("abandoned")
_TICK = 0.1
_MAX_EVENT_IDS = 1000
_MAX_WAITING = 10_000
_LONGEST_RETRY = 3600.0


class Post:
    """The requests of one POST. To the core, this is their exchange, whichever connection carries them by now."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.connections = 1
        self.retry = 0.0
        self.events: dict[bytes, int] = {}
        """The latest event ids, by any of which the client may resume, each with a hash of its data."""
        self.redirected_body: int | None = None
        """A hash of the request's body, while the client has yet to follow a redirect."""


class _Wait(NamedTuple):
    ending: Ending
    since: Moment
    deadline: float


class ResumablePosts:
    def __init__(self) -> None:
        self._waits: dict[Post, _Wait] = {}
        self._claimable: dict[Session, dict[Post, None]] = {}
        self._next_tick = 0.0

    @property
    def poll_interval(self) -> float | None:
        return _TICK if self._waits else None

    def is_new(self, post: Post, event: StreamEvent) -> bool:
        """Notes an event of the POST's stream. False for one that is being replayed."""
        if event.retry is not None:
            post.retry = min(event.retry, _LONGEST_RETRY)
        if event.id is None:
            return True
        before, post.events[event.id] = post.events.get(event.id), hash(event.data.data)
        if len(post.events) > _MAX_EVENT_IDS:
            del post.events[next(iter(post.events))]
        self._claimable.setdefault(post.session, {})[post] = None
        return before != post.events[event.id]

    def wait(self, post: Post, ending: Ending, seconds: float, at: Moment) -> None:
        """Unless the client comes back in time, the POST's requests ended now, and in this way."""
        post.session.exchange_detached(post, True)
        self._waits[post] = _Wait(ending, at, at.mono + seconds + post.retry)
        self._claimable.setdefault(post.session, {})[post] = None
        if len(self._waits) > _MAX_WAITING:
            self._give_up(next(iter(self._waits)), at)

    def resume(self, session: Session, event_id: bytes) -> Post | None:
        posts = self._claimable.get(session, ())
        return self._claim(next((post for post in posts if event_id in post.events), None))

    def repeat(self, session: Session, body_hash: int) -> Post | None:
        """The redirected POST that this one repeats, which makes the two one call."""
        posts = self._claimable.get(session, ())
        return self._claim(next((post for post in posts if post.redirected_body == body_hash), None))

    def end(self, post: Post, ending: Ending, at: Moment) -> None:
        self.forget(post)
        post.session.exchange_ended(post, ending, at)

    def forget(self, post: Post) -> None:
        self._waits.pop(post, None)
        if posts := self._claimable.get(post.session):
            posts.pop(post, None)
            if not posts:
                del self._claimable[post.session]

    def give_up_all(self, at: Moment, session: Session | None = None) -> None:
        for post in list(self._waits if session is None else self._claimable.get(session, ())):
            if post in self._waits:
                self._give_up(post, at)

    def advance(self, at: Moment) -> None:
        if self._waits and at.mono >= self._next_tick:
            self._next_tick = at.mono + _TICK / 2
            for post in [post for post, wait in self._waits.items() if at.mono >= wait.deadline]:
                self._give_up(post, at)

    def _claim(self, post: Post | None) -> Post | None:
        if post:
            post.connections += 1
            post.redirected_body = None
            if self._waits.pop(post, None):
                post.session.exchange_detached(post, False)
        return post

    def _give_up(self, post: Post, at: Moment) -> None:
        ending, since, _ = self._waits[post]
        self.forget(post)
        post.session.exchange_ended(post, ending, at, since)
