"""Each server's figures for the rules, kept up to date as events come and time passes."""

from bisect import bisect, insort
from collections import deque
from operator import itemgetter

from mcpsight.events import AUTH_REJECTED, GapEvent, HeartbeatEvent
from mcpsight.model.calls import READS, Call
from mcpsight.model.findings import Finding
from mcpsight.rules.figures import HISTORY, HISTORY_ENDS, Admissions, Reach, ServerFigures
from mcpsight.rules.findings import DAY, HOUR
from mcpsight.rules.recorders import SILENT_AFTER, silent_for
from mcpsight.settings import Settings
from mcpsight.watch.alerts.tracks import Track

_TIME = itemgetter(0)
_SWEEP_EVERY = 1800


class _Server:
    def __init__(self) -> None:
        self.tools: dict[str, Track] = {}
        self.methods: dict[str, Track] = {}
        self.other_requests: deque[float] = deque()
        self.rejections: deque[float] = deque()
        self.last_accepted = self.last_trouble = 0.0
        self.gaps: deque[tuple[float, int]] = deque()
        self.heartbeats: dict[str, tuple[float, str]] = {}
        self.findings: dict[tuple[str, str | None], list[tuple[float, str]]] = {}
        """When each came, and to which agent."""


class Window:
    def __init__(self, settings: Settings, end: float) -> None:
        self._settings = settings
        self._swept = end
        self._servers: dict[str, _Server] = {}
        self.active: set[str] = set()
        """The servers with a new event that may begin an incident."""
        self.stirred: set[str] = set()
        """Those with only a good call, which may have made enough calls for earlier failures to count."""
        self.move_to(end)

    def _server(self, name: str) -> _Server:
        return self._servers.get(name) or self._servers.setdefault(name, _Server())

    def add_call(self, call: Call, time: float) -> None:
        """`time` is the call's own, or now if that lies ahead."""
        if call.history or time < self._history_from:
            return
        if call.method and (call.error_type == AUTH_REJECTED or call.method not in READS):
            self.add_request(call.server, time, call.error_type == AUTH_REJECTED)
            return
        server = self._servers.get(call.server) or self._server(call.server)
        tracks = server.methods if call.method else server.tools
        if (track := tracks.get(label := call.label)) is None:
            track = tracks[label] = Track(self._settings.for_tool(call.server, label), self._settings.alert_window)
        server.last_accepted = time
        if track.add(call, time, time > self._kept_from):
            self.active.add(call.server)
            server.last_trouble = max(server.last_trouble, time)
        elif server.last_trouble > self._start:
            self.stirred.add(call.server)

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
        if track := self._server(finding.server).tools.get(finding.label or ""):
            track.last_polled = time

    def add_warning(self, finding: Finding, time: float) -> None:
        found = self._server(finding.server).findings.setdefault((finding.anomaly, finding.label), [])
        insort(found, (time, finding.agent_id or finding.session_id or ""))
        self.active.add(finding.server)

    def move_to(self, end: float) -> None:
        self._end, self._start = end, end - self._settings.alert_window
        self._kept_from = self._start - self._settings.alert_window
        self._history_from = min(self._kept_from, end - HISTORY_ENDS - HISTORY)
        if end - self._swept > _SWEEP_EVERY:
            self._swept = end
            for tracks in (each for server in self._servers.values() for each in (server.tools, server.methods)):
                for label in [label for label, track in tracks.items() if track.forget_old(end)]:
                    del tracks[label]

    def silent(self) -> set[str]:
        return {name for name, each in self._servers.items() if (self._silent_for(each) or 0) > SILENT_AFTER}

    def _silent_for(self, server: _Server) -> float | None:
        return silent_for(server.heartbeats, self._end) if server.heartbeats else None

    def calls_in_day(self, name: str) -> int:
        return sum(track.history.calls for track in self._server(name).tools.values())

    def figures(self, name: str, as_of_last_calls: bool = False) -> ServerFigures:
        """With `as_of_last_calls`, each tool's window ends at its last call."""
        server = self._server(name)
        while server.gaps and server.gaps[0][0] <= self._start:
            server.gaps.popleft()
        tools, methods = (
            {label: track.figures(self._end, as_of_last_calls) for label, track in tracks.items()}
            for tracks in (server.tools, server.methods)
        )
        reach = {about: self._reach(found) for about, found in server.findings.items()}
        dropped = sum(dropped for _, dropped in server.gaps)
        return ServerFigures(name, tools, methods, self._admissions(server), dropped, self._silent_for(server), reach)

    def _admissions(self, server: _Server) -> Admissions:
        _drop_until(server.rejections, self._start)
        if not server.rejections:
            return Admissions()
        _drop_until(server.other_requests, self._start)
        accepted = len(server.other_requests) + sum(
            track.calls_since(self._start) for track in (*server.tools.values(), *server.methods.values())
        )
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
