"""Notices an edit of the settings file."""

from pathlib import Path


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._in_use = self._last_seen = self._version()

    def has_changed(self) -> bool:
        """Once for each edit, and only when two looks agree: an editor may empty or remove a file as it saves."""
        before, self._last_seen = self._last_seen, self._version()
        if before != self._last_seen or self._last_seen == self._in_use:
            return False
        self._in_use = self._last_seen
        return True

    def _version(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
