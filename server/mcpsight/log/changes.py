"""Notices which recordings have changed, at a cost that does not grow with their number."""

import time
from collections import deque
from datetime import datetime
from itertools import islice
from pathlib import Path

from mcpsight.log.files import ReadError, day_of, may_hold, recordings_so_far

_OLDER_FILES_PER_POLL = 16
_LIST_EVERY_S = 60
# A folder's time of change may be this coarse, so it can miss a file made just after a listing.
_COARSEST_CLOCK_S = 2


class Changes:
    """Each poll checks the files of the days around today, and a few of the older files in turn."""

    def __init__(self, logs: Path, since: datetime | None) -> None:
        self._logs = logs
        self._since = since
        self._listed: tuple[float | None, float] | None = None
        """The folder's time of change when it was last listed, and when that was."""
        self._current: list[Path] = []
        self._older: deque[Path] = deque()
        self._read: dict[Path, tuple[int, int]] = {}

    def changed(self) -> list[Path]:
        """Those changed since they were last returned. Raises ReadError if the folder cannot be listed."""
        now = time.time()
        files = self._listed_anew(now)
        if files is None:
            self._older.rotate(_OLDER_FILES_PER_POLL)
            files = [*islice(self._older, _OLDER_FILES_PER_POLL), *self._current]
        return [file for file in files if self._has_changed(file)]

    def retry(self, file: Path) -> None:
        self._read.pop(file, None)

    def _listed_anew(self, now: float) -> list[Path] | None:
        try:
            changed_at = self._logs.stat().st_mtime
        except OSError:
            changed_at = None
        if self._listed and changed_at is not None:
            before, listed_at = self._listed
            was_settled = abs(listed_at - changed_at) > _COARSEST_CLOCK_S
            if before == changed_at and was_settled and 0 <= now - listed_at < _LIST_EVERY_S:
                return None
        files = [file for file in recordings_so_far(self._logs) if may_hold(file, self._since)]
        self._listed = changed_at, now
        self._current = [file for file in files if _is_current(file, now)]
        self._older = deque(file for file in files if file not in self._current)
        self._read = {file: self._read[file] for file in files if file in self._read}
        return files

    def _has_changed(self, file: Path) -> bool:
        try:
            status = file.stat()
        except OSError:  # Pruned just now.
            return False
        version = status.st_size, status.st_mtime_ns
        before, self._read[file] = self._read.get(file), version
        return before != version


def fingerprint(logs: Path) -> str:
    """Differs after any change to the recordings."""
    try:
        found = [(file.name, file.stat()) for file in recordings_so_far(logs)]
    except (OSError, ReadError) as problem:
        return str(problem)
    return str([(name, each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in found])


def _is_current(file: Path, now: float) -> bool:
    day = day_of(file)
    return day is not None and abs(now - day.timestamp()) < 2 * 86400
