"""Where a slow call's time went, and who blocked the event loop."""

import os
import re
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from instrument.rig import HttpClient, after, environments_with, over_http, over_stdio
from programs import SERVERS, recorded, until
from proxy.rig import proxying

pytestmark = [pytest.mark.slow, pytest.mark.posix]

SLOW = SERVERS / "slow.py"
MARKED = {
    found[1]: (number, None if found[2] == "None" else found[2])
    for number, line in enumerate(SLOW.read_text().splitlines(), 1)
    if (found := re.search(r"  # (\w+) (\w+)$", line))
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRATCH", str(tmp_path))


def blamed(event):
    module, _, line = event["slow_at"].split(":")
    assert module == "slow"
    return int(line), event.get("slow_in")


def call_all(url, *tools, apart=0.0):
    clients = [HttpClient(f"{url}/mcp").greet() for _ in tools]
    with ThreadPoolExecutor(len(tools)) as pool:
        calls = []
        for client, tool in zip(clients, tools, strict=True):
            calls.append(pool.submit(client.ask, "tools/call", {"name": tool}))
            time.sleep(apart)
        assert all("result" in call.result() for call in calls)


@pytest.mark.parametrize("words", ["", "uvloop", "fastmcp"])
def test_a_slow_call_names_its_line_and_the_library_that_it_waited_in(words, home):
    tools = [name for name in MARKED if name.startswith("in_")]
    with over_http(f"libraries {words}", (sys.executable, SLOW, "{}")) as (_, url):
        call_all(url, *tools)

    assert {end["tool_name"]: blamed(end) for end in recorded(home).ends()} == {name: MARKED[name] for name in tools}
    assert recorded(home).findings().where(anomaly="blocked_loop") == []


@pytest.mark.parametrize(("python", "sdk"), environments_with("mcp", "fastmcp"))
def test_every_sdk_has_its_tasks_threads_and_loop_watched(python, sdk, home):
    tools = ["in_child_task", "in_sqlite", "sleeps_on_loop"]
    with over_http(sdk, (python, SLOW, "{}")) as (_, url):
        call_all(url, *tools[:2])
        call_all(url, tools[2])

    assert {end["tool_name"]: blamed(end) for end in recorded(home).ends()} == {name: MARKED[name] for name in tools}
    assert recorded(home).findings().values("anomaly", "tool_name") == [("blocked_loop", "sleeps_on_loop")]


@pytest.mark.parametrize(
    ("words", "guilty"),
    [("", "sleeps_on_loop"), ("", "backtracks"), ("uvloop", "computes"), ("uvloop", "sleeps_on_loop")],
)
def test_the_tool_that_blocks_the_loop_is_named_and_the_call_that_waited_is_not(words, guilty, home, monkeypatch):
    monkeypatch.setenv("MCPSIGHT_HUNG_AFTER", "1s")
    with over_http(words, (sys.executable, SLOW, "{}")) as (_, url):
        call_all(url, "bystander", guilty, apart=0.15)

    finding, ends = recorded(home).where(anomaly="blocked_loop").only, recorded(home).ends()
    holder, bystander = ends.where(tool_name=guilty).only, ends.where(tool_name="bystander").only
    assert (finding["span_id"], blamed(finding), blamed(holder)) == (holder["span_id"], MARKED[guilty], MARKED[guilty])
    assert 1000 <= finding["duration_ms"] <= holder["duration_ms"] + 250
    assert 0 < bystander["blocked_ms"] < bystander["duration_ms"]
    assert ("slow_at" in bystander, "blocked_ms" in holder) == (False, False)
    assert recorded(home).findings().where(tool_name="bystander") == []


def test_a_call_that_waited_through_many_short_stalls_is_not_blamed(home):
    with over_http("", (sys.executable, SLOW, "{}")) as (_, url):
        call_all(url, "takes_turns", "stutters", apart=0.1)

    waiter, holder = (recorded(home).ends().where(tool_name=name).only for name in ("takes_turns", "stutters"))
    assert ("slow_at" in waiter, blamed(holder)) == (False, MARKED["stutters"])
    assert 1000 < waiter["blocked_ms"] < waiter["duration_ms"]


def test_sampling_changes_no_variable_and_keeps_no_object_alive():
    with over_stdio(script=SLOW) as (_, client):
        assert client.call("own_variables", given=1) == "['given'] None"


def test_sampling_does_not_deadlock_with_the_garbage_collector():
    with over_http("", (sys.executable, SLOW, "{}")) as (_, url):
        assert HttpClient(f"{url}/mcp").greet().call("frees_thread_locals") == "True"


@pytest.mark.parametrize("words", ["", "uvloop"])
def test_a_block_with_no_call_open_has_its_line_and_no_tool(words, home):
    with over_http(words, (sys.executable, SLOW, "{}")) as (_, url):
        call_all(url, "schedules")
        finding = until(lambda: recorded(home).findings()).only

    assert (finding["anomaly"], finding.get("tool_name"), blamed(finding)) == (
        "blocked_loop",
        None,
        MARKED["housekeeping"],
    )


def test_behind_a_proxy_a_block_is_still_reported_with_no_ids_that_lead_nowhere(home):
    with over_http("", (sys.executable, SLOW, "{}")) as (_, url), proxying(f"{url}/mcp", "--name", "app") as proxy:
        call_all(proxy.url, "sleeps_on_loop")
        proxy.stop()

    assert len(recorded(home).ends()) == 1
    assert recorded(home).findings().values("anomaly", "tool_name", "span_id") == [
        ("blocked_loop", "sleeps_on_loop", None)
    ]


def test_a_hang_has_its_line_and_a_fast_call_has_none(home, monkeypatch):
    monkeypatch.setenv("MCPSIGHT_HUNG_AFTER", "1.5s")
    with over_stdio(script=SLOW) as (_, client):
        client.call("bystander")
        client.write({"jsonrpc": "2.0", "id": "h", "method": "tools/call", "params": {"name": "hangs"}})

        assert blamed(until(lambda: recorded(home).where(anomaly="hung_call"))[0]) == MARKED["hangs"]
    assert recorded(home).ends().values("tool_name", "slow_at") == [("bystander", None)]


def soon_failing():
    return after("from mcpsight.record.taps.inprocess import watchdog; watchdog.FAILING_AFTER = 1.2", SLOW)


def test_while_the_loop_is_deadlocked_heartbeats_say_so_with_the_tool_and_line(home, tmp_path):
    os.mkfifo(tmp_path / "go")
    with over_http("", soon_failing()) as (_, url), ThreadPoolExecutor() as pool:
        call = pool.submit(call_all, url, "deadlocks")
        failing = until(lambda: recorded(home).where(phase="failing")).only
        (tmp_path / "go").write_text("!")
        call.result()
        until(lambda: len(recorded(home).where(phase="alive")) == 2)

    assert (failing["reason"], failing["tool_name"]) == ("blocked_loop", "deadlocks")
    assert (blamed(failing)[0], failing["duration_ms"] >= 1200) == (MARKED["deadlocks"][0], True)
    assert recorded(home).where(event="heartbeat").values("phase") == ["alive", "failing", "alive", "stopped"]
    assert {blamed(finding) for finding in recorded(home).findings()} == {MARKED["deadlocks"]}


def test_a_process_that_was_paused_has_no_blocked_loop_and_no_hang(home, monkeypatch):
    monkeypatch.setenv("MCPSIGHT_HUNG_AFTER", "2s")
    with over_http("", soon_failing()) as (server, url), ThreadPoolExecutor() as pool:
        call = pool.submit(call_all, url, "in_semaphore")
        until(lambda: recorded(home).where(event="call"))
        server.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        server.send_signal(signal.SIGCONT)
        call.result()

    assert (recorded(home).findings(), recorded(home).where(phase="failing")) == ([], [])
