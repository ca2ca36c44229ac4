"""Turns calls and findings into incidents: one notice when each begins, and one when it ends.

Time is the events' own, so what happened while `watch` was down is judged as if it had been running.
"""

import math
from collections.abc import Callable

import msgspec

from mcpsight.events import CallEvent, FindingEvent
from mcpsight.log.lines import TimedEvent
from mcpsight.rules.limits import RuleName
from mcpsight.settings import Settings
from mcpsight.watch.alerts.notices import Notice
from mcpsight.watch.alerts.window import Tool, Window
from mcpsight.watch.base import Progress, Sink
from mcpsight.watch.state import Complain
from mcpsight.wording import period

_RULES: dict[RuleName, str] = {"error_rate": "Tool is failing", "latency_p95": "Tool is slow"}
_FINDINGS = {
    "loop": "Agent is looping",
    "hung_call": "Call hung",
    "hung_call_resolved": "Call hung",
    "drift": "Tools changed mid-session",
    "violation": "Protocol was broken",
    "crash": "Server crashed",
}
_ON_THEIR_WAY = 1.0
# A rule must stay clear for this share of the window, or a rate near its limit would come and go.
_CLEAR_FOR = 0.2
_FORGET_A_HANG_AFTER = 86400


class _Incident(msgspec.Struct):
    opening: Notice
    ends: float | None = None
    count: int = 1


class _State(Progress):
    began: float = 0
    """Findings from before the first start are old history."""
    clock: int = 0
    open: dict[str, _Incident] = msgspec.field(default_factory=dict)


def _key(*parts: str | None) -> str:
    return msgspec.json.encode(parts).decode()


class Incidents(Sink[_State]):
    name = "incidents"

    def __init__(
        self, settings: Settings, began: float, tell: Callable[[list[Notice]], None], complain: Complain
    ) -> None:
        first = _State(since=began - settings.alert_window, began=began, clock=math.floor(began))
        super().__init__(settings, first, complain)
        self._tell = tell
        self._notices: list[Notice] = []
        self._window = Window(settings)
        self._remembers = False

    def step(self, now: float) -> bool:
        if not self._remembers:
            self._remembers = True
            self.state.clock = min(self.state.clock, math.floor(now))
            for time, event in self.follower.behind(self.state.clock - self.settings.alert_window):
                if isinstance(event, CallEvent) and event.direction != "request":
                    self._window.add(min(time, now), event)
            for incident in self.state.open.values():
                self._window.look_again_at((incident.opening.server, incident.opening.tool or ""))
        return super().step(now)

    def take(self, batch: list[TimedEvent], now: float) -> None:
        for time, event in batch:
            time = min(time, now)
            if time - _ON_THEIR_WAY >= self.state.clock + 1:
                self._advance(time - _ON_THEIR_WAY)
            if isinstance(event, CallEvent):
                if event.direction != "request" and time > self.state.clock - self.settings.alert_window:
                    self._window.add(time, event)
            elif isinstance(event, FindingEvent) and time >= self.state.began:
                self._finding(time, event)
        self._hand_over()

    def caught_up(self, now: float) -> None:
        self.state.clock = min(self.state.clock, math.floor(now))  # The clock may have been set back.
        self._advance(now)
        self._hand_over()

    def _hand_over(self) -> None:
        """The outboxes are saved first, so a kill in between repeats a notice and loses none."""
        if self._notices:
            self._tell(self._notices)
            self._notices = []
            self.save()

    def _advance(self, until: float) -> None:
        state = self.state
        while state.clock + 1 <= until:
            deadlines = (incident.ends for incident in state.open.values() if incident.ends is not None)
            next_change = 0 if self._window else min(deadlines, default=until)
            state.clock = max(state.clock + 1, math.floor(min(next_change, until)))
            for tool, held in self._window.move_to(state.clock):
                for rule in _RULES:
                    self._judge(rule, tool, held.get(rule))
            for key in [key for key, each in state.open.items() if each.ends is not None and each.ends <= state.clock]:
                self._close(key)

    def _judge(self, rule: RuleName, tool: Tool, breach: tuple[str, str | None] | None) -> None:
        key, clock = _key(rule, *tool), self.state.clock
        incident = self.state.open.get(key)
        if breach and incident:
            incident.ends = None
        elif breach:
            text = f"In {period(self.settings.alert_window)}, {breach[0]}."
            self._open(key, Notice(clock, _RULES[rule], "warning", *tool, text, breach[1]))
        elif incident and incident.ends is None:
            incident.ends = clock + _CLEAR_FOR * self.settings.alert_window

    def _finding(self, time: float, finding: FindingEvent) -> None:
        this_call = _key("hung_call", finding.server, finding.span_id)
        if finding.anomaly == "hung_call_resolved" and (hang := self.state.open.pop(this_call, None)):
            self._resolve(hang, time, finding.summary)
        elif finding.severity != "info":
            tool = finding.tool_label or finding.tool_name
            # A crash or a violation is the server's, whichever tool was running.
            of_tool = tool if finding.anomaly not in ("crash", "violation") else finding.rule
            still_hangs = finding.anomaly == "hung_call"
            key = this_call if still_hangs else _key(finding.anomaly, finding.server, of_tool)
            if key in self.state.open:
                self.state.open[key].count += 1
            else:
                about = finding.severity, finding.server, tool, finding.summary, finding.chain_id
                self._open(key, Notice(time, _FINDINGS[finding.anomaly], *about))
            lasts = _FORGET_A_HANG_AFTER if still_hangs else self.settings.alert_window
            self.state.open[key].ends = max(time, self.state.clock) + lasts

    def _open(self, key: str, notice: Notice) -> None:
        self.state.open[key] = _Incident(notice)
        self._notices.append(notice)

    def _close(self, key: str) -> None:
        incident, window = self.state.open.pop(key), period(self.settings.alert_window)
        kind = msgspec.json.decode(key)[0]
        if kind in _RULES:
            self._resolve(incident, self.state.clock, f"It is within its limit, or has too few calls, over {window}.")
        elif kind != "hung_call":  # Of a call whose end was never recorded, nothing is known.
            times = "once" if incident.count == 1 else f"{incident.count:,} times"
            self._resolve(incident, self.state.clock, f"It happened {times}, and not again for {window}.")

    def _resolve(self, incident: _Incident, time: float, text: str) -> None:
        self._notices.append(msgspec.structs.replace(incident.opening, time=time, text=text, resolved=True))
