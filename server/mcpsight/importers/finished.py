"""Remembers the files that were imported whole, so that one which has not changed is not read again."""

from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import msgspec

from mcpsight.hashing import digest
from mcpsight.importers.recorded import recordings_by_day
from mcpsight.log.home import replace

_NAME = "imported-files.json"
_MOST_FILES = 100_000
_END_BYTES = 512


class FinishedFile(msgspec.Struct, array_like=True):
    """What reading one file gave."""

    title: str | None
    calls: int
    not_understood: dict[str, int]
    days: set[int]
    """The days whose recordings hold the file's calls."""
    since: float
    """Calls before this were passed over."""
    first: float | None
    """When the first call after `since` ended."""


class _RecordingEnd(msgspec.Struct, array_like=True):
    day: int
    size: int
    end: str


class _FinishedIndex(msgspec.Struct):
    version: str = ""
    """Another version may understand more."""
    files: dict[str, tuple[str, FinishedFile]] = {}
    """By a hash of the path: the file's state when it was read, and what that gave."""
    recordings: dict[str, _RecordingEnd] = {}


class FinishedFiles:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._version = version("mcpsight")
        self._states: dict[Path, str] = {}
        self._is_changed = False
        stored = _FinishedIndex()
        with suppress(OSError, ValueError):
            stored = msgspec.json.decode((home / _NAME).read_bytes(), type=_FinishedIndex)
        # What has been deleted from the recordings since must be imported again.
        logs = home / "logs"
        lost = {was.day for name, was in stored.recordings.items() if _end_of(logs / name, was.size) != was.end}
        files = stored.files.items() if stored.version == self._version else ()
        self._files = {key: known for key, known in files if lost.isdisjoint(known[1].days)}

    def unchanged(self, file: Path, since: float) -> FinishedFile | None:
        """Ask this before reading a file, so that a change during the reading is noticed the next time."""
        try:
            now = file.stat()
        except OSError:
            return None
        self._states[file] = f"{now.st_ino} {now.st_size} {now.st_mtime_ns} {now.st_ctime_ns}"
        state, finished = self._files.get(digest(ascii(str(file))), ("", None))
        is_same = finished and state == self._states[file] and finished.since <= since <= (finished.first or since)
        return finished if is_same else None

    def add(self, file: Path, finished: FinishedFile) -> None:
        if file in self._states:
            key = digest(ascii(str(file)))
            self._files.pop(key, None)
            self._files[key], self._is_changed = (self._states[file], finished), True

    def save(self) -> None:
        """Call this only after the files' calls are written."""
        if not self._is_changed:
            return
        files = dict(list(self._files.items())[-_MOST_FILES:])
        with suppress(OSError):  # The next import is then only slower.
            recordings = self._recordings({day for _, finished in files.values() for day in finished.days})
            replace(self._home, _NAME, msgspec.json.encode(_FinishedIndex(self._version, files, recordings)))

    def _recordings(self, days: Iterable[int]) -> dict[str, _RecordingEnd]:
        by_day = recordings_by_day(self._home / "logs")
        sizes = ((day, file, file.stat().st_size) for day in days for file in by_day.get(day, ()))
        return {file.name: _RecordingEnd(day, size, _end_of(file, size) or "") for day, file, size in sizes}


def _end_of(recording: Path, size: int) -> str | None:
    """A hash of the bytes before `size`, which stay the same for as long as the file only grows."""
    try:
        with recording.open("rb") as stream:
            stream.seek(max(0, size - _END_BYTES))
            return digest(stream.read(min(size, _END_BYTES)))
    except OSError:
        return None
