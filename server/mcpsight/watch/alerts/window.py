"""Each server's figures for the rules, kept up to date as events come and time passes."""

import heapq
from bisect import bisect, insort
from collections import deque
from dataclasses import replace
from operator import itemgetter

from mcpsight.events import AUTH_REJECTED, GapEvent, HeartbeatEvent
from mcpsight.model.calls import READS, Call
from mcpsight.model.findings import Finding
from mcpsight.rules.figures import HISTORY, HISTORY_ENDS, Admissions, Reach, ServerFigures
from mcpsight.rules.findings import DAY, HOUR
from mcpsight.rules.recorders import SILENT_AFTER, silent_for
from mcpsight.settings import Settings
from mcpsight.watch.alerts.tracks import Slot, Track

_TIME = itemgetter(0)


class _Server:
    def __init__(self, name: str) -> None:
        self.figures = ServerFigures(name)
        self.tracks: dict[str, Track] = {}
        """By a tool's label, or by a method."""
        self.other_requests: deque[float] = deque()
        self.rejections: deque[float] = deque()
        self.last_accepted = 0.0
        self.gaps: deque[tuple[float, int]] = deque()
        self.heartbeats: dict[str, tuple[float, str]] = {}
        self.findings: dict[tuple[str, str | None], list[tuple[float, str]]] = {}
        """When each came, and to which agent."""


class Window:
    def __init__(self, settings: Settings, end: float) -> None:
        self._settings = settings
        self._start = end - settings.alert_window
        self._end = self._swept = end
        self._servers: dict[str, _Server] = {}
        self._by_age: list[tuple[int, str, str]] = []
        self.active: set[str] = set()
        """The servers with a new event that may begin an incident."""

    def _server(self, name: str) -> _Server:
        return self._servers.get(name) or self._servers.setdefault(name, _Server(name))

    def add_call(self, call: Call, time: float) -> None:
        """`time` is the call's own, or now if that lies ahead."""
        if call.history or time < self._end - HISTORY_ENDS - HISTORY:
            return
        if call.method and (call.error_type == AUTH_REJECTED or call.method not in READS):
            self.add_request(call.server, time, call.error_type == AUTH_REJECTED)
            return
        server, label = self._servers.get(call.server) or self._server(call.server), call.label
        if (track := server.tracks.get(label)) is None:
            limit_ms = self._settings.for_tool(call.server, label).alert_p95 * 1000
            track = server.tracks[label] = Track(limit_ms, self._settings.alert_window)
            (server.figures.methods if call.method else server.figures.tools)[label] = track.figures
        if time <= self._start:
            if time > self._start - self._settings.alert_window:
                track.add_late(call, int(time))
            else:
                track.add_to_history(call)
            return
        if (second := track.seconds.get(at := int(time) + 1)) is None:
            second = track.seconds[at] = Slot()
            heapq.heappush(self._by_age, (at, call.server, label))
        track.add(call, second)
        server.last_accepted = time
        if track.is_troubled or server.rejections:
            self.active.add(call.server)

    def add_request(self, name: str, time: float, rejected: bool = False) -> None:
        """One that only the rule about authentication counts."""
        if time > self._start:
            server = self._server(name)
            requests = server.rejections if rejected else server.other_requests
            _drop_until(requests, self._start)
            requests.append(time)
            if rejected:
                self.active.add(name)
            else:
                server.last_accepted = time

    def add_gap(self, gap: GapEvent, time: float) -> None:
        if time > self._start:
            self._server(gap.server).gaps.append((time, gap.dropped))
            self.active.add(gap.server)

    def add_heartbeat(self, beat: HeartbeatEvent, time: float) -> None:
        newest = self._server(beat.server).heartbeats
        newest[beat.tap] = max(newest.get(beat.tap, (0.0, "")), (time, beat.phase))

    def add_polling(self, finding: Finding, time: float) -> None:
        if track := self._server(finding.server).tracks.get(finding.label or ""):
            track.last_polled = time

    def add_warning(self, finding: Finding, time: float) -> None:
        found = self._server(finding.server).findings.setdefault((finding.anomaly, finding.label), [])
        insort(found, (time, finding.agent_id or finding.session_id or ""))
        self.active.add(finding.server)

    def move_to(self, end: float) -> None:
        self._start, self._end = end - self._settings.alert_window, end
        while self._by_age and self._by_age[0][0] <= self._start:
            at, server, label = heapq.heappop(self._by_age)
            self._servers[server].tracks[label].retire(at)
        if end - self._swept > HOUR:
            self._swept = end
            for each in self._servers.values():
                for label in [label for label, track in each.tracks.items() if track.forget_before(end)]:
                    for by_label in (each.tracks, each.figures.tools, each.figures.methods):
                        by_label.pop(label, None)

    def silent(self) -> set[str]:
        return {name for name, each in self._servers.items() if (self._silent_for(each) or 0) > SILENT_AFTER}

    def _silent_for(self, server: _Server) -> float | None:
        return silent_for(server.heartbeats, self._end) if server.heartbeats else None

    def calls_in_day(self, name: str) -> int:
        return sum(track.calls_in_day() for track in self._server(name).tracks.values())

    def figures(self, name: str) -> ServerFigures:
        server = self._server(name)
        for track in server.tracks.values():
            track.settle(self._end)
        while server.gaps and server.gaps[0][0] <= self._start:
            server.gaps.popleft()
        figures = server.figures
        figures.dropped = sum(dropped for _, dropped in server.gaps)
        figures.admissions = self._admissions(server)
        figures.silent_for = self._silent_for(server)
        figures.reach = {about: self._reach(found) for about, found in server.findings.items()}
        return figures

    def as_of_last_calls(self, name: str) -> ServerFigures:
        """No incident begins only because a tool's older, good calls have left the window, so it must hold here too."""
        server, figures = self._server(name), self.figures(name)
        tools, methods = (
            {label: server.tracks[label].as_of_last_call() for label in some}
            for some in (figures.tools, figures.methods)
        )
        return replace(figures, tools=tools, methods=methods)

    def _admissions(self, server: _Server) -> Admissions:
        _drop_until(server.rejections, self._start)
        if not server.rejections:
            return Admissions()
        _drop_until(server.other_requests, self._start)
        accepted = len(server.other_requests) + sum(track.figures.recent.calls for track in server.tracks.values())
        running = sum(time > server.last_accepted for time in server.rejections)
        return Admissions(accepted, len(server.rejections), running)

    def _reach(self, found: list[tuple[float, str]]) -> Reach:
        del found[: bisect(found, self._start - DAY, key=_TIME)]
        earlier = bisect(found, self._start, key=_TIME)
        agents = {agent for _, agent in found[earlier:]}
        return Reach(len(agents), earlier - bisect(found, self._start - HOUR, key=_TIME), earlier)


def _drop_until(times: deque[float], start: float) -> None:
    while times and times[0] <= start:
        times.popleft()
