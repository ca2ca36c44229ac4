"""What the bar of filters offers. Each choice is a whole address, and so one step in the browser's history."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from mcpsight.views.web.address import Address, AddressError
from mcpsight.views.web.times import shown

_AGES = {
    "15m": "Last 15 minutes",
    "1h": "Last hour",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
}
_MOST_NAMES = 1000


class Choice(NamedTuple):
    label: str
    link: str
    is_chosen: bool = False


class Filters(NamedTuple):
    menus: dict[str, list[Choice]]
    first_day: str
    last_day: str
    period: str | None
    """In words, where it is not one of the usual ages."""


def filters(here: Address, names: Sequence[tuple[str, str | None]]) -> Filters:
    since, until, server = here.get("since"), here.get("until"), here.get("server")
    ages = [
        Choice(label, here.anew(since=age, until=None), (age, None) == (since, until))
        for age, label in [(None, "All time"), *_AGES.items()]
    ]
    is_custom = not any(choice.is_chosen for choice in ages)
    tools = (tool for each, tool in names if tool and server in (None, each))
    menus = {
        "Time": ages + [Choice("Chosen times", here.but(), True)] * is_custom,
        "Server": _menu(here, "server", (each for each, _ in names), tool=here.view == "tool" and here.get("tool")),
        "Tool": _menu(here, "tool", tools),
    }
    return Filters(menus, _day(since), _day(until, -1), _period(here) if is_custom else None)


def _menu(here: Address, name: str, busiest: Iterable[str], **also: object) -> list[Choice]:
    values, chosen = list(dict.fromkeys(busiest)), here.get(name)
    offered = sorted({*values[:_MOST_NAMES], *filter(None, [chosen])}, key=str.casefold)
    others = {key: value or None for key, value in also.items()}
    choices = [
        Choice(value or f"All {name}s", here.anew(**{name: value}, **others), value == chosen)
        for value in (None, *offered)
    ]
    rest = Choice(f"{len(values) - _MOST_NAMES:,} more, on the Tools page", here.to("tools"))
    return choices + [rest] * (len(values) > _MOST_NAMES)


def _day(text: str | None, shift: int = 0) -> str:
    """`until` is the day after the last one."""
    with suppress(ValueError, OverflowError):
        return (date.fromisoformat(text or "") + timedelta(days=shift)).isoformat()
    return ""


def _period(here: Address) -> str | None:
    with suppress(AddressError):
        since, until, *_ = here.selection()
        ends = [f"{word} {shown(end.timestamp())}" for word, end in (("from", since), ("until", until)) if end]
        return f"Showing what was recorded {' '.join(ends)}."
    return None
