"""Real servers go down. `watch` then reads what was recorded on a clock that runs ahead, so nothing waits."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
import requests
from aiohttp import web

from mcpsight.settings import load
from mcpsight.watch.alerts.incidents import Incidents
from mcpsight.watch.base import Reader
from programs import MCPSIGHT, ROOT, answer, free_port, is_listening, recorded, until
from proxy.rig import ACCEPT, proxying, scripted
from services import catch_up

pytestmark = [pytest.mark.slow, pytest.mark.posix]

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "agent", "version": "1"}}
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}


@contextmanager
def server(*words):
    port, environment = free_port(), os.environ | {"DEPLOYED": " ".join(["stateless", *words])}
    with subprocess.Popen([sys.executable, ROOT / "tests/servers/deployed.py", str(port)], env=environment) as process:
        try:
            until(lambda: is_listening(port))
            yield process, f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def post(url, message):
    with suppress(requests.RequestException):
        requests.post(url, json=message, headers=ACCEPT, timeout=1.5)


def heard(home, **fields):
    until(lambda: recorded(home).where(event="heartbeat", **fields))


def call(name, **arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


def told_within(seconds, began):
    told = []
    reader = Reader(Incidents(load(), began, told.extend, pytest.fail))
    for second in range(int(time.time() - began) + 1, int(seconds)):
        catch_up(reader, began + second)
    return [(notice.title, notice.text) for notice in told]


def assert_one_outage(began, words):
    ((title, text),) = told_within(120, began)
    assert (title, words in text) == ("Server is down", True), text


@pytest.mark.parametrize(
    ("name", "expected", "words"),
    [("SIGKILL", False, "no heartbeat"), ("SIGSTOP", False, "no heartbeat"), ("SIGTERM", True, "It was stopped")],
)
def test_a_server_is_killed_paused_or_stopped(home, monkeypatch, name, expected, words):
    monkeypatch.setenv("MCPSIGHT_EXPECT_UP", str(expected))
    with server() as (process, _):
        heard(home, phase="alive")
        began = time.time()
        process.send_signal(getattr(signal, name))
        if expected:
            heard(home, phase="stopped")

        assert_one_outage(began, words)


def test_a_trial_that_is_stopped_tells_nobody(home):
    with server() as (process, _):
        heard(home, phase="alive")
        process.terminate()
        heard(home, phase="stopped")

    assert told_within(120, time.time()) == []


def test_a_rolling_restart_of_three_replicas_under_traffic_tells_nobody(home, monkeypatch):
    monkeypatch.setenv("MCPSIGHT_EXPECT_UP", "true")
    began = time.time()
    with ExitStack() as running:
        replicas = [running.enter_context(server()) for _ in range(3)]
        for n in range(3):
            replicas[n][0].terminate()
            replicas[n][0].wait()
            replicas[n] = running.enter_context(server())
            for _, url in replicas:
                post(url, call("double", n=n))
        until(lambda: len(recorded(home).where(event="heartbeat", phase="alive")) >= 6)
        until(lambda: len(recorded(home).where(direction="response")) == 9)

        # Their next heartbeats are not written yet, so this looks no further than a kill would take to show.
        assert told_within(time.time() - began + 70, began) == []
        assert answer("check", home)["ok"]


@pytest.mark.parametrize("status", [200, 404, 500, 502, 503])
def test_a_gateway_answers_every_handshake_with_an_error_page(home, status):
    async def serve(_):
        return web.Response(status=status, text="<h1>Sorry</h1>", content_type="text/html")

    async def try_to_connect():
        async with scripted(serve, "--name", "shop") as proxy:
            for _ in range(3):
                await proxy.ask(INITIALIZE)
            await asyncio.to_thread(until, lambda: len(recorded(home).where(event="rpc")) == 3)
            assert_one_outage(began, "Clients cannot connect")

    began = time.time()
    asyncio.run(try_to_connect())


def test_the_event_loop_is_stuck(home):
    with server() as (_, url):
        began = time.time()
        post(url, call("query"))
        heard(home, phase="failing")

        assert_one_outage(began, "blocked by query at deployed:query:")


def test_the_target_of_a_proxy_is_dead(home):
    with proxying(f"http://127.0.0.1:{free_port()}/mcp", "--name", "shop") as proxy:
        began = time.time()
        for _ in range(5):
            post(proxy.url + "/mcp", INITIALIZE)
        heard(home, phase="failing")
        until(lambda: len(recorded(home).where(event="rpc")) == 5)

        assert [alert["rule"] for alert in answer("check")["alerts"]] == ["server_down"]
        assert_one_outage(began, "The proxy cannot connect to it")


@pytest.mark.parametrize("command", [[sys.executable, "-c", "input(); import nothing"], ["no-such-command"]])
def test_a_stdio_server_cannot_start(home, command):
    began = time.time()
    with subprocess.Popen([MCPSIGHT, "wrap", "--name", "shop", "--", *command], stdin=subprocess.PIPE) as process:
        with suppress(BrokenPipeError):
            os.write(process.stdin.fileno(), json.dumps(INITIALIZE).encode() + b"\n")
        process.wait()
    until(lambda: recorded(home).findings(anomaly="crash"))

    assert_one_outage(began, "It exits before it answers")
