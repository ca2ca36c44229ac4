"""Servers that run, and whose clients never get as far as a tool."""

import subprocess
from contextlib import suppress

import anyio
import pytest
import requests
from mcp import Client, MCPError
from mcp.server import MCPServer
from mcp.server.lowlevel import Server
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

import mcpsight
from instrument.rig import HELLO, HttpClient, after, over_http
from mcpsight.record.protocol.identity import PROBE_CLIENT
from programs import python_with_mcp_1, recorded, until
from proxy.rig import ACCEPT

HANDSHAKE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}


def failures(home):
    return until(lambda: recorded(home).where(event="rpc", is_error=True)).values("method", "blame", "error_message")


def test_a_host_that_the_sdk_refuses_is_a_failed_handshake_unless_it_is_the_probes(home):
    app = mcpsight.instrument(MCPServer("app", log_level=None)).streamable_http_app()
    with TestClient(app, base_url="http://tools.example.org") as client:
        for agent in (PROBE_CLIENT, "agent"):
            assert client.post("/mcp", json=HANDSHAKE, headers=ACCEPT | {"User-Agent": agent}).status_code == 421

    assert failures(home) == [("initialize", "server", "HTTP 421 Misdirected Request")]


def test_an_app_that_is_mounted_without_its_lifespan_has_failed_handshakes(home):
    inner = mcpsight.instrument(MCPServer("app", log_level=None)).streamable_http_app()
    client = TestClient(Starlette(routes=[Mount("/", inner)]), raise_server_exceptions=False)

    assert client.post("/mcp", json=HANDSHAKE, headers=ACCEPT).status_code == 500
    assert failures(home) == [("initialize", "server", "HTTP 500 Internal Server Error")]


@pytest.mark.anyio
async def test_a_listing_that_fails_or_never_ends_is_seen(home):
    async def list_tools(*_):
        if not recorded(home).where(is_error=True):
            raise ConnectionError
        await anyio.sleep_forever()

    server = mcpsight.instrument(Server("app", on_list_tools=list_tools), hung_after="50ms")
    async with Client(server) as client:
        with pytest.raises(MCPError):
            await client.list_tools()
        assert failures(home)[0][:2] == ("tools/list", "server")
        async with anyio.create_task_group() as group:
            group.start_soon(client.list_tools)
            hung = await anyio.to_thread.run_sync(until, lambda: recorded(home).where(anomaly="hung_request"))
            group.cancel_scope.cancel()

    assert hung[0]["method"] == "tools/list"


LIFESPAN = """
import contextlib, sys, anyio, mcpsight, uvicorn
from mcp.server import FastMCP
@contextlib.asynccontextmanager
async def lifespan(_):
    %s
    yield
server = mcpsight.instrument(FastMCP("app", lifespan=lifespan, log_level="CRITICAL"), hung_after="50ms")
if not sys.argv[1:]:
    server.run()
uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="critical", timeout_graceful_shutdown=1)
"""


def knock(url):
    with suppress(requests.RequestException):
        requests.post(f"{url}/mcp", json=HANDSHAKE, headers=ACCEPT, timeout=3)


@pytest.mark.slow
@pytest.mark.posix
def test_a_session_whose_lifespan_fails_is_a_failed_handshake(home):
    with over_http("", (python_with_mcp_1(), "-c", LIFESPAN % "raise ConnectionError", "{}")) as (_, url):
        knock(url)

        assert failures(home)[0] == ("initialize", "server", "The session failed: ConnectionError")


@pytest.mark.slow
@pytest.mark.posix
def test_a_handshake_that_never_reaches_the_server_is_hung(home):
    with over_http("", (python_with_mcp_1(), "-c", LIFESPAN % "await anyio.sleep_forever()", "{}")) as (server, url):
        knock(url)

        assert until(lambda: recorded(home).findings()).values("anomaly", "method") == [("hung_request", "initialize")]
        server.kill()


@pytest.mark.slow
def test_a_stdio_server_whose_lifespan_fails_has_crashed(home):
    command = [python_with_mcp_1(), "-c", LIFESPAN % "raise ConnectionError"]

    assert subprocess.run(command, input=b"", capture_output=True, check=False).returncode == 1
    assert recorded(home).findings().values("anomaly") == ["crash"]


@pytest.mark.slow
@pytest.mark.posix
def test_a_server_that_has_stopped_listening_is_stopped_though_a_request_keeps_it_running(home):
    with over_http("more") as (server, url):
        client = HttpClient(f"{url}/mcp").greet()
        message = client.request("tools/call", {"name": "waits"})
        with requests.post(client.url, json=message, headers=client.headers, stream=True, timeout=60):
            until(lambda: recorded(home).where(event="call"))
            server.terminate()

            assert until(lambda: recorded(home).where(phase="stopped"))
            server.kill()


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.anyio
@pytest.mark.parametrize("words", ["", "fastmcp"])
async def test_a_subscription_that_stays_open_is_no_hung_request(words, home, monkeypatch):
    monkeypatch.setenv("MCPSIGHT_HUNG_AFTER", "500ms")
    with over_http(words, after("from mcpsight.record.taps import heartbeat; heartbeat.INTERVAL = 0.5")) as (_, url):
        async with Client(f"{url}/mcp") as client, client.listen(tools_list_changed=True):
            beats = len(recorded(home).where(phase="alive"))
            await anyio.to_thread.run_sync(until, lambda: len(recorded(home).where(phase="alive")) > beats + 4)

    assert recorded(home).findings() == []
