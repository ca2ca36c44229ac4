"""Traffic that an operator meets, each with the alerts that it must give. outage_scenarios.py has more."""

import json

from conversation import MODERN, tool
from mcpsight.record.detectors.loop import Loops
from mcpsight.record.protocol.session import Origin, Session
from rules.world import HOUR, MINUTE, NOT_FOUND, UPSTREAM, always, scenario

# What must be told.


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


@scenario("mcp-error-rate", "mcp-latency-p95")
def an_incident_comes_again_hours_later(world):
    world.history()
    for at in (-3 * HOUR, 1):
        world.crowd(200, at=at, fails=lambda n: n % 3 == 0, seconds=7)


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


def _loops(world, at, user=None):
    agent = world.agent(at)
    agent.by(user)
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


@scenario("mcp-error-rate", says="Leading cause: bad_request")
def the_servers_own_fault_reads_like_the_callers(world):
    for n in range(40):
        if n % 4:
            _mistake(world, n, error_group="same")
        else:
            world.agent(1 + n).works(1)


def _mistake(world, n, **more):
    failed = {"direction": "error", "tool_name": "query_db", "cause": "bad_request", "blame": "caller"}
    world.write(1 + n, "call", **{"span_id": f"{n}", "args_hash": f"{n}", "duration_ms": 5, **failed, **more})


@scenario("mcp-error-rate")
def the_servers_configuration_is_missing(world):
    world.agent().works(40, fails=lambda n: n % 4, error="Invalid configuration: DATABASE_URL is missing")


@scenario("mcp-caller-errors")
def files_that_used_to_exist_are_missing_for_everybody(world):
    world.history(name="read_file")
    for n in range(20):
        world.agent(1 + n).takes(0.1, "read_file", path=f"/srv/f{n}.txt").fails(f"No such file: /srv/f{n}.txt")


@scenario("mcp-error-rate", says="It hits 2 users in 2 tenants, of 5 who called. Raised at billing:charge:12")
def a_bug_hits_some_users(world):
    for n in range(30):
        agent = world.agent(1 + n / 10)
        agent.by(f"user-{n % 5}", f"tenant-{n % 5 % 2}")
        call = agent.takes(0.01)
        call.raises("KeyError", "price", stack=["billing:charge:12"]) if n % 5 < 2 else call.returns()


@scenario("mcp-error-rate", says="It hits only 1 user, and not the 4 others who called")
def one_users_token_has_expired(world):
    world.team(30, fails=lambda n: n % 5 == 0)


@scenario("mcp-latency-p95", says="80% of slow calls wait in httpx, at billing:fetch_rate:52")
def an_upstream_is_slow(world):
    for n in range(10):
        place = ("billing:fetch_rate:52", "httpx") if n % 5 else ("billing:save:9", "sqlite3")
        world.agent().takes(6).waits_at(*place).returns()


@scenario("mcp-latency-p95")
def a_tool_is_slow_for_all_and_one_agent_polls_it(world):
    _polls(world, 40, "job_status", "running", 6.1, 1)
    world.crowd(20, at=20, name="job_status", seconds=6.1)


@scenario("mcp-blocked-loop", says="at shop:export:7")
def a_tool_blocks_the_event_loop_and_the_others_only_wait(world):
    world.agent().takes(8, "export").blocks_loop(8, "shop:export:7").returns()
    for n in range(20):
        world.write(9, "call", direction="response", tool_name="a", span_id=f"{n}", duration_ms=8020, blocked_ms=8000)


def _many_users_loop(world, users):
    world.team(20, at=-10 * MINUTE)
    for n in range(users):
        _loops(world, 1 + 20 * n, f"user-{n}")


@scenario("mcp-loop", says="It has hit 3 users")
def a_loop_reaches_three_of_many_users(world):
    _many_users_loop(world, 3)


@scenario("mcp-large-reply")
def a_tool_gives_large_replies_again_and_again(world):
    for at in (1, 15 * MINUTE, 30 * MINUTE):
        world.agent(at, large_reply=100).takes(0.1).returns("many words " * 200)


@scenario("mcp-budget-burn", says="the objective of 99.9% allows 0.1%", slo=0.999)
def a_few_failures_spend_a_strict_budget_fast(world):
    world.agent(-20 * MINUTE).works(500, 3, fails=lambda n: n > 100 and n % 25 == 0)


@scenario("mcp-budget-burn", settings={"slo": 0.998})
def a_budget_is_spent_slowly_for_hours(world):
    world.agent(-5 * HOUR).works(1000, 18.2, fails=lambda n: n % 50 == 49)


# What must wake nobody.


@scenario(slo=0.999)
def one_of_a_few_calls_fails_under_a_strict_objective(world):
    world.agent().works(12, 100, fails=lambda n: n in (3, 9))


@scenario()
def one_of_many_users_loops(world):
    _many_users_loop(world, 1)


@scenario()
def an_agent_looks_for_files_that_do_not_exist(world):
    world.history(name="read_file")
    for n in range(20):
        missing = {"tool_name": "read_file", "cause": "not_found", "agent_id": "one", "error_group": "same"}
        _mistake(world, n, repeats_argument=True, **missing)


@scenario()
def later_calls_show_that_an_unknown_error_is_the_callers(world):
    world.agent().works(20, 0.1)
    for n in range(8):
        _mistake(world, 3 + n / 10, cause="unknown", blame="server" if n < 5 else "caller", error_group="same")


@scenario()
def idle_connectors_ask_without_a_token(world):
    world.agent().works(1)
    for n in range(30):
        refused = {"outcome": "transport_error", "is_error": True, "error_type": "auth_rejected", "blame": "caller"}
        world.write(2 + n, "rpc", method="initialize", sender="client", request_id=f"{n}", anonymous=True, **refused)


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
def old_traffic_is_imported(world):
    for n in range(20):
        world.write(n, "call", direction="error", tool_name="a", span_id=f"{n}", duration_ms=9000, history=True)
    world.write(5, "anomaly", anomaly="crash", severity="critical", summary="Long ago.", history=True)
