"""mcpsight on Windows Python, under Wine. .ci/wine installs both."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from programs import ROOT, SERVERS, recorded, until
from wrapping import Wrapper, request

TOOLS = ROOT / ".tools" / "windows"
pytestmark = pytest.mark.skipif(
    not (shutil.which("wine") and (TOOLS / "prefix").exists()),
    reason="there is no Windows Python; .ci/wine installs it",
)


def on_z(path):
    return "Z:" + str(path).replace("/", "\\")


PYTHON = on_z(TOOLS / "python" / "python.exe")
MCPSIGHT = [PYTHON, "-m", "mcpsight"]
PUPPET = [PYTHON, on_z(SERVERS / "puppet.py")]
WINE = {"PATH": os.environ["PATH"], "WINEPREFIX": str(TOOLS / "prefix"), "WINEDEBUG": "-all", "LANG": "C.UTF-8"}


@pytest.fixture(scope="module", autouse=True)
def wine_server():
    """Otherwise the first program would start Wine's services, and they would keep its pipes open."""
    quietly = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    subprocess.run(["wineserver", "--persistent"], env=WINE, check=False, **quietly)
    subprocess.run(["wine", "cmd", "/c", "exit"], env=WINE, check=True, **quietly)
    yield
    subprocess.run(["wineserver", "--kill"], env=WINE, check=False)  # It ends only this prefix's programs.


@pytest.fixture
def start(home, tmp_path):
    with ExitStack() as stack:

        def start(*command, **variables):
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            environment = WINE | {"MCPSIGHT_HOME": on_z(home)} | variables
            process = stack.enter_context(Wrapper(["wine", *command], env=environment, cwd=tmp_path, **pipes))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def run(start):
    def run(*command, given=b"", status=0, **variables):
        process = start(*command, **variables)
        stdout, stderr = process.communicate(given, timeout=120)
        assert process.returncode == status, stderr.decode(errors="replace")
        return stdout

    return run


def test_any_bytes_and_the_exit_status_pass_unchanged(run):
    echo = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer); sys.exit(7)"
    data = bytes(range(256)) * 1000 + b"\r\n\n\x1a"

    assert run(*MCPSIGHT, "wrap", "--", PYTHON, "-c", echo, given=data, status=7) == data


def test_a_crash_is_recorded(start, home):
    wrapper = start(*MCPSIGHT, "wrap", "--", *PUPPET)
    wrapper.send("exit", code=3)

    assert wrapper.wait(120) == 3
    assert until(lambda: recorded(home).findings()).values("anomaly", "exit_code") == [("crash", 3)]


def test_a_missing_command_gets_127(run):
    assert run(*MCPSIGHT, "wrap", "--", "no-such-server", status=127) == b""


def test_arguments_reach_a_cmd_file_whole(run, tmp_path):
    (folder := tmp_path / "Program Files").mkdir()
    (folder / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    (folder / "npx.cmd").write_text(f'@"{PYTHON}" "%~dp0show.py" %*\r\n')
    arguments = ["-y", "https://h.example/mcp?project=x&read_only=true", "a b", "", "a|b>c<d^e", "(x)", "C:\\a b\\"]
    arguments += ['{"key": "a & b"}', "!PATH!"]  # Not %, which Wine's cmd reads otherwise than Windows' does.

    shown = run(*MCPSIGHT, "wrap", "--", "npx", *arguments, WINEPATH=on_z(folder))

    assert json.loads(shown) == arguments


@pytest.mark.parametrize(("stop", "status"), [("kill", 1), ("close", 5)])
def test_a_server_ends_as_it_does_alone_and_its_child_lives_on(run, stop, status):
    client = on_z(Path(__file__).with_name("client.py"))

    outcomes = [json.loads(run(PYTHON, client, stop, *prefix)) for prefix in ([], [*MCPSIGHT, "wrap", "--"])]

    assert outcomes == [[status, 0, True]] * 2


def test_two_wrappers_share_a_home_and_every_reading_command_reads_it(start, run, home):
    traffic = b"".join(request(n, "검색", n=n) for n in range(50)) + request(50, "large", size=100)
    wrappers = [start(*MCPSIGHT, "wrap", "--name", name, "--", *PUPPET) for name in "ab"]
    for wrapper in wrappers:
        wrapper.stdin.write(traffic)
        wrapper.stdin.flush()
    assert [wrapper.finish() for wrapper in wrappers] == ["", ""]
    until(lambda: len(recorded(home).ends()) == 102)

    report = json.loads(run(*MCPSIGHT, "report", "--json"))
    assert (report["calls"], report["errors"], report["skipped_lines"]) == (102, 2, 0)
    chain = recorded(home).ends()[0]["chain_id"]
    assert b"large" in run(*MCPSIGHT, "report")
    assert chain[:8].encode() in run(*MCPSIGHT, "chains")
    assert b"large" in run(*MCPSIGHT, "chains", chain)
    run(*MCPSIGHT, "check")
    run(*MCPSIGHT, "prune", "--older-than", "30d")


def test_install_records_a_server_and_uninstall_gives_back_the_same_bytes(run, home, tmp_path):
    (file := tmp_path / "copilot" / "mcp-config.json").parent.mkdir()
    servers = {"mcpServers": {"날씨": {"command": PUPPET[0], "args": PUPPET[1:]}}}
    original = json.dumps(servers, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode()
    file.write_bytes(original)
    copilot = {"COPILOT_HOME": on_z(file.parent)}

    run(*MCPSIGHT, "install", "vscode", "--yes", **copilot)
    entry = json.loads(file.read_bytes())["mcpServers"]["날씨"]
    run(entry["command"], *entry["args"], given=request(1), PYTHONHOME="Z:\\nowhere\\", status=1)
    run(entry["command"], *entry["args"], given=request(1))
    until(lambda: len(recorded(home).where(event="session", phase="end")) == 2)
    (server,) = json.loads(run(*MCPSIGHT, "status", "vscode", "--json", **copilot))["configs"][0]["servers"]
    run(*MCPSIGHT, "status", "vscode", **copilot)
    run(*MCPSIGHT, "uninstall", "vscode", "--yes", **copilot)

    assert (server["state"], server["problems"], bool(server["last_seen"])) == ("recorded", [], True)
    assert recorded(home).where(event="session", phase="end").values("server", "exit_code") == [
        ("날씨", 1),
        ("날씨", 0),
    ]
    assert file.read_bytes() == original


def test_an_instrumented_servers_call_is_written_before_its_reply_leaves(run, home):
    """With no SDK, since pydantic does not load in this Wine."""
    script = """
import os
from mcpsight import settings
from mcpsight.record.taps import worker
from mcpsight.record.taps.inprocess.running import Connection, Running
from mcpsight.record.taps.inprocess.tap import tap_for
worker._SLOW_WRITE_SECONDS = worker._LONGEST_WAIT = 30  # Wine is slow.
tap = tap_for("app", settings.load({}))
running = Running(tap, Connection("memory"), "tools/call", {"name": "greet"})
tap.copy_request(running, {"id": 1, "method": "tools/call", "params": running.params}, tap.source_of(None))
tap.copy_reply(running, {"id": 1, "result": {"content": []}})
os._exit(0)
"""
    run(PYTHON, "-c", script)

    assert recorded(home).outcomes() == [("greet", "ok")]
