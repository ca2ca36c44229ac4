import json
import re

import anyio
import pytest
import requests
from playwright.sync_api import expect

from browser import dashboard, page_at, tile
from programs import MCPSIGHT, answer, free_port, until
from recordings import Session
from sdk_client import connect
from services import watching

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def busy_home(tmp_path_factory):
    """The failures come first, where a view that reads only the newest calls would miss them."""
    session = Session(tmp_path_factory.mktemp("busy")).calls(1000, failures=41)
    for _ in range(19):
        session.calls(1000)
    return session.save().home


def in_report(home):
    found = answer("report", home)
    return found["calls"], found["errors"]


def in_check(home):
    found = answer("check", home)
    return found["calls"], found["errors"]


def in_calls(home):
    found = answer("calls", "--home", home)
    return len(found), sum(event["is_error"] for event in found)


def in_breakdown(home):
    (row,) = answer("report", home, "--by", "user")["by"]
    return row["calls"], row["errors"]


def in_chains(home):
    (chain,) = answer("chains", "--home", home)
    return chain["steps"], chain["errors"]


def in_ui(home):
    with dashboard(home) as url, page_at(url) as page:
        expect(tile(page, "Failed")).to_be_visible()
        return tuple(int(tile(page, name).inner_text().replace(",", "")) for name in ("Calls", "Failed"))


def in_mcp(home):
    async def ask():
        async with connect([MCPSIGHT, "mcp", "--home", home]) as client:
            return json.loads((await client.call_tool("overview", {})).content[0].text)["recorded"]

    found = anyio.run(ask)
    return found["calls"], found["errors"]


def in_metrics(home):
    url = f"http://127.0.0.1:{(port := free_port())}/metrics"
    with watching(home, "--home", home, "--metrics-port", port):
        text = until(lambda: requests.get(url)).text
    counts = dict(re.findall(r'^mcp_tool_calls_total{outcome="(\w+)".* (\d+)\.0$', text, re.M))
    return sum(map(int, counts.values())), int(counts["tool_error"])


@pytest.mark.parametrize("view", [in_report, in_calls, in_breakdown, in_check, in_chains, in_ui, in_mcp, in_metrics])
def test_every_view_counts_41_failures_in_20_000_calls(busy_home, view):
    assert view(busy_home) == (20_000, 41)
