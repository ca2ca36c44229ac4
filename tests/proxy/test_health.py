"""What the proxy says of its target and its callers, beyond their calls."""

import asyncio
import socket
import threading

import pytest
from aiohttp import web

from programs import free_port, invoke, recorded, until
from proxy.rig import SESSION, answer, call, patched, proxying, scripted

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

QUICK = patched(
    "from mcpsight.record.taps.http import reachability as r; r.INTERVAL, r.INTERVAL_WHILE_FAILING = 0.2, 0.1"
)


def phases(home):
    return recorded(home).where(event="heartbeat").values("phase")


def test_heartbeats_follow_the_target_with_no_traffic_and_nothing_is_sent_to_it(home):
    port = free_port()
    with proxying(f"http://127.0.0.1:{port}/mcp", command=QUICK):
        until(lambda: phases(home) == ["failing"])
        with socket.create_server(("127.0.0.1", port)) as listener, listener.accept()[0] as connection:
            assert connection.recv(100) == b""
            until(lambda: phases(home) == ["failing", "alive"])
        until(lambda: phases(home) == ["failing", "alive", "failing"])

    assert recorded(home).where(phase="failing").values("reason") == ["unreachable"] * 2


def test_a_port_forwarder_with_nothing_behind_it_is_no_live_target(home):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        forwarder = threading.Thread(target=lambda: listener.accept()[0].close())
        forwarder.start()
        with proxying(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"):
            assert until(lambda: phases(home)) == ["failing"]
        forwarder.join()


async def test_a_reply_that_the_client_has_survives_a_kill(home):
    async with scripted(answer) as proxy:
        await proxy.until(lambda events: events.where(event="heartbeat"))
        await proxy.ask(call())
        proxy.process.kill()
        proxy.process.wait()

    assert recorded(home).outcomes() == [("work", "ok")]


async def test_named_headers_say_who_called_and_each_user_is_an_agent_in_any_proxy(home):
    flags = "--name", "shop", "--user-header", "X-User", "--tenant-header", "X-Org", "--tags", "env=prod"
    for _ in range(2):
        async with scripted(answer, *flags) as proxy:
            for user in ("ada", "bo"):
                await proxy.ask(call(), headers={"x-user": user, "X-ORG": "acme"})
            ends = proxy.stop().ends()

    assert ends.values("user", "tenant", "tags") == [(user, "acme", {"env": "prod"}) for user in ("ada", "bo")] * 2
    assert len(set(ends.values("user", "agent_id"))) == len(set(ends.values("agent_id"))) == 2


@pytest.mark.parametrize(("flags", "status"), [((), 403), (("--metrics-public", "true"), 200)])
async def test_metrics_are_not_served_through_a_reverse_proxy_unless_they_are_public(flags, status):
    async with scripted(answer, *flags) as proxy:
        async with proxy.get("/metrics", {"X-Forwarded-For": "198.51.100.7"}) as forwarded:
            assert forwarded.status == status
        async with proxy.get("/metrics") as direct:
            assert direct.status == 200


async def test_check_is_not_ok_about_a_target_that_no_client_can_reach():
    async with scripted(answer, target=f"http://127.0.0.1:{free_port()}/mcp") as proxy:
        for number in range(30):
            hello = {"protocolVersion": "2025-11-25", "clientInfo": {"name": f"agent-{number}"}}
            await proxy.ask({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})
        await proxy.until(lambda events: len(events.where(event="rpc")) == 30)

        assert (await asyncio.to_thread(invoke, "check")).exit_code == 1


@pytest.mark.parametrize("is_answered", [False, True])
async def test_a_handshake_that_hangs_is_a_finding_while_the_client_waits_and_may_still_begin_a_session(is_answered):
    noticed = asyncio.Event()
    hello = {"protocolVersion": "2025-11-25", "clientInfo": {"name": "patient"}}

    async def server(request):
        if "Mcp-Session-Id" in request.headers:
            return await answer(request)
        await noticed.wait()
        return web.json_response({"jsonrpc": "2.0", "id": 0, "result": hello}, headers=SESSION)

    async with scripted(server, "--hung-after", "200ms") as proxy:
        waiting = asyncio.create_task(proxy.ask({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}))
        await proxy.until(lambda events: events.where(anomaly="hung_request"))
        if is_answered:
            noticed.set()
            await waiting
            await proxy.ask(call(), headers=SESSION)
        waiting.cancel()
        events = proxy.stop()

    assert (len(events.where(method="initialize", event="rpc")), len(events.where(phase="start"))) == (1, 1)
    assert events.ends().values("client") == ["patient"] * is_answered
