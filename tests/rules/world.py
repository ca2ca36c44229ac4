"""What a scenario is written with: one server, whose traffic the real core records.

Times are seconds from the moment at which the alerts are switched on. What lies before that is a tool's history.
"""

import asyncio
import json
import os
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from unittest import mock

from aiohttp import web

from conversation import Talk
from mcpsight.events import Moment
from proxy import rig

MINUTE, HOUR, DAY = 60, 3600, 86400
LENGTH = 45 * MINUTE
UPSTREAM, NOT_FOUND = "The upstream service answered 503 Service Unavailable", "Order not found"
SCENARIOS = {}
_numbers = count(1)


@dataclass
class Scenario:
    play: object
    alerts: list
    """The ids of the rules that notify, once for each message."""
    check: object
    """The ids that `check` fails with when the traffic ends, or None where it does not apply."""
    says: str
    limits: dict = field(default_factory=dict)
    only_stack: bool = False
    settings: dict = field(default_factory=dict)
    """For the server's own table."""


def scenario(*alerts, check="the same", says="", only_stack=False, settings=None, **limits):
    def add(play):
        failing = sorted(set(alerts)) if check == "the same" else check
        SCENARIOS[play.__name__] = Scenario(play, sorted(alerts), failing, says, limits, only_stack, settings or {})

    return add


class Agent(Talk):
    def takes(self, seconds, name="query_db", **arguments):
        call = self.call(name, **(arguments or {"n": next(_numbers)}))
        self.wait(seconds)
        return call

    def works(self, calls, every=1.0, name="query_db", seconds=0.05, fails=lambda n: False, error=UPSTREAM):
        for n in range(calls):
            call = self.takes(seconds, name)
            call.fails(error) if fails(n) else call.returns(f"row {n}")
            self.wait(max(0, every - seconds))
        return self


class World:
    """One scenario's server, which has the scenario's name."""

    def __init__(self, name, start):
        self.name, self.start = name, start
        self.late_by, self.asleep, self.checked_at = 0, (0, 0), None
        self.down = None
        """From when until when it is down, with None for an outage that does not end."""
        self._agents, self._written = [], []

    def agent(self, at=1, **options):
        number = next(_numbers)
        agent = Agent(start=self.start + at, server=self.name, session_id=f"s{number}", agent=f"a{number}", **options)
        self._agents.append(agent)
        return agent

    def crowd(self, calls, at=1, every=1.0, fails=lambda n: False, **how):
        """Each call is another agent's, so that failures are no loop."""
        for n in range(calls):
            self.agent(at + n * every).works(1, fails=lambda _, n=n: fails(n), **how)

    def history(self, seconds=0.05, fails=lambda n: False, **how):
        self.agent(-6 * HOUR).works(100, 3 * MINUTE, seconds=seconds, fails=fails, **how)

    def write(self, at, event, **fields):
        stamp = Moment(self.start + at, 0).timestamp
        self._written.append({"v": 1, "timestamp": stamp, "server": self.name, "event": event, **fields})

    def heartbeats(self, since, until, stops=False, instance="one", tap="instrument"):
        beat = {"instance": instance, "interval_s": 30, "tap": tap}
        for at in range(since, until + 1, 30):
            self.write(at, "heartbeat", phase="alive", **beat)
        if stops:
            self.write(until + 1, "heartbeat", phase="stopped", **beat)

    def fails_to_answer(self, since, until, reason, instance="one", tap="instrument", noticed_after=0, **more):
        beat = {"instance": instance, "interval_s": 30, "tap": tap, "phase": "failing", "reason": reason, **more}
        for at in range(since + noticed_after, until, 30):
            self.write(at, "heartbeat", duration_ms=1000 * (at - since), **beat)

    def cannot_reach(self, since, until, every=2, method="initialize"):
        """What a proxy records of requests to a target that is gone."""
        lost = {"outcome": "transport_error", "is_error": True, "error_type": "transport_error", "duration_ms": 1}
        lost |= {"cause": "upstream", "blame": "server", "error_group": "refused"}
        for at in range(since, until, every):
            who = {"user": f"user-{at % 7}", "tenant": "acme", "request_id": str(next(_numbers))}
            if method == "tools/call":
                self.write(at, "call", direction="error", tool_name=f"tool_{at % 3}", **who, **lost)
            else:
                self.write(at, "rpc", method=method, sender="client", **who, **lost)

    def team(self, calls, at=1, every=1.0, users=5, fails=lambda n: False, **how):
        """Its users take turns, and belong to two tenants."""
        for n in range(calls):
            agent = self.agent(at + n * every, transport="http")
            agent.by(f"user-{n % users}", f"tenant-{n % users % 2}")
            agent.works(1, fails=lambda _, n=n: fails(n), **how)

    def behind_proxy(self, statuses):
        """A real proxy records one request for each status that the server answers with."""

        async def serve(request):
            status = answers.pop(0)
            return await rig.answer(request) if status == 200 else web.Response(status=status)

        async def ask():
            async with rig.scripted(serve, "--name", self.name) as proxy:
                for n, _ in enumerate(statuses):
                    await proxy.ask(rig.call(request_id=n, arguments={"n": n}), headers=rig.SESSION)
                return await asyncio.to_thread(proxy.stop)

        answers = list(statuses)
        with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, MCPSIGHT_HOME=home):
            recorded = asyncio.run(ask())
        for n, event in enumerate(recorded):
            self._written.append(event | {"timestamp": Moment(self.start + 1 + n / 4, 0).timestamp})

    @property
    def events(self):
        every = [*self._written, *(event for agent in self._agents for event in agent.events)]
        return sorted(((datetime.fromisoformat(event["timestamp"]).timestamp(), event) for event in every), key=_time)


def append(logs, entries):
    logs.mkdir(parents=True, exist_ok=True)
    days = defaultdict(list)
    for at, event in entries:
        days[f"tools_{datetime.fromtimestamp(at, UTC):%Y%m%d}.jsonl"].append(json.dumps(event) + "\n")
    for name, lines in days.items():
        with (logs / name).open("a") as file:
            file.writelines(lines)


def _time(entry):
    return entry[0]


def always(_):
    return True
