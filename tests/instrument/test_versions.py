"""instrument() in every `.venv-*` environment, and in those that SDK_ENVIRONMENTS names, whichever SDKs each has."""

import signal
import subprocess

import pytest

from instrument.rig import (
    SCRIPT,
    HttpClient,
    environments_with,
    line_that_raises,
    over_http,
    over_stdio,
    scraped,
    uvicorn,
)
from programs import recorded

pytestmark = [pytest.mark.slow, pytest.mark.posix]


def exercise(client, prefix=""):
    assert client.call(f"{prefix}double", n=2) == "4"
    client.call(f"{prefix}crash")


def check(home, tools=4):
    events = recorded(home)
    assert events.ends().values("server", "tool_name", "outcome", "error_type", "raised_at") == [
        ("app", "double", "ok", None, None),
        ("app", "crash", "tool_error", "JSONDecodeError", f"deployed:parse:{line_that_raises()}"),
    ]
    assert events.ends().values("client") == ["tester"] * 2
    assert [place.rpartition(":")[0] for place in events.ends()[1]["stack"]] == ["deployed:crash", "deployed:parse"]
    assert "Expecting value" in events.ends()[1]["error_message"]
    assert events.where(event="tools").values("tool_count") == [tools]
    assert events.findings() == events.where(event="gap") == []


@pytest.mark.parametrize(("python", "sdk"), environments_with("mcp", "fastmcp"))
def test_over_stdio_a_call_that_is_answered_just_before_term_is_recorded(python, sdk, home):
    with over_stdio(sdk, python) as (server, client):
        exercise(client)
        server.terminate()

        assert server.wait() == -signal.SIGTERM
        assert "mcpsight:" not in server.stderr.read()
    check(home)
    assert recorded(home).where(event="heartbeat") == []


@pytest.mark.parametrize(("python", "sdk"), environments_with("mcp", "fastmcp"))
def test_over_http_calls_refusals_and_an_orderly_stop_are_recorded(python, sdk, home):
    with over_http(f"{sdk} auth", uvicorn(python=python)) as (server, url):
        assert HttpClient(f"{url}/mcp", {"Authorization": "Bearer bad"}).ask("tools/call", {"name": "double"}) == 401
        exercise(HttpClient(f"{url}/mcp").greet())

        assert scraped(url, "mcp_tool_calls_total") == 2
        assert scraped(url, "mcp_auth_rejections_total") == 1
        assert scraped(url, "mcp_tool_failures_total", tool_name="crash", blame="server") == 1
    assert server.returncode == -signal.SIGTERM
    check(home)
    assert recorded(home).where(error_type="auth_rejected").values("cause", "blame", "anonymous") == [
        ("denied", "caller", None)
    ]
    assert recorded(home).where(event="heartbeat").values("phase") == ["alive", "stopped"]


@pytest.mark.parametrize(("python", "sdk"), environments_with("fastmcp"))
def test_a_server_mounted_in_a_plain_parent_is_recorded_and_the_parent_is_not(python, sdk, home):
    with over_stdio(f"{sdk} mounted", python) as (_, client):
        client.call("own")
        exercise(client, "kid_")

    check(home, tools=5)


@pytest.mark.parametrize(("python", "sdk"), environments_with("mcp")[:2])
def test_on_a_version_that_cannot_be_hooked_there_is_one_warning_and_the_server_runs(python, sdk):
    script = f"""
import runpy, sys
sys.modules["mcpsight.record.taps.inprocess.middleware"] = None
from mcp.server.lowlevel import Server
if hasattr(Server, "_make_error_result"):
    del Server._make_error_result
runpy.run_path({str(SCRIPT)!r})["build"]()
print("it runs")
"""
    done = subprocess.run([python, "-c", script], capture_output=True, text=True, check=True)

    assert done.stdout == "it runs\n"
    assert [line[:39] for line in done.stderr.splitlines() if "mcpsight" in line] == [
        "mcpsight: instrument() cannot hook mcp "
    ]
