"""The one evaluator. It takes events and the time, does no I/O, and says which alerts hold.

Time is the events' own, so events that are read long afterwards are judged as they would have been then.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from mcpsight.events import Event, GapEvent, HeartbeatEvent, RpcEvent, SessionEvent, ToolsEvent
from mcpsight.log.lines import TimedEvent
from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.rules import BY_NAME, describing
from mcpsight.rules.alert import Alert, Downtime, key_of
from mcpsight.rules.availability import BY_MISSING_HEARTBEATS, is_named_as_expected
from mcpsight.rules.baseline import REACH
from mcpsight.rules.failures import ERROR_RATE
from mcpsight.rules.figures import DAY, HOUR, ServerFigures
from mcpsight.rules.finding_memory import WEEK, Told, is_news, told_key
from mcpsight.rules.findings import SPREADING, rule_of
from mcpsight.rules.hosts import Hosts
from mcpsight.rules.liveness import LATE_BY, SHIPPER, STDIO, Instance, Trouble
from mcpsight.rules.recorders import HOST_SILENT, SERVER_DOWN
from mcpsight.rules.requests import is_rejection
from mcpsight.rules.window import ServerMemory, Window
from mcpsight.settings import Settings
from mcpsight.wording import length_of_time, period

# A rule must stay clear for this share of the window, or a rate near its limit would come and go.
_CLEAR_FOR = 0.2
_BACK_FOR = 30
_GOOD_CALLS_TO_END = 3
"""Where a window has too few calls to judge, so many good ones in a row resolve an alert."""
_EXPIRES_AFTER = 12
"""Windows. An alert that no call confirms or resolves for so long is closed, but not as resolved."""
# Live, the rules are applied every second. Over old events they are applied this many times in a window.
_JUDGEMENTS_A_WINDOW = 10
_FINDING_HOLDS = HOUR
_ASLEEP_FOR = 45
_WAIT_AFTER_SLEEP, _WAIT_AFTER_START = 35, 10
"""How long to wait before a missing heartbeat counts."""
_MOST_WAITING = 1000
_MAY_BE_LATE = 120
"""A heartbeat from just before the memory was saved may have come after. Hearing one twice does no harm."""

Seen = Call | Finding | Event


class Incident(msgspec.Struct):
    alert: Alert
    """As it was told. Only its value is kept up to date."""
    ends: float | None = None
    began: float = 0


class AlertChange(NamedTuple):
    time: float
    alert: Alert
    ending: str | None = None
    """Why it has ended. None where it begins."""
    is_expired: bool = False
    """It has ended with nothing to show that the fault is mended."""


class State(msgspec.Struct):
    """What has been told. It is small, and is saved before any message is sent."""

    began: float
    clock: int
    reads_backlog: bool = True
    """What was there at the first start is old history. A line that comes later is news, whatever its time."""
    incidents: dict[str, Incident] = {}
    told: dict[str, Told] = {}
    waiting: list[Finding] = []
    """Findings that have yet to be judged, or that an outage may turn out to explain."""


class Memory(msgspec.Struct):
    """What has been learned from the events up to `until`. It is large, and is saved now and then."""

    until: float = 0
    servers: dict[str, ServerMemory] = {}
    shippers: dict[str, Instance] = {}


class Evaluator:
    def __init__(self, settings: Settings, state: State, memory: Memory | None = None) -> None:
        """After a restart, give it the events since `recalls_from` again."""
        self.state, self.memory = state, memory or Memory()
        self._settings = settings
        self._remembered_until = self.memory.until
        self._hosts = Hosts(self.memory.shippers)
        self._windows: dict[str, Window] = {}
        self._changes: list[AlertChange] = []
        self._active: set[str] = set()
        """The servers with a new event that may begin an alert."""
        self._last_active: dict[str, float] = {}
        self._last_awake = 0.0
        self._heartbeats_current_from: float | None = None
        self._swept = self._resumed_from = state.clock
        for name in self.memory.servers:
            self.window(name)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self._stride = max(1, settings.alert_window // _JUDGEMENTS_A_WINDOW)
        for name in settings.by_server:
            if is_named_as_expected(name, settings):
                self.window(name)
        for window in self._windows.values():
            window.configure(settings)
        self._active.update(self._windows)

    @property
    def recalls_from(self) -> float:
        known_until = max(self._remembered_until, self.state.clock - REACH)
        return min(known_until, self.state.clock - 2 * self._settings.alert_window)

    @property
    def servers(self) -> list[str]:
        return list(self._windows)

    def window(self, server: str) -> Window:
        if (found := self._windows.get(server)) is None:
            memory = self.memory.servers.setdefault(server, ServerMemory())
            found = self._windows[server] = Window(server, memory, self._settings, self.state.began)
        return found

    def add_lines(self, lines: Iterable[tuple[TimedEvent, Seen | None]], now: float, are_new: bool = True) -> None:
        """Each line comes with its call or finding, if any. Lines that are not new were judged before a restart."""
        for (time, event), seen in lines:
            if seen is not None:
                # Only the event says whether a rejected request had credentials.
                self.add_event(time, event if type(event) is RpcEvent and is_rejection(event) else seen, now, are_new)

    def add_event(self, time: float, seen: Seen, now: float, is_new: bool = True) -> None:
        if seen.history:
            return
        time, clock = min(time, now), self.state.clock
        if is_new and time >= clock + self._stride:
            self._advance(time, is_live=False)
        is_recent = time > clock - 2 * self._settings.alert_window
        is_remembered = time <= self._remembered_until
        if type(seen) is Call:
            if is_recent or time > clock - REACH:
                call = seen if seen.time == time else msgspec.structs.replace(seen, time=time)
                if self.window(server := call.server).add_call(call, is_recent, is_remembered):
                    self._last_active[server] = max(time, self._last_active.get(server, 0))
                # A good call can make enough calls for earlier failures to count.
                if self._last_active.get(server, 0) > clock - self._settings.alert_window:
                    self._active.add(server)
        elif isinstance(seen, Finding):
            finding = msgspec.structs.replace(seen, time=time)
            self._add_finding(finding, is_new and self._is_timely(time, now), is_remembered)
        elif isinstance(seen, GapEvent):
            is_late = is_new and time <= clock - self._settings.alert_window and self._is_timely(time, now)
            self.window(seen.server).add_gap(seen, clock if is_late else time)
            self._active.add(seen.server)
        elif isinstance(seen, Event) and seen.source != "replay":
            self._add_other(time, seen, is_recent, is_remembered)

    def _add_other(self, time: float, event: Event, is_recent: bool, is_remembered: bool) -> None:
        if is_rejection(event):
            if is_recent:
                self.window(event.server).add_rejection(event, time)
                self._active.add(event.server)
        elif isinstance(event, RpcEvent) and event.sender == "client":
            self.window(event.server).add_request(event, time, is_recent, is_remembered)
        elif isinstance(event, SessionEvent) and not is_remembered:
            window = self.window(event.server)
            window.memory.findings.audience.add_session(event)
            window.availability.add_session(event, time)
        elif isinstance(event, ToolsEvent) and not is_remembered:
            self.window(event.server).availability.add_tools(event, time)
        elif isinstance(event, HeartbeatEvent) and time > self._remembered_until - _MAY_BE_LATE:
            self.add_heartbeat(event, time, time)

    def add_heartbeat(self, beat: HeartbeatEvent, time: float, until: float) -> None:
        """With a later `until`, it stands for a run of identical heartbeats that ends then."""
        if beat.tap == SHIPPER:
            self._hosts.add_heartbeat(beat, time, until)
        elif beat.tap != STDIO:
            self.window(beat.server).availability.add_heartbeat(beat, time, until)

    def _add_finding(self, finding: Finding, may_be_told: bool, is_remembered: bool) -> None:
        window = self.window(finding.server)
        if not is_remembered:
            window.availability.add_finding(finding)
        if finding.is_above_info:
            self._active.add(finding.server)
        if window.add_finding(finding) and may_be_told:
            # It waits for the events beside it, which may show that its server is going down.
            self.state.waiting.append(msgspec.structs.replace(finding, error_message=None, changes=[]))
            if len(self.state.waiting) > _MOST_WAITING:
                self._judge_findings()

    def _is_timely(self, time: float, now: float) -> bool:
        return time >= self.state.began or (not self.state.reads_backlog and time > now - DAY)

    def advance(self, now: float) -> None:
        """Judges up to `now`. Call it only when every event up to then has been added."""
        if math.floor(now) != math.floor(self._last_awake):
            # After a start, a sleep, or a time in which the logs were unreadable, every heartbeat may be old.
            if self._heartbeats_current_from is None:
                self._heartbeats_current_from = now + _WAIT_AFTER_START
            elif not 0 <= now - self._last_awake < _ASLEEP_FOR:
                self._heartbeats_current_from = now + _WAIT_AFTER_SLEEP
            self._last_awake = now
            self._advance(now, is_live=now >= self._heartbeats_current_from)
        self.state.reads_backlog, self._remembered_until = False, 0
        self.memory.until = now

    def advance_blind(self, now: float) -> None:
        """While events cannot be read. Only a probe can begin or end an outage, and nothing else changes."""
        self._last_awake = self._heartbeats_current_from = 0
        for window in self._windows.values():
            incident = self.state.incidents.get(_key_of_outage(window.name))
            if not incident or incident.alert.cause == "probe":
                self._judge_availability(window, now, heartbeats_are_current=False)

    def changes(self) -> list[AlertChange]:
        """The alerts that began or ended since it was last asked."""
        changes, self._changes = self._changes, []
        return changes

    def firing(self) -> list[Alert]:
        """Those that have been told, and have not ended."""
        return [incident.alert for incident in self.state.incidents.values()]

    def current_alerts(self, now: float) -> list[Alert]:
        """A one-off check, which ignores what has been told. Outages come first. Findings are left out."""
        outages, others = [], []
        for _, window in sorted(self._windows.items()):
            if trouble := window.availability.outage(now):
                outages.append(describing.of_outage(window, trouble, self._settings, now))
            if not self._is_suppressed(window, trouble, now):
                others += self._confirmed(window, self._alerts(window.figures(now), now), now)
        return outages + others

    def notifying(self, findings: list[Finding]) -> list[Finding]:
        """Of findings that it has seen, those that would notify a person who had been told nothing yet."""
        windows = ((finding, self.window(finding.server)) for finding in findings)
        return [finding for finding, window in windows if window.add_finding(finding) and not window.explains(finding)]

    def doubts(self, now: float) -> list[str]:
        """A sentence for each server that cannot answer, but may only be restarting."""
        return [
            describing.doubt(name, trouble, now)
            for name, window in sorted(self._windows.items())
            if not window.availability.outage(now) and (trouble := window.availability.trouble(now))
            if trouble.outage_at < math.inf
        ]

    def _advance(self, until: float, is_live: bool) -> None:
        """New events are judged first. Then time passes, in steps while an alert may end."""
        state, end = self.state, math.floor(until)
        state.clock = min(state.clock + 1, end)
        active, self._active = self._active, set()
        while True:
            self._judge(active, heartbeats_are_current=is_live and state.clock == end)
            if state.clock >= end:
                break
            may_end = any(not BY_NAME[each.alert.rule].tells_of_event for each in state.incidents.values())
            state.clock = min(int(state.clock + self._stride), end) if may_end else end
            active = set()
        if abs(end - self._swept) > self._settings.alert_window:
            self._forget_old()

    def _judge(self, active: set[str], heartbeats_are_current: bool) -> None:
        state, clock = self.state, self.state.clock
        for key in [key for key, each in state.incidents.items() if BY_NAME[each.alert.rule].tells_of_event]:
            if (state.incidents[key].ends or 0) <= clock:
                del state.incidents[key]
        if heartbeats_are_current:
            self._judge_hosts()
        alerted = {each.alert.server for each in state.incidents.values() if BY_NAME[each.alert.rule].test}
        for name in alerted - self._windows.keys():
            self.window(name)
        for name, window in sorted(self._windows.items()):
            is_blind = self._hosts.hides(window.memory.uptime.liveness, clock)
            trouble = self._judge_availability(window, clock, heartbeats_are_current and not is_blind)
            if heartbeats_are_current and not is_blind and window.availability.unrecorded_for(clock):
                active.add(name)
            if self._is_suppressed(window, trouble, clock):
                self._active.update(active & {name})
            elif name in active or name in alerted:
                self._judge_figures(window, may_begin=name in active, may_end=not is_blind)
        self._judge_findings()

    def _is_suppressed(self, window: Window, trouble: Trouble | None, now: float) -> bool:
        """Whether the server's other rules must wait, since it may be down. One outage is one message."""
        return trouble is not None and window.availability.explains_all(now)

    def _judge_availability(self, window: Window, now: float, heartbeats_are_current: bool) -> Trouble | None:
        availability, key = window.availability, _key_of_outage(window.name)
        trouble, incident = availability.observe(now), self.state.incidents.get(key)
        if incident is None:
            self._tell_unwatched_outages(window, now)
            shown = (
                trouble
                if heartbeats_are_current or not trouble
                else availability.trouble(now, heartbeats_are_current=False)
            )
            if shown and now >= shown.outage_at:
                self._begin(describing.of_outage(window, shown, self._settings, now), now)
        elif trouble:
            incident.alert.value, incident.ends = max(1, now - incident.alert.since), None
        elif incident.ends is None:
            incident.ends = now + _BACK_FOR
        elif incident.ends <= now:
            outages = [each for each in availability.interruptions_after(incident.alert.since) if each.is_outage]
            lasted = ((outages[-1].until if outages else None) or now - _BACK_FOR) - incident.alert.since
            # A server that is taken for retired is not said to be resolved.
            self._end(key, now, f"It is back, after {length_of_time(lasted)}." if availability.is_back(now) else None)
            self.state.told[told_key(SERVER_DOWN, window.name, None)] = Told(now)
        return trouble

    def _tell_unwatched_outages(self, window: Window, now: float) -> None:
        """Tells of kills and stops that ended while `watch` was not running. Missing heartbeats count only live."""
        key = told_key(SERVER_DOWN, window.name, None)
        told = self.state.told.get(key)
        for each in window.availability.interruptions_after(max(self._resumed_from, told.time if told else 0)):
            if (
                each.is_outage
                and each.kind in BY_MISSING_HEARTBEATS
                and window.availability.ended_with_new_process(each)
            ):
                until = each.until or now
                outage = Downtime(window.name, each.kind, each.summary, each.since, until, until - each.since)
                (alert,) = describing.of_past_outages([outage], now)
                self._begin(alert, now)
                self._end(alert.key, now, f"It is back, after {length_of_time(outage.seconds)}.")
                self.state.told[key] = Told(until)

    def _judge_hosts(self) -> None:
        clock, incidents = self.state.clock, self.state.incidents
        silent = [describing.of_silent_host(host, since, clock) for host, since in self._hosts.silent(clock)]
        for alert in silent:
            if alert.key in incidents:
                incidents[alert.key].alert.value = alert.value
            else:
                self._begin(alert, clock)
        for key, incident in list(incidents.items()):
            if incident.alert.rule == HOST_SILENT.name and key not in {alert.key for alert in silent}:
                is_back = self._hosts.is_shipping(incident.alert.labels["host"], clock)
                self._end(key, clock, "It is shipping again." if is_back else None)

    def _alerts(self, figures: ServerFigures, clock: float) -> dict[str, Alert]:
        found = describing.alerts_on(figures, self._settings, clock, self._settings.alert_window)
        return {alert.key: alert for alert in found if not self._repeats_a_finding(alert)}

    def _repeats_a_finding(self, alert: Alert) -> bool:
        """A finding whose first message is new is not told again as spreading."""
        if alert.rule != SPREADING.name:
            return False
        rule = rule_of(str(alert.cause), "warning")
        told = self.state.told.get(told_key(rule, alert.server, alert.tool_name))
        is_waiting = any((each.server, each.anomaly) == (alert.server, alert.cause) for each in self.state.waiting)
        return told.time > alert.since - self._settings.alert_window if told else is_waiting

    def _confirmed(self, window: Window, alerts: dict[str, Alert], clock: float) -> list[Alert]:
        """Drops the alerts that hold only because a tool's older, good calls have left the window."""
        held = self._alerts(window.figures(clock, as_of_last_calls=True), clock) if alerts else {}
        return [alert for key, alert in alerts.items() if key in held]

    def _judge_figures(self, window: Window, may_begin: bool, may_end: bool) -> None:
        clock, incidents = self.state.clock, self.state.incidents
        alerts = self._alerts(figures := window.figures(clock), clock)
        new = {key: alert for key, alert in alerts.items() if may_begin and key not in incidents}
        for alert in self._confirmed(window, new, clock):
            self._begin(alert, clock)
        for key, incident in list(incidents.items()):
            alert, rule = incident.alert, BY_NAME[incident.alert.rule]
            if alert.server != window.name or not rule.test:
                continue
            if key in alerts:
                alert.value, incident.ends = alerts[key].value, None
            elif incident.ends is None or not may_end:
                incident.ends = clock + _CLEAR_FOR * self._settings.alert_window
            elif incident.ends <= clock:
                self._end_if_mended(key, window, figures, incident.ends)

    def _end_if_mended(self, key: str, window: Window, figures: ServerFigures, clear_from: float) -> None:
        """Ends an alert that no longer holds. An empty window is no recovery: agents may have given up."""
        clock, alert = self.state.clock, self.state.incidents[key].alert
        patience = _EXPIRES_AFTER * self._settings.alert_window
        if ending := BY_NAME[alert.rule].ending(figures, alert.tool_name, self._settings):
            self._end(key, clock, ending)
        elif (good := window.good_calls_since_last_bad(alert)) >= _GOOD_CALLS_TO_END:
            self._end(key, clock, f"Its last {good:,} calls went well.")
        elif clock >= clear_from + patience:
            ending = f"For {period(patience)}, nothing has shown that it is mended. The fault may still be there."
            self._end(key, clock, ending, is_expired=True)

    def _judge_findings(self) -> None:
        state, clock = self.state, self.state.clock
        findings, state.waiting = state.waiting, []
        for finding in findings:
            window, rule = self.window(finding.server), rule_of(finding.anomaly, finding.severity)
            if window.explains(finding) or self._retries_a_failing_tool(finding):
                continue
            trouble = window.availability.trouble(clock)
            if trouble and finding.time > trouble.since - LATE_BY and self._is_suppressed(window, trouble, clock):
                if _key_of_outage(finding.server) not in state.incidents and len(state.waiting) < _MOST_WAITING // 2:
                    state.waiting.append(finding)
            elif is_news(state.told, rule, finding, window.is_busy, self._settings.alert_window):
                alert = describing.of_finding(rule, finding, window, self._settings, clock)
                self._begin(alert, finding.time, ends=max(finding.time, clock) + _FINDING_HOLDS)

    def _retries_a_failing_tool(self, finding: Finding) -> bool:
        """Whether it is a loop of failed calls, on a tool that people have already been told is failing."""
        key = key_of(ERROR_RATE.name, {"server": finding.server, "tool_name": finding.label or ""})
        told = self.state.incidents.get(key)
        return bool(told and finding.anomaly == "loop" and finding.cause and told.began + 1 < finding.time)

    def _begin(self, alert: Alert, time: float, ends: float | None = None) -> None:
        self.state.incidents[alert.key] = Incident(alert, ends, time)
        self._changes.append(AlertChange(time, alert))

    def _end(self, key: str, time: float, ending: str | None, is_expired: bool = False) -> None:
        alert = self.state.incidents.pop(key).alert
        if ending is not None:
            self._changes.append(AlertChange(time, alert, ending, is_expired))

    def _forget_old(self) -> None:
        self._swept = clock = self.state.clock
        alerted = {each.alert.server for each in self.state.incidents.values()}
        for name in [
            name for name, window in self._windows.items() if window.forget_old(clock) and name not in alerted
        ]:
            del self._windows[name], self.memory.servers[name]
            self._last_active.pop(name, None)
        self._hosts.forget_old(clock)
        self.state.told = {key: told for key, told in self.state.told.items() if told.time > clock - WEEK}


def _key_of_outage(server: str) -> str:
    return key_of(SERVER_DOWN.name, {"server": server})
