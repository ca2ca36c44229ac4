"""The notices that one channel has yet to deliver. They are kept on disk until it has."""

import socket
import threading
from collections import deque
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from mcpsight.watch.alerts.notices import Notice, NoticeText, digest
from mcpsight.watch.delivery import PartlyDeliveredError, UndeliveredError
from mcpsight.watch.state import Complain, StateFile

_MOST_KEPT = 5000
# More than this many messages in a minute are a storm.
_STORM, _STORM_SECONDS = 8, 60
_BETWEEN_MESSAGES = 1.0  # Slack's limit for a webhook.
_AFTER_A_DIGEST = 30.0


class Channel(Protocol):
    name: str

    def send(self, message: NoticeText, about: Notice) -> None:
        """For a digest, `about` is its gravest notice, without a key."""


class Route(NamedTuple):
    channel: Channel
    name: str
    """For people."""
    file: str
    """The name of its outbox. It does not depend on the URL, so mending a URL loses no waiting message."""


class _Queue(msgspec.Struct):
    notices: list[Notice] = []
    uncounted: int = 0


class Outbox:
    def __init__(self, home: Path, route: Route, complain: Complain) -> None:
        self.route, self._complain = route, complain
        self._file = StateFile(home, route.file, _Queue(), complain)
        self._queue = self._file.value
        self._lock = threading.Lock()
        self._sent: deque[float] = deque(maxlen=_STORM)
        self._pause = 0.0

    @property
    def name(self) -> str:
        return self.route.name

    def put(self, notices: list[Notice]) -> None:
        with self._lock:
            room = _MOST_KEPT - len(self._queue.notices)
            self._queue.notices += notices[:room]
            self._queue.uncounted += len(notices[room:])
            self._file.save()

    def step(self, now: float) -> bool:
        with self._lock:
            waiting, uncounted = self._queue.notices.copy(), self._queue.uncounted
        recent = sum(now - time < _STORM_SECONDS for time in self._sent)
        urgent = any(notice.status == "critical" for notice in waiting) and recent < _STORM
        pause = _BETWEEN_MESSAGES if urgent else self._pause
        if not waiting or (self._sent and 0 <= now - self._sent[-1] < pause):
            return False
        takes_digests = getattr(self.route.channel, "takes_digests", True)
        in_a_storm = recent + len(waiting) > _STORM or (recent and self._pause == _AFTER_A_DIGEST)
        # A pager opens and closes an incident for each alert, which a digest cannot do.
        if in_a_storm and waiting[1:] and takes_digests:
            gravest = min(waiting, key=lambda notice: (notice.resolved, notice.severity != "critical"))
            self._send(digest(waiting, uncounted, socket.gethostname()), msgspec.structs.replace(gravest, key=""))
        else:
            waiting, uncounted = waiting[:1], 0
            self._send(waiting[0].message(socket.gethostname()), waiting[0])
        self._sent.append(now)
        self._pause = _AFTER_A_DIGEST if takes_digests and (waiting[1:] or recent >= _STORM) else _BETWEEN_MESSAGES
        with self._lock:
            del self._queue.notices[: len(waiting)]
            self._queue.uncounted -= uncounted
            self._file.save()
        return False

    def _send(self, message: NoticeText, about: Notice) -> None:
        try:
            self.route.channel.send(message, about)
        except PartlyDeliveredError as failure:
            self._complain(f"{self.name}: {failure}.")
        except UndeliveredError as failure:
            # The same message would be refused for ever, and hold up the rest.
            if failure.status != HTTPStatus.BAD_REQUEST:
                raise
            self._complain(f"{self.name} refused a message as malformed, so it is dropped: {message.subject}")

    def finish(self) -> None:
        """Every change is saved as it is made."""
