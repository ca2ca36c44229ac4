"""What instrument() must not do unasked: record a user's tests, ruin printed lines, or show metrics to anybody."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from mcp.server import MCPServer
from starlette.testclient import TestClient

import mcpsight
from conversation import Events
from instrument.rig import HttpClient, over_http, scraped, uvicorn
from programs import free_port, python_with_mcp_1, recorded

USERS_TEST = """
import os, unittest, anyio, mcpsight
from mcp import Client
from mcp.server import MCPServer

server = mcpsight.instrument(MCPServer("shop"), **({"home": home} if (home := os.environ.get("GIVEN")) else {}))
server.add_tool(lambda: "hello", name="greet")

async def greet():
    async with Client(server) as client:
        await client.call_tool("greet")

class Shop(unittest.TestCase):
    def test_greeting(self):
        anyio.run(greet)

if __name__ == "__main__":
    anyio.run(greet) if os.environ.get("PRODUCTION") else unittest.main()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "variable", "is_recorded"),
    [
        ("-m pytest test_shop.py", "", False),
        ("-m unittest test_shop", "", False),
        ("test_shop.py", "", False),
        ("test_shop.py", "GIVEN", True),
        ("test_shop.py", "MCPSIGHT_HOME", True),
        ("test_shop.py", "PRODUCTION", True),
    ],
)
def test_under_a_test_runner_nothing_is_recorded_unless_a_home_is_given(command, variable, is_recorded, user, tmp_path):
    (tmp_path / "test_shop.py").write_text(USERS_TEST)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "MCPSIGHT"))}
    environment |= {variable or "UNUSED": str(user / ".mcpsight"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([sys.executable, *command.split()], cwd=tmp_path, env=environment, check=True, capture_output=True)

    assert (user / ".mcpsight").exists() == is_recorded
    assert recorded(user / ".mcpsight").outcomes() == [("greet", "ok")] * is_recorded


@pytest.mark.slow
@pytest.mark.posix
def test_with_no_output_the_home_is_not_made_and_metrics_still_count(home, monkeypatch):
    monkeypatch.setenv("MCPSIGHT_OUTPUT", "none")
    with over_http("logs") as (_, url):
        HttpClient(f"{url}/mcp", {"Via": "1.1 gateway"}).greet().call("double", n=1)

        assert scraped(url, "mcp_tool_calls_total") == 1
    assert not home.exists()


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize(("unbuffered", "workers"), [("1", 1), ("", 1), ("1", 2)])
def test_on_stdout_every_event_and_every_printed_line_stays_whole(unbuffered, workers, monkeypatch, tmp_path):
    monkeypatch.setenv("MCPSIGHT_OUTPUT", "stdout")
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = uvicorn("--workers", str(workers))
    with over_http("stateless prints", command, stdout=subprocess.PIPE) as (server, url), ThreadPoolExecutor(5) as pool:
        printed = pool.submit(server.stdout.read)
        list(pool.map(lambda n: HttpClient(f"{url}/mcp").call("prints", n=n), range(60)))
        server.terminate()
        lines = printed.result().splitlines()

    assert len(Events(json.loads(line) for line in lines if "{" in line).ends()) == 60
    own = [line for line in lines if "{" not in line]
    assert len(own) == 60
    if workers == 1:  # Workers' own lines run into each other with or without us.
        assert set(own) == {"x" * 10_000 + " done"}


def status_of_scrape(address, headers=None, **options):
    app = mcpsight.instrument(MCPServer("scraped", log_level=None), **options).streamable_http_app()
    return TestClient(app, client=(address, 1)).get("/metrics", headers=headers).status_code


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "10.1.2.3", "172.17.0.2", "::ffff:192.168.0.9", "fd00::2"])
def test_a_direct_request_from_a_private_address_gets_the_metrics(address):
    assert status_of_scrape(address) == 200


@pytest.mark.parametrize(
    ("address", "headers"),
    [
        ("203.0.113.9", {}),
        ("2001:db8::1", {}),
        ("::ffff:203.0.113.9", {}),
        *(("127.0.0.1", {name: "10.0.0.1"}) for name in ("X-Forwarded-For", "Forwarded", "X-Real-IP", "Via")),
        ("10.0.0.1", {"CF-Connecting-IP": "203.0.113.9"}),
    ],
)
def test_any_other_needs_metrics_public(address, headers):
    assert status_of_scrape(address, headers) == 403
    assert status_of_scrape(address, headers, metrics_public=True) == 200


def test_a_port_of_their_own_has_the_same_rule():
    mcpsight.instrument(MCPServer("ported", log_level=None), metrics_port=(port := free_port()))
    refused = requests.get(f"http://127.0.0.1:{port}/metrics", headers={"X-Forwarded-For": "203.0.113.9"}, timeout=30)

    assert (refused.status_code, "metrics_public" in refused.text) == (403, True)


FASTAPI_MCP = """
import sys, mcpsight, uvicorn
from fastapi import FastAPI
from fastapi_mcp import FastApiMCP
mcp = FastApiMCP(app := FastAPI(title="orders"))
mcpsight.instrument(%s)
app.get("/orders", operation_id="list_orders")(lambda: [1])
mcp.setup_server()
mcp.mount_http()
uvicorn.run(app, port=int(sys.argv[1]), log_level="critical")
"""


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("given", ["mcp", "mcp.server"])
def test_a_fastapi_mcp_server_is_recorded_after_it_has_read_its_routes_again(given, home):
    with over_http("", (python_with_mcp_1(), "-c", FASTAPI_MCP % given, "{}")) as (_, url):
        HttpClient(f"{url}/mcp").greet().call("list_orders")

    assert recorded(home).ends().values("server", "tool_name", "outcome") == [("orders", "list_orders", "ok")]
    assert recorded(home).where(event="heartbeat").values("phase") == ["alive", "stopped"]
