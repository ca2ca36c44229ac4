import logging
import socket
import subprocess
import sys
from collections import Counter

import anyio
import pytest
import requests
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import ElicitResult
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

import mcpsight
from programs import SERVERS, everything_in, free_port, python_with_mcp_1, recorded, serving, until
from sdk_client import connect, outcome_of, wrapped

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

ERAS = [
    *((kind, mode) for kind in ("mcp2", "mcp2-low", "fastmcp") for mode in ("legacy", "auto")),
    ("mcp1", "auto"),
    ("mcp1-low", "legacy"),
]


def server(kind):
    return [python_with_mcp_1() if kind.startswith("mcp1") else sys.executable, str(SERVERS / "instrumented.py"), kind]


async def exercise(target, mode, cancel=True):
    async with connect(target, mode) as client:
        return [
            await outcome_of(client, "double", {"n": 2}),
            await outcome_of(client, "double", {"n": "canary-two"}),
            await outcome_of(client, "crash", {"who": "canary-name"}),
            await outcome_of(client, "duble"),
            *([await outcome_of(client, "slow", timeout=0.3)] if cancel else []),
            await outcome_of(client, "double", {"n": 3}),
        ]


def check(home, seen):
    until(lambda: len(recorded(home).ends()) >= len(seen))
    events = recorded(home)
    ends = sorted(events.ends(), key=lambda end: end["step"])
    assert [(end["tool_name"], end["outcome"]) for end in ends] == seen
    assert [end.get("error_type") for end in ends[:4]] == [None, "invalid_arguments", "PermissionError", "unknown_tool"]
    assert ends[2]["error_message"].endswith("*** is locked out")
    assert len({end["chain_id"] for end in ends}) == 1
    assert events.where(event="log", logger="app").values("message", "level", "span_id") == [
        ("greeting *** for ***", "info", ends[2]["span_id"])
    ]
    assert events.alarms() == events.where(event="gap") == []
    assert "canary" not in everything_in(home)


@pytest.mark.parametrize(("kind", "mode"), ERAS)
async def test_over_stdio_the_record_is_what_the_client_saw(kind, mode, home):
    check(home, await exercise(server(kind), mode))

    assert recorded(home).where(phase="end").values("server", "tap", "transport") == [("app", "instrument", "stdio")]


@pytest.mark.parametrize(
    ("kind", "mode", "stateless"),
    [*((*era, "") for era in ERAS[:-1]), ("mcp2", "legacy", "yes"), ("mcp1", "legacy", "yes")],
)
async def test_over_http_the_record_and_the_metrics_are_what_the_client_saw(kind, mode, stateless, home, monkeypatch):
    monkeypatch.setenv("STATELESS", stateless)
    port = free_port()
    with serving([*server(kind), str(port)], port) as url:
        seen = await exercise(f"{url}/mcp", mode, cancel=not stateless)
        check(home, seen)

        def counted():
            families = text_string_to_metric_families(requests.get(f"{url}/metrics", timeout=30).text)
            samples = [sample for family in families for sample in family.samples]
            calls = [sample for sample in samples if sample.name == "mcp_tool_calls_total"]
            return {(sample.labels["tool_name"], sample.labels["outcome"]): sample.value for sample in calls}

        until(lambda: counted() == Counter((tool.replace("duble", "_other"), outcome) for tool, outcome in seen))
        if mode == "legacy" and not stateless:
            until(lambda: recorded(home).where(phase="end", transport="http"))


@pytest.mark.parametrize(("kind", "mode"), [("mcp2", "auto"), ("mcp1", "legacy")])
async def test_a_wrapped_server_is_counted_once_and_the_one_it_starts_is_counted_too(kind, mode, home):
    async with connect(wrapped(*server(kind)), mode) as client:
        await outcome_of(client, "crash", {"who": "canary-name"})
        await outcome_of(client, "nested")

    events = recorded(home)
    assert sorted(events.ends().values("tool_name", "server")) == [
        ("crash", "instrumented"),
        ("double", "app"),
        ("nested", "instrumented"),
    ]
    ids = ("server", "session_id", "span_id", "chain_id")
    assert events.where(logger="app").values(*ids) == events.ends().where(tool_name="crash").values(*ids)


async def test_a_wrapped_servers_log_records_follow_the_wrappers_chains(home):
    command = wrapped(*server("mcp2"))
    command.insert(command.index("wrap") + 1, "--chain-gap=0.001ms")
    async with connect(command, "auto") as client:
        for _ in range(2):
            await outcome_of(client, "crash", {"who": "canary-name"})

    chains = recorded(home).ends().values("chain_id")
    assert (len(set(chains)), recorded(home).where(logger="app").values("chain_id")) == (2, chains)


class Consent(BaseModel):
    name: str


async def test_over_http_progress_and_questions_reach_the_right_call(home):
    app = mcpsight.instrument(MCPServer("asker", log_level=None), hung_after="1m")
    asked = anyio.Event()

    @app.tool()
    async def ask(ctx: Context) -> str:
        await ctx.report_progress(1)
        return (await ctx.elicit("Who?", Consent)).action

    @app.tool()
    async def bystander() -> str:
        await asked.wait()
        return "done"

    async def consent(*_):
        asked.set()
        return ElicitResult(action="accept", content={"name": "canary"})

    async def on_progress(*_):
        pass

    port = free_port()
    http = uvicorn.Server(uvicorn.Config(app.streamable_http_app(), port=port, log_config=None, ws="none"))
    async with anyio.create_task_group() as group:
        group.start_soon(http.serve)
        await anyio.to_thread.run_sync(until, lambda: http.started)
        async with connect(f"http://127.0.0.1:{port}/mcp", "legacy", elicitation_callback=consent) as client:
            group.start_soon(client.call_tool, "bystander")
            await anyio.to_thread.run_sync(until, lambda: recorded(home).where(tool_name="bystander"))
            await client.call_tool("ask", progress_callback=on_progress)
            await anyio.to_thread.run_sync(until, lambda: len(recorded(home).ends()) == 2)
        http.should_exit = True

    assert sorted(recorded(home).ends().values("tool_name", "waited", "progress")) == [
        ("ask", True, 1),
        ("bystander", None, None),
    ]


async def test_instrumenting_twice_counts_once_and_a_loop_is_found(home):
    app = MCPServer("twice", log_level=None)
    assert mcpsight.instrument(mcpsight.instrument(app)) is app
    app.add_tool(lambda: "same", name="again")
    async with connect(app) as client:
        for _ in range(3):
            await client.call_tool("again")

    assert until(lambda: recorded(home).findings()).values("anomaly", "severity") == [("loop", "warning")]
    assert recorded(home).outcomes() == [("again", "ok")] * 3


async def test_a_stdio_server_can_serve_metrics_and_a_taken_port_stops_nothing(capfd):
    port, taken = free_port(), free_port()
    with socket.create_server(("127.0.0.1", taken)):
        for wanted in (port, port, taken):
            mcpsight.instrument(MCPServer("ported", log_level=None), metrics_port=wanted)

    assert "mcp_tool_calls_total" in requests.get(f"http://127.0.0.1:{port}/metrics", timeout=30).text
    assert capfd.readouterr() == ("", f"mcpsight: cannot serve metrics on port {taken}: {TAKEN}\n")


TAKEN = "Address already in use. Calls are still recorded."


async def test_a_route_of_the_servers_own_is_not_hidden():
    app = mcpsight.instrument(MCPServer("routed", log_level=None))
    app.custom_route("/metrics", ["GET"])(lambda _: PlainTextResponse("mine"))

    assert TestClient(app.streamable_http_app()).get("/metrics").text == "mine"


async def test_recording_logs_leaves_the_servers_own_logging_as_it_was(home):
    script = """
import logging, mcpsight
from mcp.server.lowlevel import Server
mcpsight.instrument(Server("app"), logs=True)
logging.getLogger("app").warning("unconfigured")
logging.basicConfig(format="mine: %(message)s")
logging.getLogger("app").warning("configured")
logging.getLogger("httpx").warning("GET /private")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    assert (done.stdout, done.stderr) == ("", "unconfigured\nmine: configured\nmine: GET /private\n")
    assert recorded(home).values("message") == ["unconfigured", "configured"]


async def test_a_wrong_argument_is_explained():
    with pytest.raises(TypeError, match="needs an MCPServer"):
        mcpsight.instrument(logging.getLogger())


async def test_an_unknown_argument_costs_one_warning_and_the_server_is_recorded(home, capfd):
    for _ in range(2):
        app = mcpsight.instrument(MCPServer("a", log_level=None), helper=False, hung_afer=3)
    app.add_tool(lambda: "hello", name="greet")
    async with connect(app) as client:
        await client.call_tool("greet")

    assert until(lambda: recorded(home).outcomes()) == [("greet", "ok")]
    assert capfd.readouterr().err == (
        "mcpsight: instrument() ignores helper, hung_afer: there is no such argument. See help(mcpsight.instrument).\n"
    )


async def test_a_call_that_logs_each_of_its_many_rows_is_recorded_whole(home):
    script = """
import logging, mcpsight
from mcp.server import MCPServer
server = MCPServer("app", log_level="ERROR")
mcpsight.instrument(server, logs=True)
log = logging.getLogger("app")
log.setLevel("INFO")
log.propagate = False
@server.tool()
def load(rows: list[str]) -> str:
    log.info("", extra={"owner": "canary"})
    log.info({"customer": "canary"})
    for row in rows:
        log.info("stored %s", row)
    return "done"
server.run()
"""
    async with connect([sys.executable, "-c", script], "auto") as client:
        await client.call_tool("load", {"rows": [f"Person {n} of Town {n}" for n in range(1000)]})
        until(lambda: recorded(home).ends())

    assert recorded(home).where(logger="app").values("message") == ["owner", "customer", *["stored ***"] * 1000]
    assert "canary" not in everything_in(home)
