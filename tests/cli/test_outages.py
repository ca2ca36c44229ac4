"""What the terminal's views and `mcp` say of a server that is or was down, of objectives, and of silences."""

import json
import time

import pytest

from mcpsight.events import Moment
from programs import MCPSIGHT, answer, invoke
from recordings import Session
from sdk_client import connect

HOUR = 3600


def shown(*arguments):
    return " ".join(invoke(*arguments).stdout.split())


@pytest.fixture
def shop(home):
    """It was unreachable for ten minutes two hours ago, and was killed five minutes ago."""
    start = time.time() - 3 * HOUR
    session = Session(home, start, tap="proxy", transport="http").by("ada").calls(199).calls(1, failures=1)
    session.call("read", path="/srv/a").fails("No such file or directory: '/srv/a'")
    for second in range(0, 3 * HOUR - 299, 30):
        beat = {"event": "heartbeat", "v": 1, "timestamp": Moment(start + second, 0).timestamp, "server": "shop"}
        beat |= {"instance": "a", "interval_s": 30, "tap": "proxy", "phase": "alive"}
        if HOUR <= second < HOUR + 600:
            beat |= {"phase": "failing", "reason": "unreachable", "duration_ms": (second - HOUR) * 1000}
        session.events.append(beat)
    return session.save()


@pytest.mark.parametrize(
    "command",
    [
        ["report"],
        ["report", "--since", "1m"],
        ["report", "--user", "nobody", "--tool", "other"],
        ["report", "--by", "user"],
        ["calls"],
        ["chains"],
        ["tail", "--until", "2s"],
    ],
)
def test_a_server_that_is_down_comes_first(shop, command):
    assert shown(*command).startswith("DOWN shop is down, since ")
    assert "DOWN" not in shown(*command, "--server", "other")


def test_past_outages_are_listed_with_their_length(shop):
    now, past = answer("report")["outages"]

    assert (now["kind"], now["until"], past["kind"], round(past["seconds"])) == ("silent", None, "unreachable", 600)
    assert "shop down for 10m" in shown("report")
    assert [each["kind"] for each in answer("report", "--since", "1h")["outages"]] == ["silent"]
    assert "DOWN" not in shown("report", "--until", "1h")
    assert "**Down now:** `shop`" in shown("report", "--markdown")


def test_an_objective_covers_30_days_and_only_the_servers_own_failures(shop, home):
    Session(home, time.time() - 31 * 24 * HOUR).calls(9, failures=9).save()
    (home / "config.toml").write_text("[servers.shop]\nslo = 0.99\n[servers.shop.tools.read]\nslo = 0.9")

    server, tool = answer("report", "--since", "1m")["objectives"]
    assert (server["tool_name"], server["calls"], server["availability"], server["budget_left"]) == (
        None,
        200,
        0.995,
        0.5,
    )
    assert (tool["tool_name"], tool["calls"], tool["budget_left"]) == ("read", 1, 1)
    assert 900 <= round(server["seconds_down"]) < 1000
    assert "shop (all) 200 99% 99.5% 50% 1" in shown("report")
    assert [each["tool_name"] for each in answer("report", "--tool", "read")["objectives"]] == ["read"]


def test_the_error_rate_is_the_servers_with_the_callers_mistakes_beside_it(shop):
    assert "201 calls, 1 failed by the server's fault (0.5%), 1 by callers' mistakes" in shown("report")


def test_what_is_silenced_is_marked_and_still_shown(shop):
    shop.loops("other").save()
    for scope in (["--rule", "server_down"], ["--tool", "other"]):
        invoke("silence", *scope, "--for", "1h", "--reason", "moving house")

    found = answer("report")
    assert [outage["silenced"] for outage in found["outages"]] == [True, False]
    assert {each["tool_name"] for each in found["failures"] + found["findings"] if each["silenced"]} == {"other"}
    assert (shown("report")[:4], shown("report").count("moving house")) == ("DOWN", 3)


@pytest.mark.anyio
@pytest.mark.slow
async def test_an_agent_hears_of_it_first(shop):
    async with connect([MCPSIGHT, "mcp"]) as client:
        found = json.loads((await client.call_tool("overview", {})).content[0].text)["recorded"]

    assert (next(iter(found)), found["servers_down"][0]["server"], len(found["past_outages"])) == (
        "servers_down",
        "shop",
        1,
    )
