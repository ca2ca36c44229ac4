"""Times as the dashboard shows them: in the zone of this machine, in which `since` and `until` are read too."""

import time
from datetime import UTC, datetime
from typing import NamedTuple

from mcpsight.wording import duration

_RECENT_SECONDS = 180 * 86400
"""Within this, a date is shown without its year."""


class Shown(NamedTuple):
    day: str
    clock: str
    zone: str
    exact: str
    """In ISO 8601, with its offset."""

    def __str__(self) -> str:
        return f"{self.day} {self.clock} {self.zone}"


def shown(moment: float | str) -> Shown:
    """`moment` is seconds since 1970, or a timestamp."""
    try:
        local = _parsed(moment).astimezone()
    except (ValueError, OverflowError, OSError):  # A damaged line can hold any time.
        return Shown("", str(moment), "", "")
    name = local.tzname() or ""
    zone = name if name.isalpha() and len(name) <= 5 else f"UTC{local:%z}"
    year = "" if abs(time.time() - local.timestamp()) < _RECENT_SECONDS else f" {local.year}"
    return Shown(f"{local.day} {local:%b}{year}", f"{local:%H:%M:%S}", zone, local.isoformat())


def lasted(milliseconds: float | None) -> str:
    """A duration, which may be of hours or days."""
    whole = int((milliseconds or 0) / 1000)
    for large, length, small, part in (("d", 86400, "h", 3600), ("h", 3600, "m", 60), ("m", 60, "s", 1)):
        if whole >= 2 * length:
            return f"{whole // length}{large} {whole % length // part}{small}"
    return duration(milliseconds)


def seconds(moment: float | str) -> float:
    """Since 1970. A damaged time counts as now."""
    return _parsed(moment).timestamp() if shown(moment).exact else time.time()


def age(moment: float | str) -> str:
    passed = int(max(0, time.time() - seconds(moment)))
    return f"{passed}s" if passed < 120 else lasted(passed * 1000)


def _parsed(moment: float | str) -> datetime:
    given = datetime.fromisoformat(moment) if isinstance(moment, str) else datetime.fromtimestamp(moment, UTC)
    return given.replace(tzinfo=given.tzinfo or UTC)
