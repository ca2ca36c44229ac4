"""Turns calls and findings into incidents: one notice when each begins, and one when it ends.

Time is the events' own, so what happened while `watch` was down is judged as if it had been running.
"""

import math
from collections.abc import Callable, Iterator

import msgspec

from mcpsight.events import Event, GapEvent, HeartbeatEvent, RpcEvent
from mcpsight.model.assembly import Assembler
from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.rules import RULES
from mcpsight.rules.figures import HISTORY, HISTORY_ENDS, ServerFigures
from mcpsight.rules.findings import DAY, LONG_CALLS_WITHIN, rule_for
from mcpsight.rules.latency import tells_of_polling
from mcpsight.rules.rule import Breach, Rule
from mcpsight.settings import Settings
from mcpsight.watch.alerts.finding_memory import FindingMemory
from mcpsight.watch.alerts.notices import Notice
from mcpsight.watch.alerts.window import Window
from mcpsight.watch.base import Progress, Seen, Sink
from mcpsight.watch.sendable import summary_of
from mcpsight.watch.state import Complain
from mcpsight.wording import period

_TESTED = {rule.name: rule for rule in RULES if rule.test}
# A rule must stay clear for this share of the window, or a rate near its limit would come and go.
_CLEAR_FOR = 0.2
# Live, the rules are applied every second. While catching up on old events, they are applied this many times
# in a window, or twice if no call in it went wrong.
_JUDGEMENTS_A_WINDOW = 10
_BUSY_FROM = 500
"""Calls in a day."""
_ASLEEP_FOR = 45
_TIME_FOR_A_HEARTBEAT = 35


class _Incident(msgspec.Struct):
    opening: Notice
    ends: float | None = None
    count: int = 1


class _State(Progress):
    began: float = 0
    clock: int = 0
    open: dict[str, _Incident] = msgspec.field(default_factory=dict)
    reads_backlog: bool = False
    """What was in the files at the first start is old history. A line that comes later is news, whatever its time."""
    findings: FindingMemory = msgspec.field(default_factory=FindingMemory)


def _key(*parts: str | None) -> str:
    return msgspec.json.encode(parts).decode()


class Incidents(Sink[_State]):
    name = "incidents"

    def __init__(
        self, settings: Settings, began: float, tell: Callable[[list[Notice]], None], complain: Complain
    ) -> None:
        first = _State(since=began - LONG_CALLS_WITHIN, began=began, clock=math.floor(began), reads_backlog=True)
        super().__init__(settings, first, complain)
        self.state.clock = min(self.state.clock, math.floor(began))
        self._tell = tell
        self._notices: list[Notice] = []
        self._window = Window(settings, self.state.clock)
        self._kinds = {key: msgspec.json.decode(key)[0] for key in self.state.open}
        self._last_awake = self._awake_since = 0.0
        self._stride = max(1, settings.alert_window // _JUDGEMENTS_A_WINDOW)

    def recalls_from(self, now: float) -> float:
        return self.state.clock - max(HISTORY + HISTORY_ENDS, self.settings.alert_window)

    def recall(self, events: Iterator[Seen], now: float) -> None:
        for (time, _), seen in events:
            if isinstance(seen, Finding):
                self._rule_for(seen, time)
            elif seen:
                self._count(min(time, now), seen)

    def take(self, events: Iterator[Seen], now: float) -> None:
        state, add_call = self.state, self._window.add_call
        for (time, _), seen in events:
            if seen is None:
                continue
            if time > now:
                time = now
            if time >= state.clock + self._stride:
                self._advance(time)
            if type(seen) is Call:
                add_call(seen, time)
            elif isinstance(seen, Finding):
                self._finding(time, seen, now)
            elif isinstance(seen, GapEvent) and self._is_timely(time, now):
                self._count(max(time, state.clock), seen)
            else:
                self._count(time, seen)
        self._hand_over()

    def caught_up(self, now: float, assembler: Assembler) -> None:
        state = self.state
        if math.floor(now) != state.clock:
            if not 0 <= now - self._last_awake < _ASLEEP_FOR:
                self._awake_since = now
            self._last_awake = now
            self._advance(now, is_live=True)
            # Never over old events, or just after a start or a sleep: the whole machine may have been asleep.
            if now - self._awake_since >= _TIME_FOR_A_HEARTBEAT:
                self._judge_silence()
        if state.reads_backlog:
            state.reads_backlog = False
            self.save()
        self._hand_over()

    def _count(self, time: float, seen: Call | Event) -> None:
        if isinstance(seen, Call):
            self._window.add_call(seen, time)
        elif seen.history or seen.source == "replay":
            return
        elif isinstance(seen, RpcEvent) and seen.sender == "client":
            self._window.add_request(seen.server, time)
        elif isinstance(seen, GapEvent):
            self._window.add_gap(seen, time)
        elif isinstance(seen, HeartbeatEvent):
            self._window.add_heartbeat(seen, time)

    def _is_timely(self, time: float, now: float) -> bool:
        return time >= self.state.began or (not self.state.reads_backlog and time > now - DAY)

    def _hand_over(self) -> None:
        """The outboxes are saved first, so a kill in between repeats a notice and loses none."""
        if self._notices:
            self._tell(self._notices)
            self._notices = []
            self.save()

    def _advance(self, until: float, is_live: bool = False) -> None:
        """New events are judged first. Then time passes, in steps while an incident may end."""
        state, window, end = self.state, self._window, math.floor(until)
        active, window.active = window.active, set()
        half = self.settings.alert_window / 2
        if is_live or end // half != state.clock // half:
            active, window.stirred = active | window.stirred, set()
        state.clock = min(state.clock + 1, end)
        for server in sorted(active):
            self._judge(server, may_begin=True)
        while True:
            troubled = {each.opening.server for key, each in state.open.items() if self._kinds[key] in _TESTED}
            deadlines = [each.ends for each in state.open.values() if each.ends is not None]
            next_change = state.clock + self._stride if troubled else min(deadlines, default=end)
            state.clock = min(max(math.ceil(next_change), state.clock + 1), end)
            window.move_to(state.clock)
            for server in sorted(troubled):
                self._judge(server, may_begin=False)
            for key in [key for key, each in state.open.items() if each.ends is not None and each.ends <= state.clock]:
                self._close(key)
            if state.clock >= end:
                break

    def _breaches(self, figures: ServerFigures) -> dict[str, tuple[Rule, Breach]]:
        return {
            _key(name, figures.name, breach.subject): (rule, breach)
            for name, rule in _TESTED.items()
            for breach in (rule.test(figures, self.settings) if rule.test else ())
        }

    def _judge(self, server: str, may_begin: bool) -> None:
        state, breaches = self.state, self._breaches(self._window.figures(server))
        if may_begin and (
            new := [key for key, (rule, _) in breaches.items() if not (key in state.open or rule.pending)]
        ):
            # No incident begins only because a tool's older, good calls have left the window.
            confirmed = self._breaches(self._window.figures(server, as_of_last_calls=True))
            for key in (key for key in new if key in confirmed):
                self._begin(key, server, *breaches[key])
        for key, incident in state.open.items():
            if key in breaches:
                incident.ends = None
            elif incident.opening.server == server and self._kinds[key] in _TESTED and incident.ends is None:
                incident.ends = state.clock + _CLEAR_FOR * self.settings.alert_window

    def _judge_silence(self) -> None:
        for server in self._window.silent():
            for key, (rule, breach) in self._breaches(self._window.figures(server)).items():
                if rule.pending and key not in self.state.open:
                    self._begin(key, server, rule, breach)

    def _begin(self, key: str, server: str, rule: Rule, breach: Breach) -> None:
        clock, text = self.state.clock, breach.summary
        if breach.is_of_window:
            text = f"In {period(self.settings.alert_window)}, {text}"
        notice = Notice(clock, rule.title, rule.severity, server, breach.subject, text, breach.chain_id)
        self._open(key, rule.name, notice)

    def _rule_for(self, finding: Finding, time: float) -> Rule | None:
        rule = rule_for(finding, self.state.findings.long_calls_of(finding), self.settings)
        if rule and rule.severity == "warning":
            self._window.add_warning(finding, time)
        elif tells_of_polling(finding):
            self._window.add_polling(finding, time)
        return rule

    def _finding(self, time: float, finding: Finding, now: float) -> None:
        state = self.state
        state.findings.learn_from(finding)
        this_call = _key("hung_call", finding.server, finding.span_id)
        if finding.anomaly == "hung_call_resolved" and (hang := state.open.pop(this_call, None)):
            del self._kinds[this_call]
            self._resolve(hang, time, summary_of(finding))
        elif (rule := self._rule_for(finding, time)) and self._is_timely(time, now):
            # A crash or a violation is the server's, whichever tool was running.
            about = finding.label if "tool_name" in rule.by else finding.rule
            still_hangs = finding.anomaly == "hung_call"
            key = this_call if still_hangs else _key(finding.anomaly, finding.server, about)
            is_news = rule.severity == "critical" or state.findings.should_tell(
                _key(rule.name, finding.server, about),
                finding,
                self._is_busy(finding.server),
                self.settings.alert_window,
            )
            if key in state.open:
                state.open[key].count += 1
            elif is_news:
                told = rule.severity, finding.server, finding.label, summary_of(finding), finding.chain_id
                self._open(key, finding.anomaly, Notice(time, rule.title, *told))
            else:
                return
            state.open[key].ends = max(time, state.clock) + (DAY if still_hangs else self.settings.alert_window)

    def _is_busy(self, server: str) -> bool:
        return self._window.calls_in_day(server) >= _BUSY_FROM

    def _open(self, key: str, kind: str, notice: Notice) -> None:
        self.state.open[key], self._kinds[key] = _Incident(notice), kind
        self._notices.append(notice)

    def _close(self, key: str) -> None:
        incident, kind, window = self.state.open.pop(key), self._kinds.pop(key), period(self.settings.alert_window)
        if kind in _TESTED:
            self._resolve(incident, self.state.clock, _TESTED[kind].ending.replace("WINDOW", window))
        # Of a call whose end was never recorded nothing is known, and a busy server will not tell of the next time.
        elif kind != "hung_call" and not self._is_busy(incident.opening.server):
            times = "once" if incident.count == 1 else f"{incident.count:,} times"
            self._resolve(incident, self.state.clock, f"It happened {times}, and not again for {window}.")

    def _resolve(self, incident: _Incident, time: float, text: str) -> None:
        self._notices.append(msgspec.structs.replace(incident.opening, time=time, text=text, resolved=True))
