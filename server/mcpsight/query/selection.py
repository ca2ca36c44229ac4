"""Which events a question is about."""

import math
import re
from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple, Self

from mcpsight.events import GapEvent
from mcpsight.log.lines import TimedEvent
from mcpsight.setting_values import parse_duration

_FAR_FUTURE = 2**34
_DAY = timedelta(days=1)
_TIME_OF_DAY = re.compile(r"\d?\d:\d\d(:\d\d(\.\d+)?)?")
_NAMED_DAYS = {"today": 0, "yesterday": 1}


class Selection(NamedTuple):
    since: datetime | None = None
    until: datetime | None = None
    server: str | None = None
    tool: str | None = None
    user: str | None = None
    """A name, which also matches its hash; or a hash."""
    tenant: str | None = None
    client: str | None = None
    tag: tuple[tuple[str, str], ...] = ()
    """Names with values, all of which a call must have."""

    @classmethod
    def parse(
        cls,
        since: str | None = None,
        until: str | None = None,
        server: str | None = None,
        tool: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        client: str | None = None,
        tag: str | Iterable[str] | None = None,
        prefix: str = "",
    ) -> Self:
        """Raises ValueError with a message for the user, in which `prefix` comes before each option's name."""
        start, end = _period((since or "").strip(), (until or "").strip(), prefix)
        names = (name or None for name in (server, tool, user, tenant, client))
        tags = tuple(_tag(each, prefix) for each in ([tag] if isinstance(tag, str) else tag or ()) if each)
        return cls._make([start, end, *names, tags])

    @property
    def span(self) -> tuple[float, float]:
        """In seconds since 1970, and endless where not given."""
        return self.since.timestamp() if self.since else -math.inf, self.until.timestamp() if self.until else math.inf

    @property
    def names_callers(self) -> bool:
        return bool(self.user or self.tenant or self.client or self.tag)

    def of_everybody(self) -> Self:
        """The same period, server and tool, whoever called."""
        return self._replace(user=None, tenant=None, client=None, tag=())

    def admits(self, entry: TimedEvent, user_hashes: Collection[str] = ()) -> bool:
        """A gap may have swallowed any tool's and any caller's events, so only its time and server count."""
        moment, event = entry
        since, until = self.span
        if not (since <= moment < until and self.server in (None, event.server)):
            return False
        tools = (getattr(event, name, None) for name in ("tool_name", "tool_label", "method"))
        user, tenant, client, tags = (getattr(event, name, None) for name in ("user", "tenant", "client", "tags"))
        return isinstance(event, GapEvent) or (
            (self.tool is None or self.tool in tools)
            and (self.user in (None, user) or user in user_hashes)
            and self.tenant in (None, tenant)
            and self.client in (None, client)
            and all((tags or {}).get(name) == value for name, value in self.tag)
        )


def period_around(first: float, last: float, margin: float = 0) -> Selection:
    """Every server and tool from `first` to `last`, both included. A damaged line can hold any time."""
    ends = first - margin - 1, last + margin + 1
    since, until = (datetime.fromtimestamp(end, UTC) if 0 < end < _FAR_FUTURE else None for end in ends)
    return Selection(since, until)


def _tag(text: str, prefix: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not (name and value):
        raise ValueError(f"{prefix}tag must be a name and a value, such as env=prod.")
    return name, value


def _period(since: str, until: str, prefix: str) -> tuple[datetime | None, datetime | None]:
    """A bare time of day starts a period at its latest occurrence, and ends one at its first after the start."""
    today = _today()
    start = _time(f"{prefix}since", since, today)
    if start and _TIME_OF_DAY.fullmatch(since) and start > datetime.now(UTC):
        start = _time(f"{prefix}since", since, today - _DAY)
    end = _time(f"{prefix}until", until, today)
    if start and _TIME_OF_DAY.fullmatch(until) and not _is_age(since):
        day = start.astimezone().date()
        ends = (_time(f"{prefix}until", until, each) for each in (day, day + _DAY))
        end = next(each for each in ends if each and each > start)
    if start and end and start >= end:
        raise ValueError(f"{prefix}since must be earlier than {prefix}until. As ages, it is the larger.")
    return start, end


def _today() -> date:
    return datetime.now(UTC).astimezone().date()


def _is_age(text: str) -> bool:
    return not re.match(r"[12]\d{3}-\d|[12]\d{7}(?:T|$)|\d?\d:|today|yesterday", text, re.IGNORECASE)


def _time(option: str, text: str, day: date) -> datetime | None:
    """A bare time of day is taken to be on `day`."""
    if not text:
        return None
    try:
        if _is_age(text):
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
        word, _, rest = text.lower().partition(" ")
        if word in _NAMED_DAYS:
            day, text = _today() - _NAMED_DAYS[word] * _DAY, rest.strip() or "0:00"
        if _TIME_OF_DAY.fullmatch(text):
            return datetime.combine(day, time.fromisoformat(f"0{text}" if text[1] == ":" else text)).astimezone(UTC)
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        forms = "an age, such as 15m or 7d, or a time, such as 08:38, yesterday or 2026-03-01T09:00"
        raise ValueError(f"{option} must be {forms}.") from None
