"""One server's figures for the rules, kept up to date as events come and time passes."""

from array import array
from bisect import bisect, insort
from operator import attrgetter

import msgspec

from mcpsight.events import GapEvent, RpcEvent
from mcpsight.model.calls import READS, Call
from mcpsight.model.findings import Finding
from mcpsight.rules.alert import Alert
from mcpsight.rules.availability import AvailabilityTracker, Uptime
from mcpsight.rules.baseline import BaselineAt
from mcpsight.rules.figures import DAY, HOUR, Admissions, CallerCounts, ServerFigures, WindowFigures
from mcpsight.rules.finding_memory import ServerFindings
from mcpsight.rules.latency import LATENCY, tells_of_polling
from mcpsight.rules.liveness import LATE_BY
from mcpsight.rules.requests import counted_rejection
from mcpsight.rules.tracks import RecentCalls, ToolMemory, Track
from mcpsight.settings import Settings

_TIME = attrgetter("time")
_BUSY_FROM = 500
"""Calls in a day."""


class ServerMemory(msgspec.Struct):
    """What is known of a server from before the window."""

    tools: dict[str, ToolMemory] = {}
    methods: dict[str, ToolMemory] = {}
    uptime: Uptime = msgspec.field(default_factory=Uptime)
    findings: ServerFindings = msgspec.field(default_factory=ServerFindings)


class Window:
    def __init__(self, name: str, memory: ServerMemory, settings: Settings, began: float) -> None:
        self.name, self.memory, self._settings = name, memory, settings
        self.availability = AvailabilityTracker(name, settings, began, memory.uptime)
        self._tools = {label: self._new_track(label, known) for label, known in memory.tools.items()}
        self._methods = {label: self._new_track(label, known) for label, known in memory.methods.items()}
        self._accepted = array("d")
        """The times of requests that no track counts."""
        self._rejected: list[Call] = []
        self._gaps: list[tuple[float, int]] = []
        self._last_accepted = 0.0
        self._tenants: dict[str, float] = {}
        """When each last called."""

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self.availability.configure(settings)
        for label, track in self._tools.items():
            track.set_limit(settings.for_tool(self.name, label).alert_p95)

    def _new_track(self, label: str, memory: ToolMemory) -> Track:
        return Track(memory, self._settings.for_tool(self.name, label).alert_p95)

    def track(self, label: str, is_method: bool = False) -> Track:
        tracks = self._methods if is_method else self._tools
        if (track := tracks.get(label)) is None:
            known = self.memory.methods if is_method else self.memory.tools
            track = tracks[label] = self._new_track(label, known.setdefault(label, ToolMemory()))
        return track

    def add_call(self, call: Call, is_recent: bool, is_remembered: bool) -> bool:
        """True if it may begin an alert. One that is remembered is already in the memory, and only fills the window."""
        if call.method is None:
            if not is_remembered:
                self.availability.add_call(call)
                self.memory.findings.audience.add(call.user, call.agent_id, call.time)
        elif call.method not in READS:
            self.add_request(call, call.time, is_recent, is_remembered)
            return False
        if is_recent and call.tenant and call.time > self._tenants.get(call.tenant, 0):
            self._tenants[call.tenant] = call.time
        if call.time > self._last_accepted:
            self._last_accepted = call.time
        return self.track(call.label, call.method is not None).add(call, is_recent, is_remembered)

    def add_request(self, request: Call | RpcEvent, time: float, is_recent: bool, is_remembered: bool) -> None:
        if not is_remembered:
            self.availability.add_request(request, time)
        if is_recent:
            insort(self._accepted, time)
            self._last_accepted = max(self._last_accepted, time)

    def add_rejection(self, event: RpcEvent, time: float) -> None:
        if rejected := counted_rejection(time, event):
            insort(self._rejected, rejected, key=_TIME)

    def add_gap(self, gap: GapEvent, time: float) -> None:
        self._gaps.append((time, gap.dropped))

    def add_finding(self, finding: Finding) -> bool:
        """True if it would notify a person. Adding it again changes nothing."""
        if tells_of_polling(finding):
            pollers = self.track(finding.label or "").memory.pollers
            agent = finding.agent_id or finding.session_id or ""
            pollers[agent] = max(finding.time, pollers.get(agent, 0))
        return self.memory.findings.add(finding, self._settings) is not None

    def explains(self, finding: Finding) -> bool:
        """Whether an outage that is over, or a restart, is the reason for the finding."""
        is_retrying = finding.anomaly == "loop" and finding.cause in ("upstream", "timeout")
        return any(
            (each.is_outage or is_retrying or finding.anomaly == "hung_request")
            and each.touches(finding.time, finding.time)
            for each in self.availability.interruptions_after(finding.time - LATE_BY)
        )

    def callers_since(self, start: float) -> CallerCounts:
        users = {user for track in self._tools.values() for user, time in track.users.items() if time > start}
        return CallerCounts(len(users), sum(time > start for time in self._tenants.values()))

    def good_calls_since_last_bad(self, alert: Alert) -> int:
        """Of the alert's tool or method."""
        track = (self._methods if "method" in alert.labels else self._tools).get(alert.tool_name or "")
        return track.good_calls_in_a_row(alert.limit if alert.rule == LATENCY.name else None) if track else 0

    @property
    def is_busy(self) -> bool:
        periods = (period for tool in self.memory.tools.values() for period in tool.periods.values())
        return sum(period.calls for period in periods) >= _BUSY_FROM

    def figures(self, clock: float, as_of_last_calls: bool = False) -> ServerFigures:
        """With `as_of_last_calls`, each tool's window ends at its last call."""
        length = self._settings.alert_window
        interruptions = self.availability.interruptions_after(clock - DAY / 4)
        spans = [(each.since, each.explains_until) for each in interruptions if each.explains_until > each.since]
        lately = [each for each in interruptions if each.touches(clock - max(2 * length, 2 * HOUR), clock)]
        is_excused = (lambda call: any(each.explains(call) for each in lately)) if lately else None

        def of(track: Track) -> WindowFigures:
            end = track.ends[-1] if as_of_last_calls and track.ends else clock
            return WindowFigures(
                RecentCalls(track, end - length, is_excused),
                BaselineAt(track.baseline, clock, spans),
                track.run(clock, is_excused),
                track.pollers(clock) if track.memory.pollers else (),
            )

        start = clock - length
        return ServerFigures(
            self.name,
            {label: of(track) for label, track in self._tools.items()},
            {label: of(track) for label, track in self._methods.items()},
            self._admissions(start),
            sum(dropped for time, dropped in self._gaps if time > start),
            self.availability.unrecorded_for(clock),
            self.memory.findings.reach(start),
        )

    def _admissions(self, start: float) -> Admissions:
        def accepted() -> int:
            every = [self._accepted, *(track.ends for track in (*self._tools.values(), *self._methods.values()))]
            return sum(len(times) - bisect(times, start) for times in every)

        return Admissions(self._rejected[bisect(self._rejected, start, key=_TIME) :], self._last_accepted, accepted)

    def forget_old(self, clock: float) -> bool:
        """True if nothing is left. Two windows are kept, since one may end at a call that is almost a window old."""
        start = clock - 2 * self._settings.alert_window
        for tracks, known in ((self._tools, self.memory.tools), (self._methods, self.memory.methods)):
            for label in [label for label, track in tracks.items() if track.forget_old(clock, start)]:
                del tracks[label], known[label]
        del self._accepted[: bisect(self._accepted, start)], self._rejected[: bisect(self._rejected, start, key=_TIME)]
        self._tenants = {tenant: time for tenant, time in self._tenants.items() if time > start}
        self._gaps = [gap for gap in self._gaps if gap[0] > start]
        are_empty = [self.memory.findings.forget_old(clock), self.availability.forget_old(clock)]
        return all(are_empty) and not (self._tools or self._methods or self._rejected or self._gaps)
