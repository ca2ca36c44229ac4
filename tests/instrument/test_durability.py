"""What an instrumented server keeps when it is killed, crashes or cannot write, and that it ends as it does alone."""

import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import anyio
import pytest

from instrument.rig import SCRIPT, HttpClient, after, over_http, over_stdio
from mcpsight.record.taps import worker
from programs import everything_in, recorded, until
from sdk_client import connect

fcntl = pytest.importorskip("fcntl")
pytestmark = [pytest.mark.slow, pytest.mark.posix]

LARGE = "word " * 40_000


def start_call(client, tool):
    client.write({"jsonrpc": "2.0", "id": "last", "method": "tools/call", "params": {"name": tool}})


@contextmanager
def stalled_disk(home):
    with open(until(lambda: list(home.glob("logs/*")))[0]) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


class CountingTap:
    poll_interval = None

    def __init__(self):
        self.read = self.written = 0
        self.disk = threading.Event()
        self.disk.set()

    def attempt(self, job):
        self.read += 1

    def flush(self):
        self.disk.wait()
        self.written = self.read

    def woke(self, _):
        pass

    time_passed = woke


def test_a_message_waits_for_its_write_until_there_is_a_burst(monkeypatch):
    monkeypatch.setattr(worker, "_BURST_RATE", 1e-3)
    monkeypatch.setattr(worker, "_SLOW_WRITE_SECONDS", 60)
    monkeypatch.setattr(worker, "_LONGEST_WAIT", 60)
    monkeypatch.setattr(worker, "BATCH_DELAY", 60)
    thread, tap, unwritten = worker.Worker(), CountingTap(), []
    for number in range(1, 201):
        thread.submit(tap, int, 1)
        thread.write_through()
        unwritten.append(number - tap.written)

    assert (set(unwritten[:64]), unwritten[-1] > 50) == ({0}, True)


def test_no_message_waits_for_a_stalled_write(monkeypatch):
    monkeypatch.setattr(worker, "_LONGEST_WAIT", 600)
    thread, tap = worker.Worker(), CountingTap()
    tap.disk.clear()
    for _ in range(20):
        thread.submit(tap, int, 1)
        thread.write_through()

    assert tap.written == 0
    tap.disk.set()
    assert thread.drain().wait(60)
    assert tap.written == 20


def test_a_log_line_does_not_wait_for_its_ids_on_a_disk_that_has_proved_slow(monkeypatch):
    monkeypatch.setattr(worker, "_VERY_SLOW_WRITE_SECONDS", 0)
    monkeypatch.setattr(worker, "_STALLED_WRITE_SECONDS", 6000)
    monkeypatch.setattr(worker, "_CATCH_UP_TIMEOUT", 6000)
    thread, tap = worker.Worker(), CountingTap()
    for _ in range(2):
        thread.submit(tap, int, 1)
        thread.drain().wait()
    tap.disk.clear()
    thread.submit(tap, int, 1)
    thread.drain()
    thread.wait_until_read()

    assert tap.written == 2
    tap.disk.set()


def test_the_first_failing_call_waits_for_no_import_of_ours():
    script = """
import anyio, sys, deployed
from mcp import Client
from mcpsight.record.taps.worker import WORKER
async def main():
    async with Client(deployed.build()[0]) as client:
        before = set(sys.modules)
        await client.call_tool("crash")
        WORKER.drain().wait()
        print([name for name in set(sys.modules) - before if name.startswith("mcpsight")])
anyio.run(main)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=SCRIPT.parent) == b"[]\n"


def test_it_has_one_thread_and_starts_no_process(home):
    script = """
import anyio, threading, deployed
from unittest import mock
from mcp import Client
async def main():
    with mock.patch("subprocess.Popen") as popen, mock.patch("os.fork") as fork:
        async with Client(deployed.build()[0]) as client:
            await client.call_tool("double", {"n": 1})
    print(popen.call_count, fork.call_count, [t.name for t in threading.enumerate() if "mcpsight" in t.name])
anyio.run(main)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=SCRIPT.parent) == b"0 0 ['mcpsight']\n"
    assert recorded(home).outcomes() == [("double", "ok")]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_server_loses_no_call_that_it_answered(number, home):
    with over_stdio() as (server, client):
        for n in range(25):
            client.call("double", n=n)
        server.send_signal(number)

        assert server.wait(60) == -number
    assert recorded(home).outcomes() == [("double", "ok")] * 25


@pytest.mark.parametrize("words", ["", "stateless"])
def test_nor_does_one_over_http(words, home):
    with over_http(words) as (server, url):
        client = HttpClient(f"{url}/mcp").greet()
        for n in range(5):
            client.call("double", n=n)
        server.kill()

    assert recorded(home).outcomes() == [("double", "ok")] * 5


def test_the_call_that_crashed_the_interpreter_has_its_start(home):
    with over_stdio("more") as (server, client):
        start_call(client, "segfault")

        assert server.wait(60) == -signal.SIGSEGV
    assert recorded(home).where(event="call").values("tool_name", "direction") == [("segfault", "request")]


def test_the_calls_before_a_crash_are_kept_with_no_other_process_alive(home):
    """So they are where the server is process 1, whose end is the end of its container."""
    with over_stdio("more") as (server, client):
        for n in range(5):
            client.call("double", n=n)
        start_call(client, "segfault")
        server.wait(60)

        assert recorded(home).outcomes() == [("double", "ok")] * 5


@pytest.mark.parametrize("tool", ["query", "backtrack"])
def test_term_ends_a_server_at_once_whatever_it_is_doing(tool, home):
    with over_stdio("more") as (server, client):
        start_call(client, tool)
        until(lambda: "stuck" in server.stderr.readline())
        server.terminate()

        assert server.wait(60) == -signal.SIGTERM
    assert recorded(home).where(event="call").values("tool_name", "direction") == [(tool, "request")]


def test_a_handler_of_the_servers_own_still_decides_how_it_ends(home):
    with over_stdio("saves") as (server, client):
        client.call("double", n=1)
        server.terminate()

        assert server.wait(60) == 5
    assert recorded(home).outcomes() == [("double", "ok")]


def test_while_the_disk_stalls_traffic_flows_and_afterwards_all_is_written_in_order(home):
    with over_stdio("more") as (_, client):
        with stalled_disk(home):
            for n in range(20):
                assert client.call("echo", text=f"{n} {LARGE}") == f"{n} {LARGE}"
        until(lambda: len(recorded(home).ends()) == 20)

    assert recorded(home).ends().values("outcome", "step") == [("ok", step) for step in range(1, 21)]
    assert recorded(home).where(event="gap") == []


def test_what_has_no_room_while_the_disk_stalls_is_counted(home):
    little_room = "from mcpsight.record.taps import worker; worker.LIMIT_BYTES = 1_000_000"
    with over_http("more stateless", after(little_room)) as (_, url), stalled_disk(home):
        for n in range(20):
            HttpClient(f"{url}/mcp").call("echo", text=f"{n} {LARGE}")

    dropped, events = sum(recorded(home).where(event="gap").values("dropped")), recorded(home)
    assert dropped > 20
    assert dropped + len(events.where(event="call", outcome=None)) + len(events.where(outcome="ok")) == 40


def test_a_server_that_ends_behind_a_stuck_lock_writes_its_backlog(home):
    with over_stdio() as (server, client), stalled_disk(home):
        for n in range(20):
            client.call("double", n=n)
        server.stdin.close()
        server.wait()

    assert len(recorded(home).ends()) == 20


def test_a_backlog_that_cannot_be_written_in_time_is_counted_in_a_gap(home):
    stuck = "import time, mcpsight.record.recorder as r; r.Recorder.receive = lambda *_, **__: time.sleep(600)"
    with over_http("stateless", after(stuck), stderr=subprocess.PIPE) as (server, url):
        for n in range(10):
            HttpClient(f"{url}/mcp").call("double", n=n)
        server.terminate()

        assert "its last 20 messages are missing" in server.stderr.read()
    assert recorded(home).where(event="gap").values("dropped") == [20]


def test_a_number_of_any_size_is_recorded(home):
    with over_stdio() as (_, client):
        for n in (10**30, 10**30 + 1, 10**30):
            assert client.call("double", n=n) == str(2 * n)

    first, second, third = recorded(home).ends().where(outcome="ok").values("args_hash")
    assert first == third != second


def test_a_home_that_cannot_be_written_costs_one_warning(home):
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
async def test_a_process_that_a_tool_forks_records_its_own_log_records(home):
    script = """
import logging, os, mcpsight
from mcp.server import MCPServer
from mcpsight.record.taps.worker import WORKER
server = mcpsight.instrument(MCPServer("app", log_level="ERROR"), logs=True)
@server.tool()
async def fork() -> int:
    if os.fork() == 0:
        logging.getLogger("app").error("from the child")
        WORKER.finish()
        os._exit(7)
    return os.waitstatus_to_exitcode(os.wait()[1])
server.run()
"""
    async with connect([sys.executable, "-c", script], "legacy") as client:
        assert (await client.call_tool("fork")).content[0].text == "7"

    assert recorded(home).where(logger="app").values("message") == ["from the child"]
    assert recorded(home).outcomes() == [("fork", "ok")]


@pytest.mark.anyio
async def test_a_record_has_its_calls_ids_however_late_and_keeps_no_value(home):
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

    assert recorded(home).where(logger="app").values("tool_name") == ["start", "slow"]
    assert not any(name in everything_in(home) for name in ("Lindqvist", "Okonkwo"))
