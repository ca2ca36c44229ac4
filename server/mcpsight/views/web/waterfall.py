"""Where a call's bar lies in a waterfall."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from mcpsight.model.calls import UNENDED, Call


class Axis(NamedTuple):
    """The time that a waterfall covers."""

    start: float
    end: float
    total_ms: float | None
    """None while a call has no end."""

    @classmethod
    def of(cls, calls: Sequence[Call]) -> Self:
        start, end = min(call.started for call in calls), max(call.ended for call in calls)
        if any(call.outcome == UNENDED for call in calls):
            return cls(start, end + (end - start) / 4, None)  # Room for that call's bar, which runs off the edge.
        return cls(start, end, (end - start) * 1000)

    def style(self, call: Call) -> str:
        length = (self.end - self.start) or 1
        left = min(max((call.started - self.start) / length, 0), 0.99)
        right = 1 if call.outcome == UNENDED else min((call.ended - self.start) / length, 1)
        return f"left:{left:.2%};width:{max(0, right - left):.2%}"
