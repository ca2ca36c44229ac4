"""Which events a question is about."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from mcpsight.log.lines import TimedEvent
from mcpsight.settings import parse_duration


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

    def admits(self, entry: TimedEvent) -> bool:
        time, event = entry
        names = getattr(event, "tool_name", None), getattr(event, "tool_label", None)
        return (
            (self.since is None or time >= self.since.timestamp())
            and (self.until is None or time < self.until.timestamp())
            and self.server in (None, event.server)
            and (self.tool is None or self.tool in names)
        )


def _time(option: str, text: str | None) -> datetime | None:
    if not text:
        return None
    try:
        if re.match(r"\s*[12]\d{3}-\d|[12]\d{7}(?:T|$)", text):
            return datetime.fromisoformat(text.strip()).astimezone(UTC)
        return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
    except (ValueError, OverflowError):
        raise ValueError(f"{option} must be an age, such as 15m or 7d, or a time, such as 2026-03-01T09:00.") from None
