"""instrument() in servers as they are really deployed and stopped."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import anyio
import pytest
import requests
from mcp.server import MCPServer
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types import ElicitResult
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount
from starlette.testclient import TestClient

import mcpsight
from conversation import Events
from instrument.rig import SCRIPT, HttpClient, StdioClient, after, over_http, over_stdio, scraped, uvicorn
from programs import SERVERS, recorded, until
from proxy.rig import ACCEPT, call, proxying
from sdk_client import connect
from wrapping import wrappers

GUNICORN = sys.executable, "-m", "gunicorn", "--bind", "127.0.0.1:{}", "--log-level", "critical", "deployed:make_app()"
GRANIAN = sys.executable, "-m", "granian", "--interface", "asgi", "--port", "{}", "--no-log", "--factory"

pytestmark = [pytest.mark.slow, pytest.mark.posix]


def test_a_metrics_route_that_is_added_to_the_finished_app_wins():
    app = mcpsight.instrument(MCPServer("routed", log_level=None)).streamable_http_app()
    assert "mcp_tool_calls" in TestClient(app).get("/metrics").text
    app.add_route("/metrics", lambda _: PlainTextResponse("no token", 401))

    assert TestClient(app).get("/metrics").status_code == 401
    assert TestClient(app).get("/other").status_code == 404


def test_in_fastapi_its_routes_stay_its_own_and_its_refusals_are_recorded(home):
    with over_http("fastapi", uvicorn()) as (_, url):
        assert HttpClient(f"{url}/tools/mcp", {"Mcp-Method": "tools/call"}).ask("tools/call", {}) == 401
        assert HttpClient(f"{url}/tools/mcp", {"Mcp-Method": "canary/call"}).ask("tools/call", {}) == 401
        assert requests.post(f"{url}/orders", json={}, timeout=60).status_code == 401
        HttpClient(f"{url}/tools/mcp").greet().call("double", n=1)

        assert requests.get(f"{url}/metrics", timeout=60).json() == "mine"
        assert scraped(f"{url}/tools", "mcp_tool_calls_total") == 1
    assert recorded(home).where(error_type="auth_rejected").values("method", "anonymous") == [
        ("tools/call", True),
        ("unknown", True),
    ]
    assert recorded(home).outcomes() == [("double", "ok")]


@pytest.mark.parametrize(("words", "counted"), [("", ("app", "double")), ("both", ("parent", "kid_double"))])
@pytest.mark.anyio
async def test_over_http_a_mounted_server_counts_once(words, counted, home):
    with over_http(f"fastmcp mounted {words}") as (_, url):
        for mode in ("legacy", "auto"):
            async with connect(f"{url}/mcp", mode) as client:
                await client.call_tool("kid_double", {"n": 1})

    assert recorded(home).ends().values("server", "tool_name") == [counted] * 2
    assert recorded(home).where(phase="end").values("protocol") == ["2025-11-25", "2026-07-28"]


@pytest.mark.anyio
async def test_a_mounted_tool_that_waits_for_the_user_is_not_hung_and_keeps_no_answer(home, monkeypatch):
    async def answer_slowly(*_):
        await anyio.sleep(1.5)
        return ElicitResult(action="accept", content={"value": "Lindqvist"})

    monkeypatch.setenv("MCPSIGHT_HUNG_AFTER", "1s")
    with over_http("fastmcp mounted") as (_, url):
        async with connect(f"{url}/mcp", "legacy", elicitation_callback=answer_slowly) as client:
            await client.call_tool("kid_interview")

    end = recorded(home).ends().only
    assert (end["progress"], end["waited"], end["error_message"].endswith("*** is locked")) == (1, True, True)
    assert (recorded(home).findings(), end.get("slow_at")) == ([], None)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (uvicorn("--workers", "3"), "file"),
        ((*GUNICORN, "--preload", "--workers", "3", "-k", "uvicorn.workers.UvicornWorker"), "stdout"),
    ],
    ids=["uvicorn", "gunicorn"],
)
def test_with_several_workers_every_scrape_counts_every_call(command, output, home, tmp_path, monkeypatch):
    monkeypatch.setenv("MCPSIGHT_OUTPUT", output)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    answered = Counter()
    with open(tmp_path / "stdout", "w") as stdout, over_http("stateless", command, stdout=stdout) as (_, url):
        client = HttpClient(f"{url}/mcp")
        with ThreadPoolExecutor(6) as pool:
            until(lambda: answered.update(pool.map(lambda _: client.call("pid"), range(12))) or len(answered) == 3, 120)
        until(lambda: scraped(url, "mcp_tool_calls_total") == answered.total())

        assert {scraped(url, "mcp_tool_calls_total") for _ in range(6)} == {answered.total()}
        os.kill(int(next(iter(answered))), signal.SIGTERM)
        until(lambda: requests.get(f"{url}/metrics", timeout=60).text.count("process_open_fds{") == 2)
        assert scraped(url, "mcp_server_operation_duration_seconds_count") == answered.total()
        assert scraped(url, "mcp_tool_calls_in_flight") == 0

    printed = Events(map(json.loads, (tmp_path / "stdout").read_text().splitlines()))
    events = printed if output == "stdout" else recorded(home)
    assert len(events.ends()) == answered.total()
    assert set(dict(events.where(event="heartbeat").values("instance", "phase")).values()) == {"stopped"}


def test_under_granian_a_scrape_counts_every_call(home):
    with over_http("stateless", (*GRANIAN, "--workers", "2", "deployed:make_app")) as (_, url):
        for n in range(10):
            HttpClient(f"{url}/mcp").call("double", n=n)

        until(lambda: scraped(url, "mcp_tool_calls_total") == 10)
    assert len(recorded(home).ends()) == 10


def test_a_server_built_for_each_request_is_steady_and_each_call_is_written_before_it_returns(home, monkeypatch):
    script = """
import gc, json, pathlib, sys, threading, anyio, deployed
from mcp import Client

async def invoke(n):
    async with Client(deployed.build()[0]) as client:
        await client.call_tool("double", {"n": n})
    assert "".join(map(pathlib.Path.read_text, pathlib.Path(sys.argv[1]).glob("logs/*"))).count('"response"') == n + 1

for n in range(200):
    anyio.run(invoke, n)
    if n in (69, 199):
        gc.collect()
        print(sum(thread.name.startswith("mcpsight") for thread in threading.enumerate()), len(gc.get_objects()))
"""
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "tools")
    monkeypatch.setenv("DEPLOYED", "logs")
    printed = subprocess.check_output([sys.executable, "-c", script, home], cwd=SCRIPT.parent, text=True)
    (threads, objects), (later_threads, later_objects) = (map(int, line.split()) for line in printed.splitlines())

    assert threads == later_threads == 1
    assert later_objects - objects < 130 * 6
    assert len(set(recorded(home).ends().values("chain_id"))) == 1


def test_a_server_that_gevent_has_patched_answers_and_is_recorded(home):
    with over_http("", after("from gevent import monkey; monkey.patch_all()")) as (server, url):
        assert HttpClient(f"{url}/mcp").greet().call("double", n=1) == "2"

    assert (server.returncode, recorded(home).outcomes()) == (-signal.SIGTERM, [("double", "ok")])


def test_a_killed_server_leaves_heartbeats_and_no_stop(home):
    hasty = "from mcpsight.record.taps import heartbeat; heartbeat.INTERVAL = 0.05"
    with over_http("", after(hasty)) as (server, _):
        until(lambda: len(recorded(home)) >= 3)
        server.kill()

    assert len(set(recorded(home).values("event", "phase", "tap", "server", "instance"))) == 1
    assert recorded(home)[0]["phase"] == "alive"


@pytest.mark.parametrize(("variable", "phases"), [("OTHER", ["alive", "stopped"]), ("K_SERVICE", [])])
def test_a_mounted_app_with_no_lifespan_has_heartbeats_unless_it_is_serverless(variable, phases, home, monkeypatch):
    monkeypatch.setenv(variable, "tools")
    with over_http("fastapi sse", uvicorn()):
        until(lambda: len(recorded(home)) >= len(phases) / 2)

    assert recorded(home).values("phase") == phases


@pytest.mark.parametrize(("words", "status"), [("thread", -signal.SIGTERM), ("thread polite", 9)])
def test_a_server_on_another_thread_finds_term_at_its_default_and_loses_no_call_to_it(words, status, home):
    with over_http(words) as (process, url):
        HttpClient(f"{url}/mcp").greet().call("double", n=1)
        process.terminate()

        assert (process.wait(60), recorded(home).outcomes()) == (status, [("double", "ok")])


@pytest.mark.parametrize("words", ["", "stateless", "proxied"])
def test_a_call_through_a_wrapped_bridge_counts_once_and_other_clients_calls_still_count(words, home):
    with over_http(words) as (_, url), ExitStack() as stack:
        if words == "proxied":
            url = stack.enter_context(proxying(f"{url}/mcp", "--name", "app")).url
        with wrappers() as wrap:
            wrapper = wrap("--name", "bridge", command=[sys.executable, str(SERVERS / "bridge.py"), f"{url}/mcp"])
            until(lambda: recorded(home).where(tap="wrap"))
            StdioClient(wrapper).greet().call("double", n=1)
            HttpClient(f"{url}/mcp").greet().call("pid")
            wrapper.finish()
        until(lambda: recorded(home).ends().where(tool_name="pid"))

    assert sorted(recorded(home).ends().values("tool_name", "server")) == [("double", "bridge"), ("pid", "app")]


@pytest.mark.parametrize("same_home", [True, False])
def test_behind_a_proxy_each_home_has_a_call_once(same_home, home, tmp_path):
    proxy_home = home if same_home else tmp_path / "other"
    with over_http("auth") as (_, url), proxying(f"{url}/mcp", "--name", "front", "--home", str(proxy_home)) as proxy:
        assert HttpClient(f"{proxy.url}/mcp", {}).ask("tools/call", {"name": "double"}) == 401
        HttpClient(f"{proxy.url}/mcp").greet().call("double", n=1)
        forged = {"Authorization": "Bearer good", "Via": "1.1 mcpsight-" + "0" * 24}
        HttpClient(f"{url}/mcp", forged).greet().call("pid")

        assert scraped(url, "mcp_tool_calls_total") == 2
        proxy.stop()
    through = "front" if same_home else "app"
    assert sorted(recorded(home).ends().values("tool_name", "server")) == [("double", through), ("pid", "app")]
    assert recorded(home).where(error_type="auth_rejected").values("server") == [through]


@pytest.mark.parametrize(
    ("output", "stderr", "goes_to"),
    [("stderr", subprocess.PIPE, "stderr"), ("stdout", subprocess.PIPE, "file"), ("stderr", subprocess.STDOUT, "file")],
)
def test_events_never_go_to_the_stream_that_carries_the_protocol(output, stderr, goes_to, home, monkeypatch):
    monkeypatch.setenv("MCPSIGHT_OUTPUT", output)
    with over_stdio(stderr=stderr) as (server, client):
        client.call("double", n=1)
        server.terminate()
        printed = server.stderr.read() if server.stderr else ""

        assert server.stdout.read() == ""
    on_stderr = Events(json.loads(line) for line in printed.splitlines() if line.startswith("{"))
    assert (on_stderr if goes_to == "stderr" else recorded(home)).outcomes() == [("double", "ok")]


def test_events_on_stdout_need_no_home(home, monkeypatch):
    home.write_text("in the way")
    monkeypatch.setenv("MCPSIGHT_OUTPUT", "stdout")
    with over_http(stdout=subprocess.PIPE, stderr=subprocess.PIPE) as (server, url):
        HttpClient(f"{url}/mcp").greet().call("double", n=1)
        server.terminate()
        printed, complaints = server.communicate()

    assert Events(map(json.loads, printed.splitlines())).outcomes() == [("double", "ok")]
    assert "mcpsight" not in complaints


def test_an_app_that_is_started_and_stopped_for_each_request_keeps_one_chain_and_few_heartbeats(home):
    for n in range(5):
        server = mcpsight.instrument(MCPServer("anew", log_level=None))
        server.add_tool(lambda n: n, name="echo")
        with TestClient(server.streamable_http_app(stateless_http=True), base_url="http://localhost:1") as client:
            client.post("/mcp", json=call("echo", n, arguments={"n": str(n)}), headers=ACCEPT)

    until(lambda: len(recorded(home).ends()) == 5)
    assert recorded(home).ends().values("outcome", "step") == [("ok", step) for step in range(1, 6)]
    assert recorded(home).where(event="heartbeat").values("phase") in ([], ["alive", "stopped"])


def test_a_low_level_server_behind_a_function_of_its_own_has_its_refusals_recorded(home):
    manager = StreamableHTTPSessionManager(mcpsight.instrument(Server("low")))

    async def serve(scope, receive, send):
        is_allowed = b"authorization" in dict(scope["headers"])
        await (manager.handle_request if is_allowed else PlainTextResponse("", 401))(scope, receive, send)

    with TestClient(Starlette(routes=[Mount("/mcp", serve)])) as client:
        until(lambda: recorded(home).where(event="heartbeat"))
        client.post("/mcp/", json=call(), headers=ACCEPT)

    assert until(lambda: recorded(home).where(error_type="auth_rejected")).values("server") == ["low"]
