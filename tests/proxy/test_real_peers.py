"""Real clients, real servers and the conformance suite, through the proxy."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp.client.auth import OAuthFlowError
from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from programs import everything_in, free_port, program, recorded, serving, until
from proxy.rig import HERE, proxying, python_server
from sdk_client import connect, outcome_of, wrapped

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def consent(*_):
    return ElicitResult(action="accept", content={"name": "canary"})


@contextmanager
def server_everything(transport):
    port = free_port()
    node = [program("node"), "--require", HERE / "loopback.cjs", os.path.realpath(program("mcp-server-everything"))]
    with serving(["env", f"PORT={port}", *node, transport], port) as url:
        yield url


@pytest.mark.parametrize(
    ("kind", "mode", "protocol"),
    [
        ("json", "legacy", "2025-11-25"),
        ("stateless", "legacy", "2025-11-25"),
        ("resumable", "legacy", "2025-11-25"),
        ("sse", "legacy", "2025-11-25"),
        ("json", "auto", "2026-07-28"),
    ],
)
async def test_the_python_client_and_server(kind, mode, protocol):
    path = "/sse" if kind == "sse" else "/mcp"
    with python_server(kind) as url, proxying(url + path) as proxy:
        # With a slash too many, the server redirects every request.
        target = sse_client(proxy.url + path) if kind == "sse" else proxy.url + path + "/" * (kind == "json")
        async with connect(target, mode, elicitation_callback=consent) as client:
            seen = [
                await outcome_of(client, "double", {"n": 2}),
                await outcome_of(client, "duble"),
                await outcome_of(client, "refuse"),
                await outcome_of(client, "test_reconnection"),
                *([await outcome_of(client, "ask")] if kind in ("resumable", "sse") else []),
            ]
        events = proxy.stop()

    assert events.outcomes() == seen
    assert [outcome for _, outcome in seen[:4]] == ["ok", "tool_error", "protocol_error", "ok"]
    assert events.ends().values("step", "waited") == [(n, tool == "ask" or None) for n, (tool, _) in enumerate(seen, 1)]
    assert events.where(phase="identity").values("protocol", "tap") == [(protocol, "proxy")]
    assert events.where(event="rpc", is_error=True) == events.findings() == events.where(event="gap") == []


@pytest.mark.parametrize("kind", ["streamableHttp", "sse", "modern"])
def test_the_typescript_client(kind):
    modules = next(up for up in Path(program("conformance")).resolve().parents if up.name == "node_modules")
    tool, arguments = ("double", {"n": 1}) if kind == "modern" else ("get-sum", {"a": 1, "b": 2})
    calls, path = json.dumps([(tool, arguments), (tool, {})]), "/sse" if kind == "sse" else "/mcp"
    with python_server("plain") if kind == "modern" else server_everything(kind) as url, proxying(url + path) as proxy:
        command = [program("node"), HERE / "sdk_client.cjs", kind, proxy.url + path, calls]
        seen = json.loads(subprocess.check_output(command, env=os.environ | {"NODE_PATH": str(modules)}))
        events = proxy.stop()

    assert events.outcomes() == list(map(tuple, seen)) == [(tool, "ok"), (tool, "tool_error")]
    assert events.ends()[1]["error_type"] == "invalid_arguments"
    identity = events.where(phase="identity").only
    assert (identity["client"], identity["protocol"] == "2026-07-28") == ("typescript", kind == "modern")
    assert events.alarms() == []


def conformance(url, revision, folder):
    command = [program("conformance"), "server", "--url", url, "--requirements", revision, "--output-dir", folder]
    subprocess.run(command, capture_output=True, check=False)
    # A scenario's folder is named after it and the time.
    files = {file.parent.name.rsplit("-", 6)[0]: file for file in folder.glob("*/checks.json")}
    checks = [(scenario, check) for scenario, file in files.items() for check in json.loads(file.read_text())]
    return sorted((scenario, check["id"], check["status"]) for scenario, check in checks)


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_the_conformance_suite_finds_no_difference(revision, tmp_path):
    with python_server("resumable") as url, proxying(f"{url}/mcp") as proxy:
        direct = conformance(f"{url}/mcp", revision, tmp_path / "direct")
        proxied = conformance(f"{proxy.url}/mcp", revision, tmp_path / "proxied")
        events = proxy.stop()

    assert proxied == direct
    assert [status for _, _, status in direct].count("SUCCESS") > 40
    assert ("test_simple_text", "ok") in events.outcomes()
    assert events.where(event="gap") == []


async def incidents(target, mode, home):
    async with connect(target, mode, elicitation_callback=consent) as client:
        for _ in range(3):
            await outcome_of(client, "double", {"n": 2})
        for tool, arguments in [("double", {"n": "two"}), ("duble", {}), ("refuse", {}), ("ask", {})]:
            await outcome_of(client, tool, arguments)
        await client.call_tool("test_tool_with_progress", progress_callback=consent)
        await outcome_of(client, "slow", timeout=1.5)
        await outcome_of(client, "shrink")
        await client.list_tools(cache_mode="refresh")
    until(lambda: recorded(home).findings(anomaly="drift"))
    events = recorded(home)
    fields = "step tool_name outcome error_type error_code invalid_fields nearest_tool args_shape waited progress"
    return (
        sorted(events.ends().values(*fields.split())),
        sorted(events.findings().values("anomaly", "severity", "tool_name", "step", "removed"), key=str),
    )


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_same_traffic_gives_the_same_calls_and_findings_under_all_three_taps(mode, tmp_path, monkeypatch):
    def home(tap):
        monkeypatch.setenv("MCPSIGHT_HOME", str(tmp_path / tap))
        (tmp_path / tap).mkdir()
        (tmp_path / tap / "config.toml").write_text('[tools.slow]\nhung_after = "0.8s"\n')
        return tmp_path / tap

    folder = home("wrap")
    by_wrap = await incidents(wrapped(sys.executable, HERE / "sdk_server.py", "plain"), mode, folder)
    folder = home("instrument")
    with python_server("instrumented") as url:
        by_instrument = await incidents(f"{url}/mcp", mode, folder)
    folder = home("proxy")
    with python_server("plain") as url, proxying(f"{url}/mcp") as proxy:
        by_proxy = await incidents(f"{proxy.url}/mcp", mode, folder)

    assert by_proxy == by_wrap
    calls, findings = by_proxy
    # Only from inside can the class of a tool's exception be seen.
    with_class = [(*call[:3], "MCPError", *call[4:]) if call[1] == "refuse" else call for call in calls]
    assert by_instrument == (with_class, findings)
    assert {call[2] for call in calls} == {"ok", "tool_error", "protocol_error", "cancelled"}
    assert {finding[0] for finding in findings} == {"loop", "hung_call", "hung_call_resolved", "drift"}


class NoStorage:
    async def get_tokens(self, *_):
        return None

    set_tokens = get_client_info = set_client_info = get_tokens


async def call_with(url, **credentials):
    async with (
        httpx2.AsyncClient(**credentials) as http,
        connect(streamable_http_client(url, http_client=http)) as client,
    ):
        return await outcome_of(client, "double", {"n": 1})


def login(url, issuer):
    return ClientCredentialsOAuthProvider(url, NoStorage(), "agent", "canary-secret", issuer=issuer)


async def test_a_bearer_token_works_and_a_login_is_refused_by_the_client(home):
    with python_server("oauth") as url, proxying(f"{url}/mcp") as proxy:
        through = f"{proxy.url}/mcp"
        assert await call_with(through, headers={"Authorization": "Bearer canary-token"}) == ("double", "ok")
        assert await call_with(f"{url}/mcp", auth=login(f"{url}/mcp", url)) == ("double", "ok")
        mismatch = pytest.RaisesExc(OAuthFlowError, match="does not match expected")
        with pytest.RaisesGroup(mismatch, flatten_subgroups=True):
            await call_with(through, auth=login(through, url))
        assert proxy.stop().outcomes() == [("double", "ok")]

    assert "canary" not in everything_in(home)


async def test_a_login_works_where_the_server_names_the_proxy_as_its_url(home, monkeypatch):
    port = free_port()
    with proxying(f"http://127.0.0.1:{port}/mcp") as proxy:
        monkeypatch.setenv("PUBLIC_URL", proxy.url)
        with serving([sys.executable, HERE / "sdk_server.py", "oauth", str(port)], port) as url:
            assert await call_with(f"{proxy.url}/mcp", auth=login(f"{proxy.url}/mcp", url)) == ("double", "ok")
        assert proxy.stop().outcomes() == [("double", "ok")]

    assert "canary" not in everything_in(home)
