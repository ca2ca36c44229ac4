"""Answers from the newest recordings alone, where those are enough."""

from collections.abc import Iterator
from typing import Any

from mcpsight.query.browsing.paging import Paging
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import period_around


def during(recordings: Recordings, first: float, last: float) -> Recordings:
    """The part of the selection from about `first` to `last`."""
    selection, period = recordings.selection, period_around(first, last)
    since = max(filter(None, [selection.since, period.since]), default=None)
    until = min(filter(None, [selection.until, period.until]), default=None)
    return recordings.narrowed(selection._replace(since=since, until=until))


def newest(recordings: Recordings, query: str, paging: Paging) -> list[tuple[Any, ...]]:
    """One page of a query that orders its rows by time, the newest first."""
    for some in _ever_longer(recordings):
        if len(rows := some.tuples(f"{query} {paging.limit}")) > paging.size:
            break
    return rows


def _ever_longer(recordings: Recordings) -> Iterator[Recordings]:
    starts = sorted(first for first, _ in recordings.stretches())
    if starts[2:]:
        yield during(recordings, starts[-2], float("inf"))
    yield recordings
