"""Turns files into events, on every core where there is enough to do."""

import ctypes
import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import chain, islice
from multiprocessing.context import BaseContext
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

_WORTH_PROCESSES_BYTES = 50 * 2**20
_STEPS_HELD = 1000
"""By a worker. Further ones wait on disk, so that a file of any size takes little memory."""
_WAITING_ROOM = "import.tmp"
_PROGRESS_EVERY = 0.2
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


class _Shared(ctypes.Structure):
    """By all processes. It has no lock, which a killed worker could take with it; a race only skews the bar."""

    _fields_ = (("bytes_read", ctypes.c_int64), ("should_stop", ctypes.c_bool))


def play(files: Sequence[Path], settings: Settings, key: bytes, progress: Progress) -> Generator[Played, None, None]:
    """In the order of `files`. Go through the steps of each before asking for the next."""
    workers = min(_MOST_WORKERS, os.cpu_count() or 1, len(files))
    if workers < 2 or sum(map(size_of, files)) < _WORTH_PROCESSES_BYTES:
        yield from (_streamed(file, settings, key, progress) for file in files)
        return
    # Forking is not safe beside threads, which `watch` and the progress bar have.
    context = multiprocessing.get_context("spawn")
    shared, reported = context.RawValue(_Shared), 0
    ahead: deque[tuple[Path, Path, Future[Played] | None]] = deque()

    def oldest() -> Played:
        nonlocal reported
        file, overflow, future = ahead.popleft()
        while future:
            is_done, read = wait([future], _PROGRESS_EVERY).done, shared.bytes_read
            progress(read - reported)
            reported = read
            if is_done:
                with suppress(BrokenExecutor, OSError):
                    played = future.result()
                    played.steps = chain(_stored_in(overflow), played.steps)
                    return played
                break
        return _streamed(file, settings, key, progress)

    with _waiting_room(settings.home) as room, _pool(workers, context, shared) as pool:
        for number, file in enumerate(files):
            future, overflow = None, room / str(number)
            with suppress(BrokenExecutor):
                future = pool.submit(_whole, file, settings, key, overflow)
            ahead.append((file, overflow, future))
            if len(ahead) > 4 * workers:
                yield oldest()
        while ahead:
            yield oldest()


@contextmanager
def _waiting_room(home: Path) -> Iterator[Path]:
    """One import runs in a home at a time, so whatever is there was left by one that was killed."""
    room = home / _WAITING_ROOM
    shutil.rmtree(room, ignore_errors=True)
    room.mkdir(0o700)
    try:
        yield room
    finally:
        shutil.rmtree(room, ignore_errors=True)


@contextmanager
def _pool(workers: int, context: BaseContext, shared: _Shared) -> Iterator[ProcessPoolExecutor]:
    with ProcessPoolExecutor(workers, context, _begin_work, (shared,)) as pool:
        try:
            yield pool
        finally:  # After Ctrl-C or a full disk, nobody wants the rest.
            shared.should_stop = True


class _Worker:
    shared: _Shared


def _begin_work(shared: _Shared) -> None:
    def end_with_the_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    _Worker.shared = shared
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    gc.freeze()


def _count_as_read(size: int) -> None:
    _Worker.shared.bytes_read += size
    if _Worker.shared.should_stop:
        raise CancelledError


def _whole(path: Path, settings: Settings, key: bytes, overflow: Path) -> Played:
    played = _streamed(path, settings, key, _count_as_read)
    steps = iter(played.steps)
    while len(held := list(islice(steps, _STEPS_HELD))) == _STEPS_HELD:
        with overflow.open("ab") as stored:
            pickle.dump(held, stored)
    played.steps = held
    return played


def _stored_in(overflow: Path) -> Iterator[Step]:
    with suppress(FileNotFoundError), overflow.open("rb") as stored:
        while stored.peek(1):
            yield from pickle.load(stored)
    overflow.unlink(missing_ok=True)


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
