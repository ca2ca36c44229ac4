"""One import: from the clients' files to the home's."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NoReturn

import msgspec

from mcpsight.events import Event, Moment
from mcpsight.importers.finished import FinishedFile, FinishedFiles
from mcpsight.importers.formats import is_unreadable_transcript
from mcpsight.importers.log_file import changed_at, size_of
from mcpsight.importers.new_events import ImportCounts, NewEvents
from mcpsight.importers.playing import ImportSetup, ParsedFile, parse_files
from mcpsight.importers.recorded import DAY, KnownEvents
from mcpsight.importers.server_names import ServerNames
from mcpsight.log.append import Appender
from mcpsight.log.files import ReadError, recordings_so_far
from mcpsight.log.home import hash_key, locked
from mcpsight.privacy import printable
from mcpsight.settings import Settings
from mcpsight.wording import counted

_BATCH_EVENTS = 2000
_TAPS_CATCH_UP_WITHIN = 1.0


class CannotImportError(Exception):
    """The home cannot be written. The message says why, and what to do."""


class Summary(msgspec.Struct):
    """By the client's title."""

    read: defaultdict[str, ImportCounts] = msgspec.field(default_factory=lambda: defaultdict(ImportCounts))
    not_understood: defaultdict[str, Counter[str]] = msgspec.field(default_factory=lambda: defaultdict(Counter))
    other_files: list[Path] = []
    problems: list[str] = []

    def remarks(self) -> list[str]:
        kinds = ((client, *kind) for client, counts in self.not_understood.items() for kind in counts.most_common())
        return [f"{client}, not understood: {what} ({count:,})" for client, what, count in kinds]

    def unreadable_notice(self) -> str | None:
        files = list(filter(is_unreadable_transcript, self.other_files))
        if not files:
            return None
        more = f" and {counted(len(files) - 1, 'other file')}" if files[1:] else ""
        return printable(f"Not imported, since the format is unknown: {files[0]}{more}. A newer mcpsight may read it.")


def import_files(
    files: Sequence[Path],
    settings: Settings,
    since: float = 0,
    progress: Callable[[int], None] = lambda _: None,
    other_recordings: Sequence[Path] = (),
) -> Summary:
    """Adds the calls that ended after `since`, and that are neither in the home nor in `other_recordings`.

    `progress` is told of bytes as they are read.
    """
    try:
        with locked(settings.home, "import.lock"):
            return _Import(settings, since, progress, other_recordings).of(files)
    except ReadError as error:
        raise CannotImportError(f"{error} Without it, calls might be added twice. {_NEXT_STEP}") from None
    except OSError as error:
        raise CannotImportError(f"cannot write to {settings.home}: {error.strerror}. {_NEXT_STEP}") from None


_NEXT_STEP = "Fix that and import again, which adds only what is missing; or name another folder with --home."


def _key_since(settings: Settings) -> float:
    """A key that was lost is made anew. Where a setting has replaced the home's file, nothing tells when."""
    made = changed_at(settings.home / "hash.key")
    return math.inf if settings.hash_key and made else made


class _Import:
    def __init__(
        self, settings: Settings, since: float, progress: Callable[[int], None], other_recordings: Sequence[Path]
    ) -> None:
        self._settings, self._progress, self._other_recordings = settings, progress, other_recordings
        self._key = hash_key(settings.home, settings.hash_key)
        self._now = time.time()
        self._since = max(since, self._now - settings.keep if settings.keep else 0)
        self._history_ends = Moment(self._now - settings.alert_window, 0).timestamp
        self._appender = Appender(settings.home, "mcpsight", self._cannot_write)
        self._recorded = KnownEvents(settings.logs, other_recordings, _key_since(settings), self._write)
        self._unwritten: list[Event] = []
        self._summary = Summary()

    def of(self, files: Sequence[Path]) -> Summary:
        finished_files, to_read = FinishedFiles(self._settings.home), []
        for file in files:
            if finished := finished_files.unchanged(file, self._since):
                self._count(file, finished, ImportCounts(already_recorded=finished.calls))
                self._progress(size_of(file))
            else:
                to_read.append(file)
        self._wait_for_the_taps(to_read)
        recordings = [*recordings_so_far(self._settings.logs), *self._other_recordings] if to_read else []
        setup = ImportSetup(self._settings, self._key, ServerNames.of(recordings, files))
        with closing(parse_files(to_read, setup, self._progress)) as all_parsed:
            for parsed in all_parsed:
                if finished := self._take(parsed):
                    finished_files.add(parsed.path, finished)
        self._write()
        finished_files.save()
        return self._summary

    def _take(self, parsed: ParsedFile) -> FinishedFile | None:
        """None if a later import must read the file again."""
        counts = ImportCounts()
        new_events, finished = (
            NewEvents(self._recorded, counts, self._now),
            FinishedFile(parsed.title, 0, {}, set(), self._since, None),
        )
        for step in parsed.steps:
            earliest, latest = step.span.earliest, step.span.latest
            # A call that ended during this import is left to the next, which will see whether a tap recorded it.
            if self._now < latest < time.time() + _TAPS_CATCH_UP_WITHIN:
                new_events.is_incomplete = True
                break
            if latest >= self._since:
                self._unwritten.extend([*new_events.among(step)])  # Finding them may write, and empty, the list.
                finished.days.update((int(earliest // DAY), int(latest // DAY)))
                finished.first = min(finished.first or latest, latest)
            if len(self._unwritten) >= _BATCH_EVENTS:
                self._write()
        finished.calls, finished.not_understood = counts.calls + counts.already_recorded, dict(parsed.not_understood)
        if parsed.title or not parsed.problem:
            self._count(parsed.path, finished, counts)
        if parsed.problem:
            self._summary.problems.append(parsed.problem)
        return None if parsed.problem or new_events.is_incomplete else finished

    def _count(self, file: Path, finished: FinishedFile, counts: ImportCounts) -> None:
        if finished.title is None:
            self._summary.other_files.append(file)
            return
        total = self._summary.read[finished.title]
        total.files += 1
        total.calls += counts.calls
        total.failed += counts.failed
        total.already_recorded += counts.already_recorded
        self._summary.not_understood[finished.title].update(finished.not_understood)

    def _wait_for_the_taps(self, files: Sequence[Path]) -> None:
        """A client can write a result a moment before the tap in front of its server does."""
        age = self._now - max(map(changed_at, files), default=0)
        if abs(age) < _TAPS_CATCH_UP_WITHIN:
            time.sleep(_TAPS_CATCH_UP_WITHIN - max(0, age))

    def _write(self) -> None:
        events = sorted(self._unwritten, key=lambda event: event.timestamp[:10])
        self._unwritten.clear()
        for event in events:
            event.history = event.timestamp < self._history_ends
        self._appender.append(events)

    def _cannot_write(self, _problem: str) -> NoReturn:
        raise CannotImportError(f"cannot write to {self._settings.logs}. Is the disk full? {_NEXT_STEP}")
