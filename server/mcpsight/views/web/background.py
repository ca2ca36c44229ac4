"""Keeps slow questions from holding up a page. Alerts are found by replaying events, which is slow in a large home."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.settings import Settings
from mcpsight.views.web.source import RecordingsSource

Answer = TypeVar("Answer")
Question = Callable[[Recordings, Settings, float], Answer]
"""The last argument is the time now."""

_SMALL_HOME_BYTES = 20_000_000
_MOST_ANSWERS = 32
_OLDEST_SECONDS = 60
_PAUSE_PER_SECOND_OF_WORK, _SHORTEST_PAUSE_SECONDS = 10, 5


@dataclass
class _Cached:
    job: Future[None] | None = None
    version: str | None = None
    answer: Any = None
    answered_at: float = float("-inf")
    next_renewal: float = float("-inf")


class Background:
    """In a small home a question is answered at once. In a large one, another thread renews its cached answer."""

    def __init__(self, settings: Settings) -> None:
        self._source = RecordingsSource(settings)
        self._cache: OrderedDict[tuple[object, Hashable], _Cached] = OrderedDict()
        self.changes = 0
        """Grows when an answer has changed, so that pages are drawn again."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        self._source.__exit__(*problem)

    def ask(
        self, question: Question[Answer], recordings: Recordings, key: Hashable = None, patience: float = 0
    ) -> Answer | None:
        """An answer that is a minute old at most, or None if there is none within `patience` seconds.

        `key` stands for the selection, whose times move when they were given as ages.
        """
        if _is_small(recordings):
            return question(recordings, self._source.settings, time.time())
        cached = self._cache.setdefault((question, key), _Cached())
        self._cache.move_to_end((question, key))
        if len(self._cache) > _MOST_ANSWERS:
            self._cache.popitem(last=False)
        is_due = cached.version != self._source.version() and time.time() >= cached.next_renewal
        if is_due and (cached.job is None or cached.job.done()):
            for (asked, _), other in self._cache.items():
                if asked is question and other.job:
                    other.job.cancel()  # The page that asked for it has been left.
            cached.job = self._source.submit(lambda: self._renew(cached, question, recordings.selection))
        if cached.job and not _is_recent(cached):
            wait([cached.job], patience)
        return cached.answer if _is_recent(cached) else None

    def _renew(self, cached: _Cached, question: Question[object], selection: Selection) -> None:
        began, version = time.time(), self._source.version()
        try:
            answer = question(self._source.recordings(selection), self._source.settings, began)
        finally:
            pause = max(_SHORTEST_PAUSE_SECONDS, (time.time() - began) * _PAUSE_PER_SECOND_OF_WORK)
            cached.next_renewal = time.time() + min(pause, _OLDEST_SECONDS / 2)
        has_changed = answer != cached.answer or not _is_recent(cached)
        cached.answer, cached.answered_at, cached.version = answer, time.time(), version
        self.changes += has_changed


def _is_recent(cached: _Cached) -> bool:
    return abs(time.time() - cached.answered_at) < _OLDEST_SECONDS


def _is_small(recordings: Recordings) -> bool:
    size = 0
    for file in recordings.files:
        with suppress(OSError):  # It was pruned just now.
            size += file.stat().st_size * (10 if file.suffix == ".gz" else 1)
    return size < _SMALL_HOME_BYTES
