"""Turns files into events, on every core where there is enough to do."""

import os
import pickle
import shutil
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from mcpsight.events import Event
from mcpsight.importers.feed import Feed
from mcpsight.importers.formats import Format, format_of
from mcpsight.importers.happenings import LoggedCall, NeverSent, TimeRange
from mcpsight.importers.log_file import LogFile, size_of
from mcpsight.importers.server_names import ServerNames
from mcpsight.log.files import ReadError
from mcpsight.process_pool import map_in_processes
from mcpsight.record.protocol.failures.dispatch import is_dispatcher
from mcpsight.settings import Settings

_WORTH_PROCESSES_BYTES = 50 * 2**20
_STEPS_HELD = 1000
"""The most that a worker holds. The others wait on disk, so that a file of any size takes little memory."""
_SPOOL = "import.tmp"
_MOST_WORKERS = 6

Progress = Callable[[int], None]


class ImportSetup(NamedTuple):
    """What is the same for every file."""

    settings: Settings
    key: bytes
    server_names: ServerNames


class EventBatch(msgspec.Struct, gc=False):
    """The events of one happening."""

    events: list[Event]
    span: TimeRange


class ParsedFile(msgspec.Struct):
    """Once `steps` has been gone through, the rest is complete."""

    path: Path
    title: str | None = None
    """The client's name. None if the file is in no known format."""
    steps: Iterable[EventBatch] = ()
    not_understood: Counter[str] = msgspec.field(default_factory=Counter)
    problem: str | None = None


def parse_files(files: Sequence[Path], setup: ImportSetup, progress: Progress) -> Generator[ParsedFile, None, None]:
    """In the order of `files`. Go through the steps of each before asking for the next."""
    workers = min(_MOST_WORKERS, os.cpu_count() or 1, len(files))
    if workers < 2 or sum(map(size_of, files)) < _WORTH_PROCESSES_BYTES:
        yield from (_streamed(file, setup, progress) for file in files)
        return
    with _spool(setup.settings.home) as spool:
        jobs = [(file, spool / str(number)) for number, file in enumerate(files)]
        with closing(map_in_processes(partial(_whole, setup), jobs, workers)) as results:
            for (file, overflow), parsed in zip(jobs, results, strict=True):
                if parsed:
                    progress(size_of(file))
                    parsed.steps = chain(_stored_in(overflow), parsed.steps)
                yield parsed or _streamed(file, setup, progress)


@contextmanager
def _spool(home: Path) -> Iterator[Path]:
    """One import runs in a home at a time, so whatever is in this folder was left by an import that was killed."""
    folder = home / _SPOOL
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _whole(setup: ImportSetup, job: tuple[Path, Path]) -> ParsedFile:
    path, overflow = job
    parsed = _streamed(path, setup, lambda _: None)
    steps = iter(parsed.steps)
    while len(held := list(islice(steps, _STEPS_HELD))) == _STEPS_HELD:
        with overflow.open("ab") as stored:
            pickle.dump(held, stored)
    parsed.steps = held
    return parsed


def _stored_in(overflow: Path) -> Iterator[EventBatch]:
    with suppress(FileNotFoundError), overflow.open("rb") as stored:
        while stored.peek(1):
            yield from pickle.load(stored)
    overflow.unlink(missing_ok=True)


def _streamed(path: Path, setup: ImportSetup, progress: Progress) -> ParsedFile:
    try:
        found = format_of(path)
    except ReadError as problem:
        return ParsedFile(path, problem=str(problem))
    if found is None:
        progress(size_of(path))
        return ParsedFile(path)
    file = LogFile(path, progress, setup.server_names.real_name)
    parsed = ParsedFile(path, found.title, not_understood=file.not_understood)
    parsed.steps = _steps(file, found, Feed(found.client, setup.settings, setup.key), parsed)
    return parsed


def _steps(file: LogFile, found: Format, feed: Feed, parsed: ParsedFile) -> Iterator[EventBatch]:
    try:
        for each in found.read(file):
            events = feed.events_of(each).copy()
            if isinstance(each, LoggedCall):
                dispatcher = each.tool if is_dispatcher(each.tool) else None
                was_never_sent = isinstance(each.ending, NeverSent)
                yield EventBatch(
                    events, TimeRange(each.earliest, each.ended, not each.ending, was_never_sent, dispatcher)
                )
            elif events:
                yield EventBatch(events, TimeRange(each.time, each.time))
    except ReadError as problem:
        parsed.problem = str(problem)
