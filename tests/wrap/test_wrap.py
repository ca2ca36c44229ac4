import json
import os
import random
import signal
import subprocess
import sys

import psutil
import pytest

from conversation import MODERN
from programs import MCPSIGHT, everything_in, mcpsight, recorded, until
from wrapping import PUPPET, is_gone, request

pytestmark = [pytest.mark.slow, pytest.mark.posix]


def test_any_bytes_pass_unchanged_on_all_three_streams(wrap):
    data = random.Random(1).randbytes(3_000_000) + b"\r\n\n no line end"
    wrapper = wrap(command=["sh", "-c", "tee /dev/stderr; exit 7"])

    assert wrapper.communicate(data) == (data, data)
    assert wrapper.returncode == 7


def test_a_message_written_a_byte_at_a_time_is_one_call(wrap, home):
    wrapper = wrap()
    for byte in request(1, "검색😀", q="a\u2028b"):
        os.write(wrapper.stdin.fileno(), bytes([byte]))
    wrapper.finish()

    assert recorded(home).outcomes() == [("검색😀", "ok")]


@pytest.mark.parametrize("between", [[], ["sh", "-c", '"$@"', "-"]])
def test_wrap_around_wrap_records_each_call_once(wrap, home, between):
    wrapper = wrap("--name", "outer", command=[*between, MCPSIGHT, "wrap", "--home", home, "--", *PUPPET])
    wrapper.call()
    wrapper.finish()

    assert recorded(home).ends().values("server") == ["outer"]


def test_wrap_around_wrap_with_another_home_records_in_both(wrap, home, tmp_path):
    wrapper = wrap(command=[MCPSIGHT, "wrap", "--home", tmp_path / "other", "--", *PUPPET])
    wrapper.call()
    wrapper.finish()

    assert recorded(home).outcomes() == recorded(tmp_path / "other").outcomes() == [("echo", "ok")]


def test_output_none_leaves_nothing_behind(wrap, home):
    wrapper = wrap("--output", "none")
    wrapper.call()

    assert (wrapper.finish(), home.exists()) == ("", False)


def test_tags_are_stored_with_each_call(wrap, home):
    wrapper = wrap("--tags", "env=prod, region=eu")
    wrapper.call()
    wrapper.finish()

    assert recorded(home).ends().only["tags"] == {"env": "prod", "region": "eu"}


def test_an_exception_that_the_sdk_only_logs_gives_the_cause(wrap, home):
    server = """
from mcp.server import MCPServer
server = MCPServer("bank")
@server.tool()
def pay() -> str:
    raise ConnectionError("the gateway did not answer")
server.run()
"""
    pytest.importorskip("mcp.server.mcpserver")
    wrapper = wrap(command=[sys.executable, "-c", server])
    params = {"name": "pay", "_meta": MODERN | {"io.modelcontextprotocol/clientCapabilities": {}}}
    wrapper.stdin.write(
        f"{json.dumps({'jsonrpc': '2.0', 'id': 1, 'method': 'tools/call', 'params': params})}\n".encode()
    )
    wrapper.stdin.flush()
    wrapper.stdout.readline()
    wrapper.finish()

    assert recorded(home).ends().values("cause", "blame") == [("upstream", "server")]


def test_non_blocking_pipes_lose_nothing(wrap):
    (its_in, to_it), (from_it, its_out) = os.pipe(), os.pipe()
    os.set_blocking(its_in, False)
    os.set_blocking(its_out, False)
    wrap(stdin=its_in, stdout=its_out)
    os.close(its_in)
    os.close(its_out)
    with open(to_it, "wb", buffering=0) as requests, open(from_it, "rb") as replies:
        for request_id in (1, 2):
            requests.write(request(request_id, "large", size=3_000_000))
            assert json.loads(replies.readline())["id"] == request_id


@pytest.mark.parametrize("size", [100 * 2**10, 20 * 2**20, 200 * 2**20])
def test_a_huge_reply_arrives_whole_and_ends_its_call(wrap, home, size):
    wrapper = wrap()
    wrapper.send("large", size=size)
    reply = wrapper.stdout.readline()
    wrapper.call()
    wrapper.finish()

    assert reply.count(b"word") == size // 36 * 2
    assert recorded(home).outcomes() == [("large", "tool_error"), ("echo", "ok")]
    assert recorded(home).ends()[0]["content_length"] == len(reply) - 1


def test_a_client_that_never_pauses_has_every_call_paired(wrap, home):
    wrap().communicate(b"".join(request(n, n=n) for n in range(20_000)))

    assert recorded(home).outcomes() == [("echo", "ok")] * 20_000
    assert recorded(home).findings() == []


def test_a_hang_is_in_the_file_while_the_call_is_open(wrap, home):
    wrap("--hung-after", "200ms").send("ignore")

    until(lambda: recorded(home).findings(anomaly="hung_call", severity="warning"))
    assert recorded(home).ends() == []


def test_a_server_that_dies_takes_the_wrapper_with_it(wrap, home):
    wrapper = wrap()
    wrapper.send("exit", code=3)

    assert wrapper.wait(60) == 3
    assert recorded(home).outcomes() == [("exit", "transport_error")]
    assert recorded(home).findings().values("anomaly", "exit_code") == [("crash", 3)]


def test_a_crash_is_explained_without_the_request_or_the_command_line(wrap, home, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "canarytwo")
    wrapper = wrap(command=[*PUPPET, "--token", "canaryone", "--dsn=canary/3", "canarytwo"])
    wrapper.send("raise", who="canary-argument")
    assert wrapper.stdout.read() == b""
    stderr = wrapper.finish()

    assert "canary-argument" in stderr
    assert recorded(home).findings().only["error_message"].startswith("LookupError: cannot use *** with")
    assert "canary" not in everything_in(home)


def test_the_server_may_answer_after_the_input_ends(wrap, home):
    wrapper = wrap()
    replies, _ = wrapper.communicate(request(1, "ignore") + request(2, "sleep", seconds=1))

    assert (json.loads(replies)["id"], wrapper.returncode) == (2, 0)
    assert recorded(home).outcomes() == [("sleep", "ok"), ("ignore", "abandoned")]
    assert recorded(home).findings() == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets another process choose the thread")
def test_a_signal_is_heard_whichever_thread_receives_it(wrap, home):
    wrapper = wrap()
    wrapper.call("trap", signal=signal.SIGUSR1)
    until(lambda: recorded(home).ends())
    other_threads = {thread.id for thread in psutil.Process(wrapper.pid).threads()} - {wrapper.pid}
    os.kill(other_threads.pop(), signal.SIGUSR1)

    assert wrapper.wait(20) == 40 + signal.SIGUSR1


def test_stopping_the_whole_tree_is_no_crash(wrap, home):
    wrapper = wrap()
    wrapper.call()
    (server,) = [child for child in psutil.Process(wrapper.pid).children() if PUPPET[1] in child.cmdline()]
    # Both signals are waiting when the wrapper wakes, in whichever order it then sees them.
    wrapper.send_signal(signal.SIGSTOP)
    server.terminate()
    until(lambda: is_gone(server.pid))
    wrapper.terminate()
    wrapper.send_signal(signal.SIGCONT)

    assert wrapper.wait(60) == -signal.SIGTERM
    assert recorded(home).findings() == []


def test_a_crash_long_after_a_signal_that_the_server_outlived_is_a_crash(wrap, home):
    script = 'trap "echo reloaded; read a; exit 3" HUP; echo; while :; do sleep 0.05; done'
    wrapper = wrap(command=["sh", "-c", script], preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    wrapper.stdout.readline()
    wrapper.send_signal(signal.SIGHUP)
    assert wrapper.stdout.readline() == b"reloaded\n"
    wrapper.send("echo")

    assert wrapper.wait(60) == 3
    assert recorded(home).findings(anomaly="crash").only["exit_code"] == 3


def events_in(stderr):
    return [json.loads(line)["event"] for line in stderr.splitlines() if line.startswith(b"{")]


def test_events_on_stderr_are_whole_lines_among_the_servers(wrap, home):
    wrapper = wrap("--output", "stderr", command=["sh", "-c", 'printf unfinished >&2; exec "$@"', "sh", *PUPPET])
    stdout, stderr = wrapper.communicate(request(1))

    assert json.loads(stdout)["id"] == 1
    assert events_in(stderr).count("call") == 2
    assert b"unfinished" in stderr
    assert recorded(home) == []


@pytest.mark.parametrize(("output", "stderr"), [("stdout", subprocess.PIPE), ("stderr", subprocess.STDOUT)])
def test_events_never_go_to_a_stream_that_carries_the_protocol(wrap, home, output, stderr):
    stdout, _ = wrap("--output", output, stderr=stderr).communicate(request(1))

    assert json.loads(stdout)["id"] == 1
    assert recorded(home).outcomes() == [("echo", "ok")]


def test_a_missing_command_gets_one_line_and_127(home):
    done = mcpsight("wrap", "--", "no-such-server", "--token", "canary1", stdin=subprocess.DEVNULL)

    assert (done.returncode, done.stdout) == (127, "")
    assert done.stderr.count("\n") == 1
    assert "cannot start no-such-server" in done.stderr
    assert "canary" not in everything_in(home)


def test_an_unwritable_home_costs_one_warning(wrap, home):
    home.write_text("a file is in the way")
    wrapper = wrap()

    assert [wrapper.call(n=n) for n in range(3)] == ["fine"] * 3
    stderr = wrapper.finish()
    assert (stderr.count("\n"), wrapper.returncode) == (1, 0)
    assert "cannot write" in stderr


def test_a_bad_variable_costs_one_warning_and_a_bad_flag_is_refused(wrap, home, monkeypatch):
    monkeypatch.setenv("MCPSIGHT_HUNG_AFTER", "soon")
    wrapper = wrap("--loop-count", "9")
    wrapper.call()

    assert [line.split(" must")[0] for line in wrapper.finish().splitlines()] == ["mcpsight: MCPSIGHT_HUNG_AFTER"]
    assert recorded(home).outcomes() == [("echo", "ok")]
    refused = mcpsight("wrap", "--hung-after", "soon", "--", "cat")
    assert (refused.returncode, "--hung-after must be a duration" in refused.stderr) == (2, True)


def test_modules_in_the_working_folder_are_not_taken_for_ours(wrap, home, tmp_path):
    (tmp_path / "msgspec.py").write_text("raise SystemExit")
    wrap(cwd=tmp_path).communicate(request(1))

    assert recorded(home).outcomes() == [("echo", "ok")]


def test_one_client_is_one_agent_through_any_launcher_and_another_is_another(wrap, home):
    script = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    for name, launcher in [("a", []), ("b", ["sh", "-c", '"$@"; :', "sh"]), ("c", [sys.executable, "-c", script])]:
        subprocess.run([*launcher, MCPSIGHT, "wrap", "--name", name, "--", *PUPPET], input=request(1), check=True)

    direct, through_shell, other = recorded(home).ends().values("agent_id")
    assert direct == through_shell != other
    assert None not in (direct, other)


def test_the_forwarder_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "mcpsight", "wrap", "--name", "a", "--", "true"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True, stdin=subprocess.DEVNULL).stderr

    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "mcpsight.record.taps.stdio.wrap" in names
    assert not names & {"mcp", "click", "rich", "duckdb", "requests", "msgspec", "typing", "subprocess"}


def test_the_servers_pythonpath_reaches_it_and_does_not_break_the_wrapper(wrap, home, tmp_path):
    for module in ("queue", "msgspec"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('this is the server\\'s own module')")
    wrapper = wrap(command=["sh", "-c", "echo $PYTHONPATH"], env=os.environ | {"PYTHONPATH": str(tmp_path)})

    assert wrapper.communicate() == (f"{tmp_path}\n".encode(), b"")
    assert recorded(home).where(event="session")
