"""What the bar of filters offers."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from mcpsight.views.web.address import Address, AddressError
from mcpsight.views.web.times import shown

_MOST_NAMES = 1000


class TimeChoice(NamedTuple):
    label: str
    since: str = ""
    until: str = ""


_PERIODS = [
    TimeChoice("All time"),
    TimeChoice("Last 15 minutes", "15m"),
    TimeChoice("Last hour", "1h"),
    TimeChoice("Today", "today"),
    TimeChoice("Yesterday", "yesterday", "today"),
    TimeChoice("Last 24 hours", "24h"),
    TimeChoice("Last 7 days", "7d"),
    TimeChoice("Last 30 days", "30d"),
]


class Menu(NamedTuple):
    names: list[str]
    left_out: int
    """The least busy names, which the Tools page still lists."""


class Filters(NamedTuple):
    periods: list[TimeChoice]
    period: TimeChoice
    """The chosen one."""
    period_in_words: str | None
    """Set where the chosen period is not in the menu."""
    menus: dict[str, Menu]


def filters(here: Address, names: Sequence[tuple[str, str | None]]) -> Filters:
    """`names` are servers with their tools, the busiest first."""
    ends = here.get("since") or "", here.get("until") or ""
    usual = next((period for period in _PERIODS if period[1:] == ends), None)
    chosen = usual or TimeChoice("Chosen times", *ends)
    tools = (tool for server, tool in names if tool and here.get("server") in (None, server))
    menus = {
        "server": _menu((server for server, _ in names), here.get("server")),
        "tool": _menu(tools, here.get("tool")),
    }
    return Filters(_PERIODS if usual else [*_PERIODS, chosen], chosen, None if usual else _in_words(here), menus)


def _menu(busiest: Iterable[str], chosen: str | None) -> Menu:
    names = list(dict.fromkeys(busiest))
    offered = sorted({*names[:_MOST_NAMES], *filter(None, [chosen])}, key=str.casefold)
    return Menu(offered, max(0, len(names) - _MOST_NAMES))


def _in_words(here: Address) -> str | None:
    with suppress(AddressError):
        since, until, *_ = here.selection()
        ends = [f"{word} {shown(end.timestamp())}" for word, end in (("from", since), ("until", until)) if end]
        return f"Showing what was recorded {' '.join(ends)}."
    return None
