"""Turns files into events, on every core where there is enough to do."""

import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from mcpsight.events import Event
from mcpsight.importers.feed import Feed
from mcpsight.importers.formats import Format, format_of
from mcpsight.importers.happenings import REFUSED, LoggedCall, Span
from mcpsight.importers.log_file import LogFile, size_of
from mcpsight.log.files import ReadError
from mcpsight.record.protocol.failures.dispatch import is_dispatcher
from mcpsight.settings import Settings

_WORTH_PROCESSES_BYTES = 100 * 2**20
# A worker holds all of a file's events. A larger file is streamed in this process.
_LARGEST_FOR_A_WORKER = 64 * 2**20
_MOST_WORKERS = 6

Progress = Callable[[int], None]


class Step(msgspec.Struct, gc=False):
    """The events of one happening."""

    events: list[Event]
    span: Span


class Played(msgspec.Struct):
    """Once `steps` has been gone through, the rest is complete."""

    path: Path
    title: str | None = None
    """Of its client. None if it is in no known format."""
    steps: Iterable[Step] = ()
    not_understood: Counter[str] = msgspec.field(default_factory=Counter)
    problem: str | None = None


def play(files: Sequence[Path], settings: Settings, key: bytes, progress: Progress) -> Iterator[Played]:
    """In the order of `files`."""
    sizes = [size_of(file) for file in files]
    workers = min(_MOST_WORKERS, os.cpu_count() or 1, len(files))
    if workers < 2 or sum(sizes) < _WORTH_PROCESSES_BYTES:
        yield from (_streamed(file, settings, key, progress) for file in files)
        return
    ahead: deque[tuple[Path, int, Future[Played] | None]] = deque()

    def oldest() -> Played:
        file, size, future = ahead.popleft()
        with suppress(BrokenExecutor):
            if played := future and future.result():
                progress(size)
                return played
        return _streamed(file, settings, key, progress)

    # Forking is not safe beside threads, which `watch` and the progress bar have.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _end_with_the_parent) as pool:
        for file, size in zip(files, sizes, strict=True):
            future = None
            with suppress(BrokenExecutor):
                future = pool.submit(_whole, file, settings, key) if size <= _LARGEST_FOR_A_WORKER else None
            ahead.append((file, size, future))
            if len(ahead) > 2 * workers:
                yield oldest()
        while ahead:
            yield oldest()


def _end_with_the_parent() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


def _whole(path: Path, settings: Settings, key: bytes) -> Played:
    played = _streamed(path, settings, key, lambda _: None)
    played.steps = list(played.steps)
    return played


def _streamed(path: Path, settings: Settings, key: bytes, progress: Progress) -> Played:
    try:
        found = format_of(path)
    except ReadError as problem:
        return Played(path, problem=str(problem))
    if found is None:
        progress(size_of(path))
        return Played(path)
    file = LogFile(path, progress)
    played = Played(path, found.title, not_understood=file.not_understood)
    played.steps = _steps(file, found, Feed(found.client, settings, key), played)
    return played


def _steps(file: LogFile, found: Format, feed: Feed, played: Played) -> Iterator[Step]:
    try:
        for each in found.read(file):
            events = feed.events_of(each).copy()
            if isinstance(each, LoggedCall):
                dispatcher = each.tool if is_dispatcher(each.tool) else None
                yield Step(events, Span(each.earliest, each.ended, not each.ending, each.ending is REFUSED, dispatcher))
            elif events:
                yield Step(events, Span(each.time, each.time))
    except ReadError as problem:
        played.problem = str(problem)
