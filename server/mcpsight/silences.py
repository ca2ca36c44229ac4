"""Silences: periods in which `watch` holds back some of its messages. They change no verdict."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from mcpsight.log.home import locked, replace
from mcpsight.privacy import printable
from mcpsight.wording import local_time

FILE = "silences.json"
LONGEST = 365 * 86400


class Silence(msgspec.Struct, frozen=True):
    """A server, tool or rule of None stands for any."""

    id: str
    began: float
    ends: float
    server: str | None = None
    tool: str | None = None
    rule: str | None = None
    reason: str | None = None

    def covers(self, server: str | None, tool: str | None, rule: str | None) -> bool:
        return self.server in (None, server) and self.tool in (None, tool) and self.rule in (None, rule)

    @property
    def until(self) -> str:
        """The end, as an event's timestamp."""
        return f"{datetime.fromtimestamp(self.ends, UTC):%Y-%m-%dT%H:%M:%SZ}"

    @property
    def scope(self) -> str:
        parts = [self.rule or "every alert", self.tool and f"of {self.tool}", self.server and f"on {self.server}"]
        return printable(" ".join(filter(None, parts)))

    @property
    def note(self) -> str:
        """What a view shows beside an alert or a finding that this covers."""
        return printable(f"Silenced until {local_time(self.until)}" + (f": {self.reason}" if self.reason else ""))


def active(home: Path, now: float) -> list[Silence]:
    """A file that cannot be read silences nothing."""
    try:
        stored = msgspec.json.decode((home / FILE).read_bytes(), type=list[Silence])
    except (OSError, ValueError):
        return []
    return [silence for silence in stored if now < silence.ends <= now + 2 * LONGEST]


def covering(silences: Iterable[Silence], server: str | None, tool: str | None, rule: str | None) -> Silence | None:
    """Of those that cover the alert, the one that ends last. `rule` is a rule's name, as `check` prints it."""
    found = (silence for silence in silences if silence.covers(server, tool, rule))
    return max(found, key=lambda silence: silence.ends, default=None)


@contextmanager
def editing(home: Path, now: float) -> Iterator[list[Silence]]:
    """Yields the active silences, and saves the list as it is left. Raises OSError."""
    with locked(home, "silences.lock"):
        silences = active(home, now)
        yield silences
        replace(home, FILE, msgspec.json.format(msgspec.json.encode(silences)) + b"\n")
