"""Servers that are down, and servers that only look so."""

from conversation import tool
from rules.world import DAY, HOUR, LENGTH, MINUTE, always, scenario

DOWN = "mcp-server-down"
EXPECTED = {"expect_up": True}


def _is_down(world, since, until=None):
    world.down, world.checked_at = (since, until), since + 110


def _proxy_loses_its_target(world, since, until):
    world.heartbeats(-HOUR, since - 1, tap="proxy")
    world.fails_to_answer(since, until, "unreachable", tap="proxy")
    world.heartbeats(until, LENGTH, tap="proxy")


# Each of these is one message.


@scenario(DOWN, says="killed or is frozen. In the 5m before, it served 5 users in 2 tenants")
def a_server_is_killed(world):
    world.heartbeats(-HOUR, 60)
    world.team(20)
    _is_down(world, 60)


@scenario(DOWN)
def a_process_is_paused(world):
    world.heartbeats(-HOUR, 60)
    world.heartbeats(400, LENGTH)
    world.write(400, "anomaly", anomaly="blocked_loop", severity="warning", summary="Blocked.", duration_ms=340_000)
    _is_down(world, 60, 400)


@scenario(DOWN, says="It was stopped")
def a_deployment_stops_a_server_and_starts_none(world):
    world.heartbeats(-DAY - HOUR, 60, stops=True)
    _is_down(world, 61)


@scenario(DOWN, settings=EXPECTED)
def a_new_server_that_is_expected_stops_for_a_while(world):
    world.heartbeats(0, 60, stops=True)
    world.heartbeats(400, LENGTH, instance="two")
    _is_down(world, 61, 400)


@scenario(DOWN, says="Its event loop is blocked by export at shop:export:7")
def the_event_loop_is_deadlocked(world):
    world.heartbeats(-HOUR, 60)
    world.fails_to_answer(65, LENGTH, "blocked_loop", noticed_after=10, tool_name="export", slow_at="shop:export:7")
    block = {"anomaly": "blocked_loop", "severity": "warning", "summary": "Blocked.", "duration_ms": 10_000}
    world.write(75, "anomaly", tool_name="export", **block)
    for n in range(3):
        world.write(125, "anomaly", anomaly="hung_call", severity="warning", summary="Hung.", tool_name=f"tool_{n}")
    _is_down(world, 65)


@scenario(DOWN, says="The proxy cannot connect to it")
def the_target_of_an_idle_proxy_dies(world):
    _proxy_loses_its_target(world, 70, 600)
    _is_down(world, 70, 600)


@scenario(DOWN, says="It has hit 7 users in 1 tenant", settings={"slo": 0.99})
def the_target_of_a_busy_proxy_dies_and_every_tool_fails(world):
    _proxy_loses_its_target(world, 70, 400)
    world.cannot_reach(70, 400, every=1, method="tools/call")
    for n in range(3):
        world.agent(1).works(20, 3, f"tool_{n}")
        world.agent(401).works(60, 3, f"tool_{n}")
    _is_down(world, 70, 400)


@scenario(DOWN, says="Clients cannot connect")
def a_gateway_answers_every_handshake_with_502(world):
    world.heartbeats(-HOUR, LENGTH, tap="proxy")
    world.cannot_reach(60, 400, every=10)
    world.agent(405).handshake()
    _is_down(world, 60, 405)


@scenario(DOWN, says="Clients cannot list its tools")
def handshakes_work_and_every_listing_fails(world):
    world.heartbeats(-HOUR, LENGTH)
    for at in range(60, LENGTH, 40):
        (agent := world.agent(at)).handshake()
        agent.ask("tools/list").error(-32603, "Internal error")
    _is_down(world, 60)


@scenario(DOWN, says="No call is answered")
def the_target_of_a_proxy_is_paused_and_still_accepts_connections(world):
    world.heartbeats(-HOUR, LENGTH, tap="proxy")
    for n in range(6):
        (agent := world.agent(60 + 3 * n)).call(f"tool_{n % 2}", n=n)
        for _ in range(16):
            agent.wait(5)
    _is_down(world, 60)


@scenario(DOWN, says="It exits before it answers its client")
def a_stdio_server_cannot_start(world):
    for at in (60, 62, 70):
        (agent := world.agent(at)).ask("initialize")
        agent.die(1, "ModuleNotFoundError: No module named 'shop'")
    _is_down(world, 60)


@scenario(DOWN)
def a_stdio_server_never_answers_its_handshake(world):
    hello = (agent := world.agent(60)).ask("initialize")
    for _ in range(12):
        agent.wait(5)
    hello.cancel()
    agent.leave()
    _is_down(world, 60)


@scenario(DOWN, says="It keeps restarting")
def a_server_crashes_soon_after_each_start(world):
    world.heartbeats(-HOUR, 60)
    for at in range(70, 600, 10):
        world.heartbeats(at, at, instance=f"at-{at}")
    world.heartbeats(600, LENGTH, instance="mended")
    world.down, world.checked_at = (65, 600), 180


@scenario(DOWN, says="It keeps restarting")
def the_target_of_a_proxy_keeps_crashing(world):
    world.heartbeats(-HOUR, 59, tap="proxy")
    for at in range(60, 600, 20):
        world.fails_to_answer(at, at + 15, "unreachable", tap="proxy")
        world.heartbeats(at + 15, at + 15, tap="proxy")
    world.heartbeats(625, LENGTH, tap="proxy")
    _is_down(world, 60, 595)


@scenario(DOWN, says="It answers the probe with HTTP 503")
def only_the_probe_fails(world):
    world.heartbeats(-HOUR, LENGTH)
    world.heartbeats(-HOUR, 60, tap="probe")
    world.fails_to_answer(70, 400, "http_503", tap="probe")
    world.heartbeats(400, LENGTH, tap="probe")
    _is_down(world, 70, 400)


@scenario(DOWN)
def the_server_its_proxy_and_its_probe_all_show_one_outage(world):
    world.heartbeats(-DAY - HOUR, 60, stops=True)
    world.heartbeats(400, LENGTH, instance="two")
    _proxy_loses_its_target(world, 62, 402)
    world.fails_to_answer(70, 405, "unreachable", tap="probe")
    world.heartbeats(405, LENGTH, tap="probe")
    world.cannot_reach(62, 400, every=10)
    _is_down(world, 61, 405)


@scenario(DOWN, says="nothing has been recorded from it", check=None, settings=EXPECTED)
def an_expected_server_never_starts(world):
    world.write(1, "log", level="info", logger="shop")


@scenario("mcp-host-silent", check=None, only_stack=True)
def a_further_host_stops_shipping(world):
    world.heartbeats(-HOUR, 60)
    world.heartbeats(-HOUR, 60, tap="shipper")
    world.down = 60, None


@scenario(DOWN, says="Open sessions still get answers")
def new_clients_cannot_connect_while_old_sessions_work(world):
    world.heartbeats(-HOUR, LENGTH, tap="proxy")
    world.agent().works(200, 3)
    world.cannot_reach(60, 400, every=10)
    world.agent(405).handshake()
    _is_down(world, 60, 405)


@scenario(DOWN, says="No call is answered")
def every_thread_of_the_pool_is_taken_and_handshakes_still_work(world):
    world.heartbeats(-HOUR, LENGTH)
    for n in range(20):
        (agent := world.agent(60 + 5 * n)).handshake()
        agent.call(f"tool_{n % 3}", n=n)
        for _ in range(14):
            agent.wait(5)
    _is_down(world, 60)


@scenario(DOWN, says="Its tool list has become empty")
def a_release_lists_no_tools(world):
    world.heartbeats(-HOUR, LENGTH)
    world.agent().works(3)
    for at in range(60, 400, 20):
        world.agent(at).lists()
    world.agent(400).lists(tool("query_db"))
    _is_down(world, 60, 400)


# These are not outages, and other rules still count.


@scenario("mcp-error-rate", says="Leading cause: upstream")
def one_replica_behind_a_gateway_answers_502_for_good(world):
    world.heartbeats(-HOUR, LENGTH, tap="proxy")
    world.cannot_reach(60, 400, every=3, method="tools/call")
    world.agent(1.5).works(400, 1, "tool_0")
    world.checked_at = 300


@scenario(DOWN, "mcp-error-rate")
def a_tool_fails_while_only_the_probes_credentials_are_wrong(world):
    world.heartbeats(-HOUR, LENGTH)
    world.fails_to_answer(-HOUR, LENGTH, "credentials_refused", tap="probe")
    world.agent(200).works(100, 2, fails=lambda n: n % 2)
    world.checked_at = 400


@scenario("mcp-recorder-gap", says="passes its probe")
def a_recorder_goes_silent_while_its_server_passes_the_probe(world):
    world.heartbeats(-HOUR, 60)
    world.heartbeats(-HOUR, LENGTH, tap="probe")


@scenario("mcp-error-rate")
def a_tool_fails_just_after_a_restart(world):
    _proxy_loses_its_target(world, 70, 90)
    world.crowd(20, at=95, fails=always)
    world.checked_at = 120


# These tell nobody.


@scenario()
def a_developers_trial_stops_in_an_orderly_way(world):
    world.heartbeats(-DAY - HOUR, -DAY, stops=True, instance="yesterday")
    world.heartbeats(-HOUR, 60, stops=True)
    world.checked_at = 500


@scenario(settings={"expect_up": False})
def a_server_that_scales_to_zero_stops(world):
    world.heartbeats(-DAY - HOUR, 60, stops=True)
    world.checked_at = 500


@scenario(settings=EXPECTED)
def a_restart_takes_80_seconds_under_a_probe(world):
    world.heartbeats(-HOUR, 60, stops=True)
    world.fails_to_answer(62, 145, "unreachable", tap="probe")
    world.heartbeats(141, LENGTH, instance="two")
    world.heartbeats(145, LENGTH, tap="probe")
    world.checked_at = 140


@scenario()
def the_target_of_a_busy_proxy_restarts(world):
    _proxy_loses_its_target(world, 70, 100)
    world.cannot_reach(70, 100, every=1, method="tools/call")
    world.cannot_reach(70, 100)
    for n in range(3):
        world.agent(1).works(20, 3, f"tool_{n}")
        world.agent(101).works(20, 3, f"tool_{n}")
    world.checked_at = 170


@scenario(settings={"slo": 0.999})
def calls_succeed_after_a_restart_before_the_proxy_says_so(world):
    _proxy_loses_its_target(world, 70, 110)
    world.cannot_reach(70, 100, every=1, method="tools/call")
    for n in range(3):
        world.agent(1).works(20, 3, f"tool_{n}")
        world.agent(101).works(60, 1, f"tool_{n}")
    world.checked_at = 170


@scenario()
def a_gateway_restarts_and_only_old_sessions_go_on(world):
    world.heartbeats(-HOUR, LENGTH, tap="proxy")
    world.agent().works(20, 3)
    world.cannot_reach(70, 120)
    world.agent(121).works(100, 3)
    world.checked_at = 300


@scenario()
def clients_fail_during_a_restart_and_do_not_come_back(world):
    _proxy_loses_its_target(world, 70, 90)
    world.cannot_reach(70, 90)
    world.checked_at = 200


@scenario(settings=EXPECTED)
def three_replicas_restart_in_turn(world):
    for n in range(3):
        world.heartbeats(-HOUR, 60 + 30 * n, stops=n != 1, instance=f"old-{n}")
        world.heartbeats(80 + 30 * n, LENGTH, instance=f"new-{n}")
    world.checked_at = 190


@scenario(settings=EXPECTED)
def one_of_three_replicas_dies(world):
    for n in range(3):
        world.heartbeats(-HOUR + n, LENGTH if n else 60, instance=f"replica-{n}")


@scenario(settings=EXPECTED)
def workers_are_recycled_every_20_seconds(world):
    for at in range(0, LENGTH, 20):
        world.heartbeats(at, at + 18, stops=True, instance=f"at-{at}")
        world.agent(at + 5).works(1)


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
def a_stdio_server_takes_40_seconds_to_start(world):
    hello = (agent := world.agent(60)).ask("initialize")
    for _ in range(8):
        agent.wait(5)
    hello.result({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "shop", "version": "1"}})
    agent.leave()
    world.checked_at = 300


@scenario()
def one_handshake_fails_on_an_idle_service(world):
    world.heartbeats(-HOUR, LENGTH, tap="proxy")
    world.cannot_reach(60, 61)
    world.checked_at = 200


@scenario()
def a_server_has_resources_and_no_tools(world):
    (agent := world.agent(60)).handshake()
    agent.ask("tools/list").error(-32601, "Method not found")
    world.checked_at = 200


@scenario()
def listings_come_in_sessions_that_have_expired(world):
    world.heartbeats(-HOUR, LENGTH, tap="proxy")
    expired = {"outcome": "transport_error", "is_error": True, "cause": "not_found", "blame": "server"}
    for n in range(5):
        world.write(60 + n, "rpc", method="tools/list", sender="client", request_id=f"{n}", **expired)
    world.checked_at = 200


@scenario()
def the_probe_stops_with_watch(world):
    world.heartbeats(-DAY - HOUR, 60, stops=True, tap="probe")
    world.checked_at = 500
