"""Prometheus metrics, counted from the same events that reach the file."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, get_args

from mcpsight.events import (
    AUTH_REJECTED,
    OTHER_TOOL,
    Blame,
    CallEvent,
    Cause,
    Event,
    FindingEvent,
    GapEvent,
    RpcEvent,
    SessionEvent,
)

# Imported for the first scrape, which many servers never get.
if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Metric

# The bounds that OpenTelemetry's conventions for MCP advise.
_BUCKETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, float("inf"))
_TOOL_LABEL = re.compile(r"[A-Za-z0-9_./-]{1,128}")
# Peers choose these, and each new value would be new series.
_MOST_VALUES = {"server": 1000, "tool": 5000, "method": 50, "code": 50}
_CAUSES, _BLAMES = frozenset(get_args(Cause)), frozenset(get_args(Blame))

IN_FLIGHT = "mcp_tool_calls_in_flight"
_CALLS, _SESSIONS, _FINDINGS, _DROPPED = "mcp_tool_calls", "mcp_sessions_active", "mcp_anomalies", "mcp_events_dropped"
_FAILURES, _REJECTED = "mcp_tool_failures", "mcp_auth_rejections"
GAUGES = (IN_FLIGHT, _SESSIONS)
_DURATION = "mcp_server_operation_duration_seconds"
_PLAIN = {
    _CALLS: ("Tool calls that ended.", ["server", "tool_name", "outcome"]),
    _FAILURES: ("Tool calls that failed.", ["server", "tool_name", "cause", "blame"]),
    _REJECTED: ("Requests that the server's authentication turned away.", ["server"]),
    IN_FLIGHT: ("Tool calls still open.", ["server", "tool_name"]),
    _SESSIONS: ("Sessions still open.", ["server"]),
    _FINDINGS: ("Findings.", ["server", "anomaly", "severity"]),
    _DROPPED: ("Messages not recorded.", ["server"]),
}

Series = tuple[tuple[str, ...], list[float]]
"""A metric's name and labels, and its value. A histogram has one for each bucket, and then its sum."""


class Metrics:
    """The values are plain data, so that `watch` can save them with its position."""

    def __init__(self, saved: Iterable[Series] = (), of_this_process: bool = True) -> None:
        self.series = dict(saved)
        self._seen: dict[str, set[str]] = {kind: set() for kind in _MOST_VALUES}
        self._of_this_process = of_this_process

    @cached_property
    def registry(self) -> "CollectorRegistry":
        """Not the default registry: the server may use that, and these names, itself."""
        from prometheus_client import CollectorRegistry, ProcessCollector

        registry = CollectorRegistry()
        registry.register(self)
        if self._of_this_process:
            ProcessCollector(registry=registry)
        return registry

    def observe(self, event: Event) -> None:
        """For a tap, which sees every session end."""
        if isinstance(event, CallEvent):
            if event.direction != "request":
                self.series.setdefault((IN_FLIGHT, *self._count_call(event)), [0])
        elif isinstance(event, SessionEvent) and event.phase != "identity":
            self.add((_SESSIONS, self._bounded("server", event.server)), 1 if event.phase == "start" else -1)
        else:
            self.count(event)

    def move_in_flight(self, before: Mapping[tuple[str, str], int], now: Mapping[tuple[str, str], int]) -> None:
        """One tap's open calls, by server and tool."""
        for key in {*before, *now}:
            self.add((IN_FLIGHT, *self.labels(*key)), now.get(key, 0) - before.get(key, 0))

    def count(self, event: Event) -> None:
        if event.history or event.source == "replay":
            return
        if isinstance(event, CallEvent):
            if event.direction != "request":
                self._count_call(event)
        elif isinstance(event, RpcEvent) and event.error_type == AUTH_REJECTED:
            self.add((_REJECTED, self._bounded("server", event.server)), 1)
        elif isinstance(event, RpcEvent) and event.sender == "client":
            self._time(event, self._bounded("server", event.server), self._bounded("method", event.method), "")
        elif isinstance(event, FindingEvent):
            self.add((_FINDINGS, self._bounded("server", event.server), event.anomaly, event.severity), 1)
        elif isinstance(event, GapEvent):
            self.add((_DROPPED, self._bounded("server", event.server)), max(0, event.dropped))

    def labels(self, server: str, tool: str) -> tuple[str, str]:
        if tool not in self._seen["tool"]:
            tool = self._bounded("tool", tool) if _TOOL_LABEL.fullmatch(tool) else OTHER_TOOL
        return self._bounded("server", server), tool

    def add(self, key: tuple[str, ...], amount: float) -> None:
        self.series.setdefault(key, [0])[0] += amount

    def _count_call(self, end: CallEvent) -> tuple[str, str]:
        server, tool = labels = self.labels(end.server, end.tool_label or end.tool_name or "")
        self.add((_CALLS, server, tool, str(end.outcome)), 1)
        self._time(end, server, "tools/call", tool)
        if end.is_error:
            cause, blame = str(end.cause), str(end.blame)
            why = cause if cause in _CAUSES else "unknown", blame if blame in _BLAMES else "server"
            self.add((_FAILURES, server, tool, *why), 1)
        return labels

    def _time(self, event: CallEvent | RpcEvent, server: str, method: str, tool: str) -> None:
        if event.duration_ms is None:
            return
        error = str(event.outcome) if event.is_error else ""
        if event.error_code is not None:
            error = self._bounded("code", str(event.error_code))
        key = (_DURATION, server, method, tool, error)
        values = self.series.get(key) or self.series.setdefault(key, [0] * (len(_BUCKETS) + 1))
        values[bisect_left(_BUCKETS, event.duration_ms / 1000)] += 1
        values[-1] += event.duration_ms / 1000

    def _bounded(self, kind: str, value: str) -> str:
        seen = self._seen[kind]
        if len(seen) < _MOST_VALUES[kind]:
            seen.add(value)
        return value if value in seen else OTHER_TOOL

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
        from prometheus_client.utils import floatToGoString

        families = {
            name: (GaugeMetricFamily if name in GAUGES else CounterMetricFamily)(name, about, labels=labels)
            for name, (about, labels) in _PLAIN.items()
        }
        durations = HistogramMetricFamily(
            _DURATION,
            "Time from a client's request to its end.",
            labels=["server", "mcp_method_name", "gen_ai_tool_name", "error_type"],
        )
        for (name, *labels), values in self.series.copy().items():
            if name == _DURATION:
                *counts, total = values
                durations.add_metric(
                    labels, [*zip(map(floatToGoString, _BUCKETS), accumulate(counts), strict=True)], total
                )
            else:
                families[name].add_metric(labels, values[0])
        yield from (*families.values(), durations)
