"""Helpers for tests that run real processes."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from conversation import Events
from mcpsight.cli.main import cli

ROOT = Path(__file__).parent.parent
SERVERS = ROOT / "tests" / "servers"
MCPSIGHT = str(Path(sys.executable).with_name("mcpsight"))


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


def recorded(home):
    lines = [line for file in sorted(home.glob("logs/*.jsonl")) for line in file.read_bytes().splitlines(True)]
    return Events(json.loads(line) for line in lines if line.endswith(b"\n"))


def everything_in(home):
    return "".join(file.read_text(errors="replace") for file in home.rglob("*") if file.is_file())


def mcpsight(*arguments, **options):
    return subprocess.run([MCPSIGHT, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def invoke(*arguments):
    """A command in this process, which is quicker."""
    # Before 8.2, click mixes stderr into stdout unless told not to.
    runner = CliRunner(mix_stderr=False) if hasattr(CliRunner(), "mix_stderr") else CliRunner()
    return runner.invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def answer(*arguments):
    return json.loads(invoke(*arguments, "--json").stdout)


def program(name):
    where = "get it from Grafana's releases" if name in ("loki", "promtail") else ".ci/run installs it"
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH; {where}")


def python_with_mcp_1():
    python = ROOT / ".venv-mcp1" / "bin" / "python"
    return str(python) if python.exists() else pytest.skip("there is no mcp 1.x environment; scripts/test makes it")


def free_port():
    """It is left in TIME_WAIT: a server can bind it, but for a minute the system gives it to nobody else."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(command, port, stop="terminate"):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            until(lambda: is_listening(port) or process.poll() is not None)
            yield f"http://127.0.0.1:{port}"
        finally:
            getattr(process, stop)()
