"""Traffic that an operator meets, made by the real core, each with the alerts that it must and may give.

Times are seconds from the moment at which the alerts are switched on. What lies before that is a tool's history.
"""

import asyncio
import json
import os
import tempfile
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from unittest import mock

from aiohttp import web

from conversation import MODERN, Talk, tool
from mcpsight.events import Moment
from mcpsight.record.detectors.loop import Loops
from mcpsight.record.protocol.session import Origin, Session
from proxy import rig

MINUTE, HOUR = 60, 3600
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


def scenario(*alerts, check="the same", says="", only_stack=False, **limits):
    def add(play):
        failing = sorted(set(alerts)) if check == "the same" else check
        SCENARIOS[play.__name__] = Scenario(play, sorted(alerts), failing, says, limits, only_stack)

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


def _time(entry):
    return entry[0]


def always(_):
    return True


# The outages.


@scenario("mcp-error-rate", says="Leading cause: denied")
def every_call_returns_an_unflagged_401(world):
    for n in range(40):
        world.agent(1 + 3 * n).takes(0.1).returns(json.dumps({"ok": False, "status": 401}))


@scenario("mcp-auth-rejected", says="requests were turned away")
def auth_rejects_every_request(world):
    world.behind_proxy([401] * 80)


@scenario("mcp-auth-rejected")
def auth_breaks_on_a_busy_server(world):
    world.behind_proxy([200] * 60 + [401] * 40)


@scenario("mcp-server-down", says="no stop")
def a_server_is_killed(world):
    world.heartbeats(-HOUR, 60)
    world.checked_at = 60 + 3 * MINUTE


@scenario("mcp-host-silent", check=None, only_stack=True)
def a_further_host_stops_shipping(world):
    world.heartbeats(-HOUR, 60)
    world.heartbeats(-HOUR, 60, tap="shipper")


def _sixteen_calls(world, error):
    for n in range(16):
        world.agent(1 + n).works(1, name=f"tool_{n % 8}", fails=lambda _, n=n: n >= 7, error=error)


@scenario("mcp-server-error-rate", says="Leading cause: upstream")
def failures_are_spread_over_many_tools(world):
    _sixteen_calls(world, UPSTREAM)


@scenario("mcp-error-rate", says="5 calls in a row failed, over 30m. Leading cause: upstream")
def a_rare_tool_fails_five_times_running(world):
    world.crowd(2, at=-10 * MINUTE, every=10 * MINUTE, fails=lambda n: n == 0)
    world.crowd(5, at=30, every=7.5 * MINUTE, fails=always)


@scenario("mcp-latency-p95", says="more than 4 times the 200 ms of the day before")
def p95_goes_from_200_ms_to_3_s(world):
    world.history(0.2)
    world.agent().works(60, 4, seconds=3)


@scenario("mcp-read-errors", says="requests failed")
def reads_of_resources_fail(world):
    agent = world.agent()
    for n in range(15):
        agent.ask("resources/read", {"uri": f"file:///{n}"}).error(-32002, "Resource not found")
        agent.wait(1)


@scenario("mcp-crash", check=None)
def a_crash_comes_20_minutes_late(world):
    world.agent(-10 * MINUTE).die()
    world.late_by = 20 * MINUTE


@scenario("mcp-error-rate", says="In the day before, 3.0% of 100 failed")
def a_healthy_tool_begins_to_fail(world):
    world.history(fails=lambda n: n % 40 == 0)
    world.agent().works(100, 2, fails=lambda n: n % 3 == 0)


@scenario("mcp-error-rate")
def a_tool_has_failed_every_call_for_hours(world):
    world.crowd(100, at=-6 * HOUR, every=2 * MINUTE, fails=always)
    world.crowd(20, fails=always)


@scenario("mcp-caller-errors", says="Leading cause: not_found")
def nearly_every_call_is_the_callers_mistake(world):
    world.crowd(20, fails=lambda n: n != 15, error=NOT_FOUND)


@scenario("mcp-error-rate", alert_error_rate=0.15)
def a_limit_on_failures_that_the_user_set_holds_against_a_habit(world):
    world.history(fails=lambda n: n % 4 == 0)
    world.agent().works(40, fails=lambda n: n % 4 == 0)


@scenario("mcp-latency-p95", alert_p95=10)
def a_limit_on_time_that_the_user_set_holds_against_a_habit(world):
    world.history(12)
    world.agent().works(12, 12, seconds=12)


@scenario("mcp-error-rate")
def a_tool_past_the_2000th_fails_every_time(world):
    agent = world.agent(loop_count=1000)
    agent.lists(*(tool(f"tool_{n}") for n in range(2200)))
    for n in range(2200):
        agent.works(1, 0.01, f"tool_{n}", seconds=0)
    agent.works(12, name="tool_2199", fails=always)


@scenario("mcp-recorder-gap", says="100,000 events")
def the_recorder_drops_events(world):
    world.write(5, "gap", dropped=100_000, reason="the disk was slow")


@scenario("mcp-other-finding", "mcp-critical-finding")
def findings_are_of_kinds_that_are_not_known(world):
    for severity in ("info", "warning", "critical"):
        world.write(5, "anomaly", anomaly=f"new_{severity}", severity=severity, summary="Something new.")


def _loops(world, at):
    agent = world.agent(at)
    for _ in range(3):
        agent.takes(0.1, sql="the same").returns("the same rows")


@scenario("mcp-loop")
def agents_loop_now_and_then_on_a_busy_server(world):
    for at in range(1, 40 * MINUTE, 4 * MINUTE):
        _loops(world, at)


@scenario("mcp-loop", "mcp-finding-spread", says="agents had a loop finding")
def a_loop_spreads(world):
    _loops(world, 1)
    for n in range(12):
        _loops(world, 20 * MINUTE + 5 * n)


@scenario("mcp-crash", "mcp-crash")
def each_crash_notifies(world):
    for at in (1, 30 * MINUTE):
        world.agent(at).die()


def _polls(world, seconds, name, answer, blocks, pause):
    agent = world.agent()
    while agent.now < seconds:
        agent.takes(blocks, name, job=7).returns(answer)
        agent.wait(pause)


@scenario("mcp-loop", check=None)
def a_poll_goes_on_unreasonably_long(world):
    _polls(world, 40 * MINUTE, "job_status", "running", 0.1, 3)


def _takes_long(world, at, seconds):
    call = (agent := world.agent(at)).call("ask_a_person", n=at)
    for _ in range(0, seconds, 5):
        agent.wait(5)
    return call


@scenario("mcp-hang")
def a_tool_that_waits_for_a_person_hangs_far_longer(world):
    for hours in (50, 40, 30):
        _takes_long(world, -hours * HOUR, 90).returns()
    _takes_long(world, 1, 600).cancel()


@scenario("mcp-hang")
def a_tool_that_always_hangs_never_becomes_normal(world):
    for hours in (50, 40, 30):
        _takes_long(world, -hours * HOUR, 90).cancel()
    _takes_long(world, 1, 90).cancel()


# What must wake nobody.


@scenario()
def the_callers_mistakes_are_spread_over_many_tools(world):
    _sixteen_calls(world, NOT_FOUND)


@scenario()
def an_agent_mistypes_two_arguments_in_ten_calls(world):
    agent = world.agent()
    agent.lists(tool("search", properties={"query": {"type": "string"}}, required=["query"]))
    for n in range(10):
        agent.takes(1, "search", q=n).fails() if n % 5 == 0 else agent.takes(1, "search", query=str(n)).returns()


@scenario()
def some_lookups_find_nothing(world):
    world.agent().works(100, fails=lambda n: n % 20 in (0, 7, 14), error=NOT_FOUND)


@scenario()
def old_good_calls_leave_the_window(world):
    world.agent().works(40, 0.5)
    world.agent(200).works(10, fails=lambda n: n % 5 == 0)
    world.checked_at = 340


@scenario()
def old_fast_calls_leave_the_window(world):
    world.agent().works(100, 0.2)
    world.agent(200).works(10).works(2, seconds=10)
    world.checked_at = 340


@scenario()
def a_status_tool_answers_running(world):
    _polls(world, 4 * MINUTE, "job_status", "running", 0.1, 3)


@scenario()
def a_wait_tool_blocks_and_says_no_change(world):
    world.history(25, name="wait_for_change")
    _polls(world, 8 * MINUTE, "wait_for_change", "no change", 25, 0.5)


@scenario()
def a_wait_tool_is_used_for_the_first_time(world):
    _polls(world, 8 * MINUTE, "wait_for_change", "no change", 25, 0.5)


@scenario()
def stateless_clients_share_a_token(world):
    agent, origin = world.agent(), Origin("shared", "proxy", "http")
    agent.session = Session(agent.server, origin, Loops(agent.server, origin), agent.at)
    for _ in range(4):
        agent.call("whoami", request_id=1).returns("the shop")


@scenario()
def a_401_and_an_expired_session_are_retried_with_success(world):
    world.behind_proxy([200, 401, *[200] * 5, 404, *[200] * 6])


@scenario()
def an_older_server_exits_on_the_discover_probe(world):
    for at in (1, 600):
        probed = world.agent(at)
        probed.ask("server/discover", {"_meta": MODERN})
        probed.die()
        world.agent(at + 1).handshake()


@scenario()
def required_comes_in_another_order(world):
    agent = world.agent()
    for required in (["a", "b"], ["b", "a"], ["a", "b"]):
        agent.lists(tool("search", properties={"a": {}, "b": {}}, required=required))


@scenario()
def a_tool_has_always_taken_20_s(world):
    world.history(20)
    world.crowd(40, every=5, seconds=20)


@scenario()
def a_tool_has_always_waited_for_a_person(world):
    for hours, seconds in ((50, 70), (40, 200), (30, 90)):
        _takes_long(world, -hours * HOUR, seconds).returns()
    _takes_long(world, 1, 240).returns()


@scenario()
def a_tool_has_always_failed_one_call_in_five(world):
    world.history(fails=lambda n: n % 5 == 0)
    world.agent().works(100, 2, fails=lambda n: n % 5 == 0)


@scenario(alert_error_rate=1, alert_p95=10)
def a_tool_stays_within_the_limits_that_the_user_set(world):
    world.history(0.2)
    world.crowd(30, every=10, seconds=3, fails=always)


@scenario()
def a_server_stops_and_starts_in_an_orderly_way(world):
    world.heartbeats(-HOUR, 60, stops=True)
    world.heartbeats(600, 900, stops=True, instance="two")
    world.checked_at = 500


@scenario()
def a_killed_worker_is_replaced(world):
    world.heartbeats(-HOUR, 60)
    world.heartbeats(70, LENGTH, instance="two")


@scenario()
def a_laptop_sleeps(world):
    world.heartbeats(-HOUR, 60)
    world.asleep = (70, 30 * MINUTE)
    world.heartbeats(30 * MINUTE + 25, LENGTH)


@scenario()
def old_traffic_is_imported(world):
    for n in range(20):
        world.write(n, "call", direction="error", tool_name="a", span_id=f"{n}", duration_ms=9000, history=True)
    world.write(5, "anomaly", anomaly="crash", severity="critical", summary="Long ago.", history=True)
