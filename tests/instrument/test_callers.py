"""Who called: a verified token, headers and `identify`."""

import asyncio

import pytest
from mcp.server import MCPServer
from starlette.testclient import TestClient

import mcpsight
from instrument.rig import HttpClient, environments_with, over_http, uvicorn
from mcpsight.hashing import hashed_user
from mcpsight.log.home import hash_key
from mcpsight.record import stderr
from programs import everything_in, recorded, until
from proxy.rig import ACCEPT, call
from sdk_client import connect


@pytest.fixture(autouse=True)
def no_warning_yet(monkeypatch):
    monkeypatch.setattr(stderr, "_warned", set())


def ends_after(home, all_headers, **options):
    server = mcpsight.instrument(MCPServer("app", log_level=None), **options)
    server.add_tool(lambda: "hello", name="greet")
    with TestClient(server.streamable_http_app(stateless_http=True), base_url="http://localhost:1") as client:
        for number, headers in enumerate(all_headers):
            assert "hello" in client.post("/mcp", json=call("greet", number), headers=ACCEPT | headers).text
    return recorded(home).ends()


def test_headers_name_the_user_and_the_tenant_and_each_user_is_an_agent(home):
    headers = [{"X-User": "ada", "X-Org": "acme"}, {"X-User": "grâce".encode()}, {}, {"X-User": "ada"}]
    ends = ends_after(home, headers, user_header="X-User", tenant_header="x-org", tags={"env": "prod"})

    assert ends.values("user", "tenant") == [("ada", "acme"), ("grâce", None), (None, None), ("ada", None)]
    assert ends.values("tags") == [{"env": "prod"}] * 4
    assert ends.values("step") == [1, 1, 1, 2]


def test_identify_beats_the_headers_where_it_answers(home):
    def identify(caller):
        if "X-KEY" in caller.headers:
            return {"user": int(caller.headers["x-Key"]), "plan": "pro", "region": None}
        return None

    headers = [{"X-Key": "7", "X-User": "ada", "X-Org": "acme"}, {"X-User": "ada"}]
    ends = ends_after(home, headers, identify=identify, user_header="x-user", tenant_header="x-org")

    assert ends.values("user", "tenant", "tags") == [("7", "acme", {"plan": "pro"}), ("ada", None, None)]


def cancelled(_):
    raise asyncio.CancelledError


async def not_awaited(_):
    return {"user": "ada"}


@pytest.mark.parametrize(
    ("identify", "problem"),
    [
        (lambda caller: {"user": int(caller.headers["x-key"])}, "raised KeyError"),
        (cancelled, "raised CancelledError"),
        (lambda _: "ada", "returned a str, not a dict or None"),
        (not_awaited, "returned a coroutine, not a dict or None"),
    ],
)
def test_a_broken_identify_costs_one_warning_and_no_call(identify, problem, home, capfd):
    ends = ends_after(home, [{}, {"X-Key": "canary"}, {}], identify=identify)

    assert ends.values("outcome", "user") == [("ok", None)] * 3
    assert capfd.readouterr().err == (
        f"mcpsight: identify {problem}. Calls are still answered and recorded, without its answer.\n"
    )


@pytest.mark.anyio
async def test_with_no_http_identify_is_asked_with_nothing(home):
    server = MCPServer("app", log_level=None)
    mcpsight.instrument(server, identify=lambda caller: {"user": f"{len(caller.headers)} {len(caller.claims)}"})
    server.add_tool(lambda: "hello", name="greet")
    async with connect(server) as client:
        await client.call_tool("greet")

    assert until(lambda: recorded(home).ends()).values("user") == ["0 0"]


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize(("python", "sdk"), environments_with("mcp", "fastmcp"))
def test_a_verified_tokens_subject_is_a_keyed_hash_and_its_claims_reach_identify(python, sdk, home):
    with over_http(f"{sdk} auth identify", uvicorn(python=python)) as (_, url):
        HttpClient(f"{url}/mcp").greet().call("double", n=1)

    assert recorded(home).ends().values("user", "tenant") == [(hashed_user(hash_key(home), "canary-ada"), "acme")]
    assert "canary" not in everything_in(home)


@pytest.mark.slow
@pytest.mark.posix
def test_one_agent_is_one_across_replicas(home, monkeypatch):
    monkeypatch.setenv("MCPSIGHT_CHAIN_GAP", "100d")
    with over_http("stateless") as (_, first), over_http("stateless") as (_, second):
        for url in (first, second):
            HttpClient(f"{url}/mcp").call("double", n=1)
        HttpClient(f"{second}/mcp", {"Authorization": "Bearer other"}).call("double", n=1)

    ends = recorded(home).ends()
    assert len(set(ends.values("span_id"))) == 3
    for field in ("agent_id", "session_id", "chain_id"):
        assert ends[0][field] == ends[1][field] != ends[2][field]
