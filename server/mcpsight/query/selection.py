"""Which events a question is about."""

import math
import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from mcpsight.events import GapEvent
from mcpsight.log.lines import TimedEvent
from mcpsight.setting_values import parse_duration

_FAR_FUTURE = 2**34


class Selection(NamedTuple):
    since: datetime | None = None
    until: datetime | None = None
    server: str | None = None
    tool: str | None = None

    @classmethod
    def parse(
        cls, since: str | None, until: str | None, server: str | None, tool: str | None, prefix: str = ""
    ) -> Self:
        """Raises ValueError with a message for the user, in which `prefix` comes before each option's name."""
        start, end = _time(f"{prefix}since", since), _time(f"{prefix}until", until)
        if start and end and start >= end:
            raise ValueError(f"{prefix}since must be earlier than {prefix}until. As ages, it is the larger.")
        return cls(start, end, server or None, tool or None)

    @property
    def span(self) -> tuple[float, float]:
        """In seconds since 1970, and endless where not given."""
        return self.since.timestamp() if self.since else -math.inf, self.until.timestamp() if self.until else math.inf

    def admits(self, entry: TimedEvent) -> bool:
        time, event = entry
        since, until = self.span
        names = (getattr(event, name, None) for name in ("tool_name", "tool_label", "method"))
        fits_tool = self.tool is None or self.tool in names or isinstance(event, GapEvent)
        return since <= time < until and self.server in (None, event.server) and fits_tool


def period_around(first: float, last: float, margin: float = 0) -> Selection:
    """Every server and tool from `first` to `last`, both included. A damaged line can hold any time."""
    ends = first - margin - 1, last + margin + 1
    since, until = (datetime.fromtimestamp(time, UTC) if 0 < time < _FAR_FUTURE else None for time in ends)
    return Selection(since, until)


def _time(option: str, text: str | None) -> datetime | None:
    if not text:
        return None
    try:
        if re.match(r"\s*[12]\d{3}-\d|[12]\d{7}(?:T|$)", text):
            return datetime.fromisoformat(text.strip()).astimezone(UTC)
        return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
    except (ValueError, OverflowError):
        raise ValueError(f"{option} must be an age, such as 15m or 7d, or a time, such as 2026-03-01T09:00.") from None
