"""Reads the state that `watch` 0.1 and 0.2 left."""

import math

import msgspec

from mcpsight.rules import BY_NAME
from mcpsight.rules.alert import Alert
from mcpsight.rules.evaluator import Incident, Memory, State
from mcpsight.rules.finding_memory import Told, told_key
from mcpsight.rules.findings import rule_of
from mcpsight.rules.window import ServerMemory
from mcpsight.watch.alerts.notices import Notice
from mcpsight.watch.base import Progress

_RENAMED = {"server_silent": "server_down"}


class _OldIncident(msgspec.Struct):
    opening: Notice
    ends: float | None = None


class _OldFindings(msgspec.Struct):
    told: dict[str, Told] = {}
    long_calls: dict[str, dict[str, list[tuple[float, float]]]] = {}


class OldState(Progress, omit_defaults=True):
    began: float | None = None
    clock: int | None = None
    reads_backlog: bool = False
    open: dict[str, _OldIncident] = msgspec.field(default_factory=dict)
    findings: _OldFindings | None = None


def upgrade(old: OldState, memory: Memory, now: float) -> State:
    """Moves what `old` holds into the state that it returns, and into `memory`."""
    findings = old.findings or _OldFindings()
    state = State(old.began or now, old.clock or math.floor(now), old.reads_backlog, told=findings.told)
    for server, long_calls in findings.long_calls.items():
        memory.servers.setdefault(server, ServerMemory()).findings.long_calls = long_calls
    for key, incident in old.open.items():
        kind, _, about = msgspec.json.decode(key)
        notice, rule = incident.opening, BY_NAME.get(_RENAMED.get(kind, kind))
        if rule and not rule.tells_of_event:
            subject = {name: notice.tool for name in rule.labels if notice.tool and name in ("tool_name", "method")}
            alert = Alert(
                rule=rule.name,
                title=rule.title,
                severity=rule.severity,
                server=notice.server,
                tool_name=notice.tool,
                summary=notice.text,
                since=notice.time,
                labels={"server": notice.server} | subject,
            )
            state.incidents[alert.key] = Incident(alert, incident.ends)
        elif kind == "hung_call":
            # Its end must not be told as a new hang.
            key = told_key(rule_of(kind, notice.severity), notice.server, notice.tool)
            state.told.setdefault(key, Told(notice.time)).span_id = about
    old.began, old.clock, old.reads_backlog, old.open, old.findings = None, None, False, {}, None
    return state
