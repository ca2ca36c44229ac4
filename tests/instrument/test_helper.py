"""The process that records for an instrumented server, and what happens without it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import anyio
import msgspec
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from instrument.rig import HttpClient, after, over_http, over_stdio, scraped
from mcpsight.events import Moment
from mcpsight.record.taps.heartbeat import Heartbeat
from mcpsight.record.taps.inprocess import notes
from mcpsight.record.taps.inprocess.helper import can_have_a_helper
from programs import everything_in, recorded, until
from sdk_client import connect

pytestmark = pytest.mark.skipif(not can_have_a_helper(), reason="process 1 here leaves zombies")

LARGE = "word " * 40_000


def helpers_of(server):
    ending = ["mcpsight.record.taps.inprocess.detach", str(server.pid)]
    return [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[-2:] == ending]


def working_helper(server, home):
    until(lambda: recorded(home))
    (helper,) = helpers_of(server)
    return helper


@contextmanager
def suspended(process):
    process.suspend()
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


def test_it_is_no_child_of_the_server_has_none_of_its_streams_and_ends_with_it(home):
    with over_stdio() as (server, _):
        assert psutil.Process(server.pid).children() == []

        helper = working_helper(server, home)
        if psutil.LINUX:
            streams = {
                f"pipe:[{os.fstat(end.fileno()).st_ino}]" for end in (server.stdin, server.stdout, server.stderr)
            }
            held = {os.path.basename(os.path.realpath(link)) for link in os.scandir(f"/proc/{helper.pid}/fd")}
            assert held
            assert not held & streams
    until(lambda: not helpers_of(server))


def test_a_killed_server_loses_no_call(home):
    with over_stdio() as (server, client):
        for n in range(50):
            client.call("double", n=n)
        server.kill()
    until(lambda: recorded(home) and not helpers_of(server))

    assert recorded(home).outcomes() == [("double", "ok")] * 50
    assert recorded(home).where(event="gap") == []


def test_the_call_that_crashed_the_interpreter_is_on_record(home):
    with over_stdio("more") as (server, client):
        client.write({"jsonrpc": "2.0", "id": "last", "method": "tools/call", "params": {"name": "segfault"}})

        assert server.wait(60) == -signal.SIGSEGV
    until(lambda: recorded(home) and not helpers_of(server))
    assert recorded(home).where(event="call").values("tool_name", "direction") == [("segfault", "request")]


def test_term_to_a_whole_service_leaves_it_to_finish(home):
    with over_stdio() as (server, client):
        working_helper(server, home).terminate()
        client.call("double", n=1)

    assert (recorded(home).outcomes(), recorded(home).where(event="gap")) == ([("double", "ok")], [])


def test_if_it_is_killed_the_server_records_by_itself_after_a_gap(home):
    ends_on_sigpipe = "import signal; signal.signal(signal.SIGPIPE, signal.SIG_DFL)"
    with over_http("", after(ends_on_sigpipe), stderr=subprocess.PIPE) as (server, url):
        client = HttpClient(f"{url}/mcp").greet()
        client.call("double", n=1)
        until(lambda: recorded(home).ends())
        working_helper(server, home).kill()
        until(lambda: recorded(home).where(event="gap"))

        assert client.call("double", n=2) == "4"
        assert scraped(url, "mcp_tool_calls_total") == 1
        server.terminate()
        assert server.stderr.read().count("mcpsight: the helper process died") == 1
    heartbeats = recorded(home).where(event="heartbeat")
    assert (recorded(home).outcomes(), recorded(home).findings()) == ([("double", "ok")] * 2, [])
    assert (len(set(heartbeats.values("instance"))), heartbeats[-1]["phase"]) == (1, "stopped")


@pytest.mark.parametrize("python", ["missing/python", "python", "server"])
def test_if_it_cannot_start_nothing_is_lost_and_nothing_but_python_is_run(python, home, tmp_path):
    for name in ("python", "server"):
        (tmp_path / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/ran-{name}\nexit 1\n")
        (tmp_path / name).chmod(0o755)
    command = after(f"import sys; sys.executable = {str(tmp_path / python)!r}")
    with over_http("", command, stderr=subprocess.PIPE) as (server, url):
        HttpClient(f"{url}/mcp").greet().call("double", n=1)
        server.terminate()

        assert "mcpsight" not in server.stderr.read()
    assert (recorded(home).outcomes(), recorded(home).where(event="gap")) == ([("double", "ok")], [])
    assert [path.name for path in tmp_path.glob("ran-*")] == ["ran-python"] * (python == "python")


def test_while_it_is_stuck_traffic_flows_and_afterwards_all_is_written_in_order(home):
    with over_stdio("more") as (server, client):
        with suspended(working_helper(server, home)):
            for n in range(20):
                assert client.call("echo", text=f"{n} {LARGE}") == f"{n} {LARGE}"
        until(lambda: len(recorded(home).ends()) == 20)

    assert recorded(home).ends().values("outcome", "step") == [("ok", step) for step in range(1, 21)]
    assert recorded(home).where(event="gap") == []


def test_what_has_no_room_while_it_is_stuck_is_counted(home):
    little_room = "from mcpsight.record.taps.inprocess import courier; courier.LIMIT_BYTES = 1_000_000"
    with over_http("more stateless", after(little_room)) as (server, url), suspended(working_helper(server, home)):
        for n in range(20):
            HttpClient(f"{url}/mcp").call("echo", text=f"{n} {LARGE}")

    dropped = sum(recorded(home).where(event="gap").values("dropped"))
    assert dropped > 20
    assert (
        dropped + len(recorded(home).where(event="call", outcome=None)) + len(recorded(home).where(outcome="ok")) == 40
    )


def test_a_server_that_ends_while_it_is_stuck_writes_the_rest_itself(home):
    with over_stdio("more") as (server, client), suspended(working_helper(server, home)):
        for n in range(5):
            client.call("echo", text=f"{n} {LARGE}")
        server.stdin.close()

        assert server.wait(60) == 0
        assert len(recorded(home).where(event="gap")) == 1
        assert 3 <= len(recorded(home).ends().where(outcome="ok")) < 5
    assert set(recorded(home).findings().values("anomaly")) == {"large_reply"}


def test_a_number_of_any_size_is_recorded(home):
    with over_stdio() as (_, client):
        for n in (10**30, 10**30 + 1, 10**30):
            assert client.call("double", n=n) == str(2 * n)

    first, second, third = recorded(home).ends().where(outcome="ok").values("args_hash")
    assert first == third != second


def test_its_warnings_reach_the_servers_stderr(home):
    home.write_text("in the way")
    with over_stdio() as (server, client):
        client.call("double", n=1)
        server.stdin.close()

        assert server.stderr.read().count("mcpsight: cannot write to") == 1


def test_a_server_that_forks_has_each_process_recorded_once(home):
    script = """
import logging, os, sys, mcpsight
from mcp.server.lowlevel import Server
mcpsight.instrument(Server("app"), logs=True)
log = logging.getLogger("app")
log.warning("before")
if os.fork() == 0:
    log.warning("child")
    sys.exit()
os.wait()
log.warning("parent")
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)

    assert sorted(recorded(home).values("message")) == ["before", "child", "parent"]


@pytest.mark.anyio
async def test_a_process_that_a_tool_forks_records_without_one(home):
    script = """
import logging, os, mcpsight
from mcp.server import MCPServer
from mcpsight.record.taps.inprocess.courier import COURIER
server = mcpsight.instrument(MCPServer("app", log_level="ERROR"), logs=True)
@server.tool()
async def fork() -> int:
    if os.fork() == 0:
        logging.getLogger("app").error("from the child")
        COURIER.finish()
        os._exit(7 if COURIER._helper is None else 1)
    return os.waitstatus_to_exitcode(os.wait()[1])
server.run()
"""
    async with connect([sys.executable, "-c", script], "legacy") as client:
        assert (await client.call_tool("fork")).content[0].text == "7"

    assert recorded(home).where(logger="app").values("message") == ["from the child"]
    assert recorded(home).outcomes() == [("fork", "ok")]


@pytest.mark.anyio
async def test_a_long_call_keeps_its_ids_and_a_late_record_keeps_no_value(home):
    script = """
import asyncio, logging, mcpsight
from mcp.server import MCPServer
server = mcpsight.instrument(MCPServer("app", log_level="ERROR"), logs=True)
log, go_on, tasks = logging.getLogger("app"), asyncio.Event(), []
@server.tool()
async def slow(who: str) -> str:
    await go_on.wait()
    log.error(f"gave up on {who}")
    return "done"
@server.tool()
async def start(who: str) -> str:
    tasks.append(asyncio.create_task(slow(who)))
    return "started"
@server.tool()
async def release() -> str:
    go_on.set()
    return "released"
server.run()
"""
    async with connect([sys.executable, "-c", script], "legacy") as client, anyio.create_task_group() as group:
        await client.call_tool("start", {"who": "Lindqvist"})
        group.start_soon(client.call_tool, "slow", {"who": "Okonkwo"})
        for _ in range(200):
            await client.call_tool("other")
        await client.call_tool("release")

    assert recorded(home).where(logger="app").values("tool_name") == [None, "slow"]
    assert not any(name in everything_in(home) for name in ("Lindqvist", "Okonkwo"))


def test_no_heartbeat_is_due_for_a_suspended_server():
    running = [False, True]
    heartbeat, now = Heartbeat("instrument", "one", running.pop), Moment.now()
    heartbeat.start(now)

    assert [heartbeat.is_due(now), heartbeat.is_due(now)] == [True, False]


@given(st.lists(st.binary(max_size=40)), st.integers(1, 50))
def test_notes_arrive_whole_however_the_pipe_cuts_them(sent, size):
    stream, received, whole = b"".join(notes.pack(note, bytearray()) for note in sent), bytearray(), []
    for start in range(0, len(stream), size):
        received += stream[start : start + size]
        whole += notes.split_off(received)

    assert (list(map(msgspec.msgpack.decode, whole)), received) == (sent, b"")
