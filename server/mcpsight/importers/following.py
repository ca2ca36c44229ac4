"""Keeps importing, for `watch --import`."""

from collections.abc import Callable
from contextlib import suppress

from mcpsight.importers.formats import logs_in
from mcpsight.importers.log_file import changed_at
from mcpsight.importers.run import CannotImportError, import_files
from mcpsight.log.home import replace
from mcpsight.settings import Settings

_EVERY_SECONDS = 10
_LAST_ROUND = "watch/imported-until"
# A long conversation is read again from its start, and must not bring back what was pruned since.
_LOOK_BACK_SECONDS = 86400
_CLOCK_GRAIN_SECONDS = 2


class KeepImporting:
    name = "import"

    def __init__(self, settings: Settings, complain: Callable[[str], None]) -> None:
        self._settings, self._complain = settings, complain
        self._tried = 0.0
        self._done_until: float | None = None
        with suppress(OSError, ValueError):
            self._done_until = float((settings.home / _LAST_ROUND).read_text())

    def step(self, now: float) -> bool:
        if 0 <= now - self._tried < _EVERY_SECONDS:
            return False
        self._tried = now
        since = min(self._done_until or now - _LOOK_BACK_SECONDS, now) - _CLOCK_GRAIN_SECONDS
        if changed := [file for file in logs_in([]) if changed_at(file) >= since]:
            try:
                summary = import_files(changed, self._settings, since - _LOOK_BACK_SECONDS)
            except CannotImportError as problem:
                self._complain(str(problem))
                return False
            unknown = (
                f"{client}, not understood: {what}"
                for client, kinds in summary.not_understood.items()
                for what in kinds
            )
            for remark in (*summary.problems, *unknown, *filter(None, [summary.unreadable_notice()])):
                self._complain(remark)
            with suppress(OSError):
                replace(self._settings.home, _LAST_ROUND, str(now).encode())
        self._done_until = now
        return False

    def finish(self) -> None:
        pass
