"""Appends events to the daily file, and accounts for those that it could not write."""

import os
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from mcpsight.events import FORMAT, Event, GapEvent, Moment, to_line
from mcpsight.log.home import locked


class Appender:
    def __init__(self, home: Path, server: str, warn: Callable[[str], None]) -> None:
        self._home = home
        self._server = server
        self._warn = warn
        self._dropped = 0
        self._reason = ""
        self._deleted = 0
        self._day = ""
        self._written = self._size = 0
        """The events that we wrote to that day's file, and its size after the last of them."""

    @property
    def owes_a_gap(self) -> bool:
        return self._dropped > 0

    def append(self, events: list[Event]) -> None:
        if self._dropped:
            gap = GapEvent(FORMAT, Moment.now().timestamp, self._server, dropped=self._dropped, reason=self._reason)
            if self._write(_day(gap), [gap]):
                self._dropped += len(events)
                return
            self._dropped = 0
        for day, same_day in groupby(events, _day):
            self._dropped += self._write(day, list(same_day))
        if self._deleted and not self._dropped:
            self._dropped, self._deleted, self._reason = self._deleted, 0, "the day's file was deleted"
            self.append([])

    def _write(self, day: str, events: list[Event]) -> int:
        """Returns how many were lost. The file is opened anew each time, since it may have been deleted."""
        lines = b"".join(map(to_line, events))
        written = 0
        try:
            with locked(self._home, f"logs/tools_{day.replace('-', '')}.jsonl") as file:
                size = file.seek(0, os.SEEK_END)
                self._note_deletion(day, size)
                if size:
                    file.seek(size - 1)
                    if file.read(1) != b"\n":
                        file.write(b"\n")
                while written < len(lines):
                    written += file.write(memoryview(lines)[written:])
                self._written += sum(event.dropped if isinstance(event, GapEvent) else 1 for event in events)
                self._size = file.tell()
        except OSError as error:
            self._reason = f"cannot write: {error.strerror}"
            self._warn(
                f"cannot write to {self._home / 'logs'}: {error.strerror}. Traffic still flows, and recording "
                "resumes once that is fixed; or name another folder with --home or MCPSIGHT_HOME."
            )
            # A line that lacks only its line end is made whole by the next writer.
            return len(events) - lines.count(b"\n", 0, written + 1)
        return 0

    def _note_deletion(self, day: str, size: int) -> None:
        """A file only ever grows."""
        if day == self._day and size < self._size:
            self._deleted += self._written
        if day != self._day or size < self._size:
            self._day, self._written, self._size = day, 0, 0


def _day(event: Event) -> str:
    return event.timestamp[:10]
