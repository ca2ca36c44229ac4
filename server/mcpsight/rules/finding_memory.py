"""Which findings are worth a message: not a tool's habit, one agent's affair on a shared server, or a repeat."""

from bisect import bisect, bisect_left
from typing import NamedTuple

import msgspec

from mcpsight.events import SessionEvent
from mcpsight.model.findings import Finding
from mcpsight.rules.figures import DAY, HOUR, Spread
from mcpsight.rules.findings import HANGS, rule_of
from mcpsight.rules.limits import limit_for
from mcpsight.rules.rule import Rule
from mcpsight.settings import Settings

WEEK = 7 * DAY
MOST_CALLERS = 10
"""More than this many users or agents need not be remembered to know that a server is shared."""
_MANY_USERS, _MANY_REMOTE_AGENTS = 3, 5
_SPREAD_TO = 3
ONE_AGENTS_AFFAIR = ("loop", "large_reply")
_ONCE_A_WEEK = "large_reply"
_FEWEST_LONG_CALLS, _LONG_CALLS_KEPT, _OVER_LONGEST = 3, 100, 2
_MOST_SIGHTINGS = 5000


class Sighting(NamedTuple):
    time: float
    victim: str
    is_user: bool
    tenant: str


def sighting_of(finding: Finding) -> Sighting:
    victim = finding.user or finding.agent_id or finding.session_id or ""
    return Sighting(finding.time, victim, bool(finding.user), finding.tenant or "")


class Audience(msgspec.Struct):
    """Who calls one server: when each of its latest users and agents last did."""

    users: dict[str, float] = {}
    agents: dict[str, float] = {}
    is_local: bool = False
    """It runs over stdio, where one person can have several agents."""

    def add(self, user: str | None, agent: str | None, time: float) -> None:
        seen, name = (self.users, user) if user else (self.agents, agent)
        if name and time > seen.get(name, 0):
            seen[name] = time
            if len(seen) > 4 * MOST_CALLERS:
                for oldest in sorted(seen, key=seen.__getitem__)[:-MOST_CALLERS]:
                    del seen[oldest]

    def add_session(self, event: SessionEvent) -> None:
        self.is_local = event.transport == "stdio" or event.source is not None

    def is_many(self, time: float) -> bool:
        if sum(last > time - DAY for last in self.users.values()) >= _MANY_USERS:
            return True
        within, many = (HOUR, MOST_CALLERS) if self.is_local else (DAY, _MANY_REMOTE_AGENTS)
        return sum(last > time - within for last in self.agents.values()) >= many


class ServerFindings(msgspec.Struct):
    """One server's earlier findings."""

    audience: Audience = msgspec.field(default_factory=Audience)
    sightings: dict[str, dict[str, list[Sighting]]] = {}
    """Warnings, by kind and tool, in order of time."""
    long_calls: dict[str, list[tuple[float, float]]] = {}
    """By tool, calls that were taken for hung and then succeeded: when each ended, and how long it took."""

    def add(self, finding: Finding, settings: Settings) -> Rule | None:
        """The rule under which the finding would notify a person, if any. Adding it again changes nothing."""
        tool = finding.label or ""
        if finding.anomaly == "hung_call_resolved" and finding.outcome == "ok":
            calls = {*self.long_calls.get(tool, ()), (finding.time, finding.duration_ms or 0)}
            self.long_calls[tool] = sorted(calls)[-_LONG_CALLS_KEPT:]
        if finding.history or not finding.is_above_info or self._is_habit(finding, settings):
            return None
        rule = rule_of(finding.anomaly, finding.severity)
        if rule.severity == "warning":
            found = self.sightings.setdefault(finding.anomaly, {}).setdefault(tool, [])
            sighting = sighting_of(finding)
            if found[(place := bisect_left(found, sighting)) : place + 1] != [sighting]:
                found.insert(place, sighting)
                del found[:-_MOST_SIGHTINGS]
            if finding.anomaly in ONE_AGENTS_AFFAIR and self.audience.is_many(finding.time):
                return rule if len({each.victim for each in self.like(finding)}) >= _SPREAD_TO else None
        return rule

    def _is_habit(self, finding: Finding, settings: Settings) -> bool:
        if finding.anomaly not in HANGS or finding.severity == "critical":
            return False
        took = [took for ended, took in self.long_calls.get(finding.label or "", ()) if ended > finding.time - WEEK]
        return (
            len(took) >= _FEWEST_LONG_CALLS
            and (finding.duration_ms or 0) <= _OVER_LONGEST * max(took)
            and not limit_for(settings, "hung_after", finding.server, finding.label).is_chosen
        )

    def like(self, finding: Finding) -> list[Sighting]:
        """Warnings of its kind on its tool within an hour of it."""
        found = self.sightings.get(finding.anomaly, {}).get(finding.label or "", [])
        return found[bisect(found, (finding.time - HOUR,)) : bisect(found, (finding.time + HOUR,))]

    def reach(self, start: float) -> dict[tuple[str, str | None], Spread]:
        """Of the warnings that came after `start`, and also before."""
        reach = {}
        for kind, by_tool in self.sightings.items():
            for tool, found in by_tool.items():
                if kind != _ONCE_A_WEEK and found[-1].time > start:
                    in_day, in_hour, in_window = (bisect(found, (start - ago,)) for ago in (DAY, HOUR, 0))
                    victims = len({each.victim for each in found[in_window:]})
                    reach[kind, tool or None] = Spread(victims, in_window - in_hour, in_window - in_day)
        return reach

    def forget_old(self, clock: float) -> bool:
        """True if nothing is left."""
        self.sightings = {
            kind: kept
            for kind, by_tool in self.sightings.items()
            if (kept := {tool: found for tool, found in by_tool.items() if found[-1].time > clock - DAY - HOUR})
        }
        for found in (found for by_tool in self.sightings.values() for found in by_tool.values()):
            del found[: bisect(found, (clock - DAY - HOUR,))]
        self.long_calls = {tool: calls for tool, calls in self.long_calls.items() if calls[-1][0] > clock - WEEK}
        return not (self.sightings or self.long_calls)


class Told(msgspec.Struct):
    """The last message about one kind of finding on one tool."""

    time: float
    agent: str | None = None
    has_hit_others: bool = False
    last_seen: float = 0
    span_id: str | None = None


def told_key(rule: Rule, server: str, about: str | None) -> str:
    return msgspec.json.encode([rule.name, server, about]).decode()


def is_news(told: dict[str, Told], rule: Rule, finding: Finding, is_busy: bool, episode: float) -> bool:
    """Notes the finding in `told`. One person's server tells of each episode, and any other of one in a day."""
    time = finding.time
    if rule.severity == "critical":
        # Each stretch of time has its own entry, so that a line that comes late or again is judged by its own time.
        here, before = (told_key(rule, finding.server, f"{time // episode - ago:.0f}") for ago in (0, 1))
        is_repeat = here in told or (before in told and time - told[before].last_seen < episode)
        entry = told.setdefault(here, Told(time))
        entry.last_seen = max(entry.last_seen, time)
        return not is_repeat
    # A violation is the server's, whichever tool was running.
    key = told_key(rule, finding.server, finding.label if "tool_name" in rule.labels else finding.rule)
    is_weekly = finding.anomaly == _ONCE_A_WEEK
    if (last := told.get(key)) and time - last.time < (WEEK if is_weekly else DAY):
        last.has_hit_others |= finding.agent_id != last.agent
        is_same_call = finding.span_id is not None and finding.span_id == last.span_id
        goes_on = is_same_call or time - max(last.time, last.last_seen) < episode
        last.last_seen = max(last.last_seen, time)
        if is_weekly or is_busy or last.has_hit_others or goes_on:
            return False
    told[key] = Told(time, finding.agent_id, span_id=finding.span_id)
    return True
