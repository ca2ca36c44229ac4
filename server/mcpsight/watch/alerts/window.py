"""Each tool's calls over the last alert window, kept up to date second by second."""

import heapq
import math
from array import array
from collections.abc import Iterator

from mcpsight.events import OTHER_TOOL, CallEvent
from mcpsight.rules.limits import Figures, RuleName, breaches
from mcpsight.settings import Settings, ToolSettings

Tool = tuple[str, str]
"""A server's name and a tool's label."""


class _Calls:
    def __init__(self) -> None:
        self.calls = self.errors = self.timed = self.slow = 0

    def add(self, calls: int, errors: int, timed: int, slow: int) -> None:
        self.calls += calls
        self.errors += errors
        self.timed += timed
        self.slow += slow


class _Second(_Calls):
    def __init__(self) -> None:
        super().__init__()
        self.durations = array("d")


class _History(_Calls):
    def __init__(self, limits: ToolSettings) -> None:
        super().__init__()
        self.limits = limits
        self.seconds: dict[int, _Second] = {}
        self.chains: dict[RuleName, str | None] = {}

    def p95(self) -> float | None:
        """Interpolated, as everywhere. Sorting is spared while too few calls are slow for it to matter."""
        known = sum(len(second.durations) for second in self.seconds.values()) if self.slow else 0
        if not known or self.slow < (known - 1) // 20:
            return None
        ordered = sorted(ms for second in self.seconds.values() for ms in second.durations)
        rank = 0.95 * (known - 1)
        below, above = ordered[math.floor(rank)], ordered[math.ceil(rank)]
        return below + (above - below) * (rank % 1)


class Window:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._tools: dict[Tool, _History] = {}
        self._by_age: list[tuple[int, Tool]] = []
        self._changed: set[Tool] = set()

    def __bool__(self) -> bool:
        return bool(self._tools or self._changed)

    def add(self, time: float, call: CallEvent) -> None:
        tool, at = (call.server, call.tool_label or call.tool_name or OTHER_TOOL), math.ceil(time)
        if (history := self._tools.get(tool)) is None:
            history = self._tools[tool] = _History(self._settings.for_tool(*tool))
        if (second := history.seconds.get(at)) is None:
            second = history.seconds[at] = _Second()
            heapq.heappush(self._by_age, (at, tool))
        slow = False
        if not call.waited and call.duration_ms is not None:
            second.durations.append(call.duration_ms)
            if slow := call.duration_ms > history.limits.alert_p95 * 1000:
                history.chains["latency_p95"] = call.chain_id
        if call.is_error:
            history.chains["error_rate"] = call.chain_id
        for tally in (history, second):
            tally.add(1, bool(call.is_error), not call.waited, slow)
        self._changed.add(tool)

    def look_again_at(self, tool: Tool) -> None:
        self._changed.add(tool)

    def move_to(self, end: float) -> Iterator[tuple[Tool, dict[RuleName, tuple[str, str | None]]]]:
        """Each tool whose figures changed, with the rules that now hold: by how much, and a chain to look at."""
        while self._by_age and self._by_age[0][0] <= end - self._settings.alert_window:
            at, tool = heapq.heappop(self._by_age)
            gone = self._tools[tool].seconds.pop(at)
            self._tools[tool].add(-gone.calls, -gone.errors, -gone.timed, -gone.slow)
            self._changed.add(tool)
            if not self._tools[tool].seconds:
                del self._tools[tool]
        changed, self._changed = self._changed, set()
        for tool in sorted(changed):
            if (history := self._tools.get(tool)) is None:
                yield tool, {}
                continue
            held = breaches(Figures(history.calls, history.errors, history.timed, history.p95()), history.limits)
            yield tool, {rule: (text, history.chains.get(rule)) for rule, text in held.items()}
