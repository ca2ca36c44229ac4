"""Bar charts and waterfalls, as sizes for the templates to draw."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from mcpsight.model.calls import UNENDED, Call
from mcpsight.query.browsing.series import LATENCY_BOUNDS_MS, Bar
from mcpsight.views.web.address import Address
from mcpsight.views.web.times import shown
from mcpsight.wording import period

_LABELS = 4
OPEN_SECONDS = 86400
"""After this long, a call with no end is more likely to have lost its recorder than to be running."""


class Column(NamedTuple):
    bar: Bar
    title: str
    label: str = ""
    link: str | None = None


class Chart(NamedTuple):
    title: str
    note: str
    columns: list[Column]

    @property
    def top(self) -> int:
        """A round number above every bar, whose half is whole."""
        most = max((column.bar.calls for column in self.columns), default=0)
        power: int = 10 ** max(0, len(str(most)) - 2)
        return next(
            top * power for top in (2, 4, 6, 10, 12, 16, 20, 24, 30, 40, 50, 60, 80, 100) if top * power >= most
        )


def over_time(title: str, step: int, bars: Sequence[Bar], here: Address, view: str = "calls") -> Chart:
    """A bar leads to `view`, for its own time."""
    every = math.ceil(len(bars) / _LABELS)
    spans_days = bool(bars) and shown(bars[0].place).day != shown(bars[-1].place).day
    columns = []
    for number, bar in enumerate(bars):
        start = shown(bar.place)
        clock = start.clock if step < 60 else start.clock[:5]
        label = start.day if step >= 21_600 else f"{start.day} {clock}" if spans_days else clock
        link = here.anew(view=view, since=start.exact, until=shown(bar.place + step).exact)
        columns.append(Column(bar, f"From {start}", label * (number % every == every // 2), link))
    return Chart(title, f"per {period(step)}, in {shown(bars[-1].place if bars else time.time()).zone}", columns)


def by_latency(bars: Sequence[Bar]) -> Chart:
    bounds = [f"{bound / 1000:g}s" if bound >= 1000 else f"{bound:g}ms" for bound in LATENCY_BOUNDS_MS]
    labels = [f"≤{bound}" for bound in bounds] + [f">{bounds[-1]}"]
    every = math.ceil(len(bars) / 6)
    columns = [
        Column(bar, f"Took {labels[bar.place]}", labels[bar.place] * (number % every == every // 2))
        for number, bar in enumerate(bars)
    ]
    return Chart("Latency", "calls by how long they took", columns)


def is_long_ago(moment: float) -> bool:
    return time.time() - moment >= OPEN_SECONDS


def is_open(call: Call) -> bool:
    return call.outcome == UNENDED and not is_long_ago(call.started)


class Axis(NamedTuple):
    """The time that a waterfall covers."""

    start: float
    end: float
    total_ms: float | None
    """None while a call has no end."""

    @classmethod
    def of(cls, calls: Sequence[Call]) -> "Axis":
        start, end = min(call.started for call in calls), max(call.ended for call in calls)
        if any(call.outcome == UNENDED for call in calls):
            return cls(start, end + (end - start) / 4, None)  # Room for its bar, which runs off the edge.
        return cls(start, end, (end - start) * 1000)

    def style(self, call: Call) -> str:
        length = (self.end - self.start) or 1
        left = min(max((call.started - self.start) / length, 0), 0.99)
        right = 1 if call.outcome == UNENDED else min((call.ended - self.start) / length, 1)
        return f"left:{left:.2%};width:{max(0, right - left):.2%}"
