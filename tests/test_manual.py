"""Every command that the docs show is run as it stands there, and their flags are those of `--help`."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mcpsight import settings
from mcpsight.cli.main import cli
from programs import ROOT, free_port, invoke, program, recorded, until
from recordings import Session
from services import service
from transcripts import ClaudeCode

pytestmark = [pytest.mark.slow, pytest.mark.posix]

MANUAL = "\n".join(file.read_text() for file in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
BLOCKS = "".join(re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)).replace("\\\n", "")
IN_TEXT = re.findall(r"`((?:mcpsight|docker compose) [^`]+)`", re.sub(r"```.*?```", "", MANUAL, flags=re.DOTALL))
SHOWN = sorted({" ".join(line.partition(" #")[0].split()) for line in BLOCKS.splitlines()})
MENTIONED = sorted({" ".join(span.split()) for span in IN_TEXT})
OURS = [line for line in SHOWN if re.match(r"(\.venv/bin/)?mcpsight (?!replay)", line)]
ADDED_TO_A_CLIENT = [line for line in SHOWN if line.startswith("claude mcp add ")]
COMPOSE = sorted({line for line in SHOWN + MENTIONED if line.startswith("docker compose ")})
# These need more than a shell, and have tests of their own.
ELSEWHERE = {
    "scripts/demo": "cli/test_demo.py",
    "scripts/test": "cli/test_demo.py",
    "python3 -m venv .venv && .venv/bin/pip install .": "cli/test_demo.py",
    "scripts/verify": "stack/test_running.py",
    ".ci/preview-tools": "dashboards/preview.py",
    ".venv/bin/python scripts/preview": "dashboards/preview.py",
    ".venv/bin/python scripts/bench": "test_benchmark.py",
    "openssl req": "stack/test_beyond_one_machine.py",
    "pip install .": "cli/test_demo.py",
    "python server.py": "test_production.py",
    "mcpsight replay": "test_troubleshooting.py",
    ".venv/bin/pip install atheris && .venv/bin/python tests/fuzz.py": "test_fuzz_targets.py",
}
# There is no engine and no cluster here. tests/stack checks the files that these name.
NOT_RUN = ("docker run ", "kubectl ")
# What each prints when it has done its job or, if it goes on until Ctrl-C, when it is ready.
PRINTS = {
    "report": "lookup_order",
    "report --by": "acme",
    "calls": "call",
    "silence --server": "shop",
    "silence --list": "ilence",
    "chains": "lookup_order",
    "check": "loop",
    "advise": "lookup_order",
    "compare": "Too few calls",
    "import": "added 1 call",
    "export": "dashboards/overview.json",
    "prune": "Would delete",
    "install": "wrap",
    "uninstall": "notes",
    "status": "notes",
    "watch --test": "sent",
    "watch --diagnosis-preview": '"messages"',
}
READY = {"tail": "Following", "ui": "The dashboard is at", "watch": "Watching", "proxy": "Point the client at"}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "reader", "version": "1"}}


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """A reader's shell, with recordings, a client and a webhook. Addresses in a command become this test's own."""
    home = tmp_path / ".mcpsight"
    looping = Session(home)
    looping.by("ada", "acme")
    chain = looping.loops("lookup_order").save().chain_id
    for version, days in (("1.4", 10), ("1.5", 1)):
        for folder in (home, tmp_path / ("before" if days > 1 else "after")):
            session, hello = Session(folder, time.time() - days * 86400), {"serverInfo": {"version": version}}
            session.ask("initialize").result(hello)
            session.calls(1, "search").save()
    transcript = ClaudeCode(tmp_path, start=time.time() - 600).call("lookup_order", {}).save()
    (tmp_path / "Downloads").mkdir()
    shutil.copy(transcript, tmp_path / "Downloads/transcript.jsonl")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / ".cursor").mkdir()
    (tmp_path / ".cursor/mcp.json").write_text(json.dumps({"mcpServers": {"notes": {"command": "cat"}}}))
    environment = {"HOME": str(tmp_path), "BROWSER": "true", "PATH": f"{tmp_path}/.venv/bin:{os.environ['PATH']}"}

    def start(line):
        line = re.sub(r"http://(localhost|127.0.0.1):\d+", backend.url, line)
        line = re.sub("181aec1e|3fa1c2d90b7e", chain[:8], line)
        line = line.replace("9464", str(free_port())).replace(" proxy ", f" proxy --listen 127.0.0.1:{free_port()} ")
        streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
        process = subprocess.Popen(f"exec {line}", shell=True, cwd=tmp_path, env=environment, **streams)
        process.output = Path(output.name).read_text
        return process

    with service() as backend, (tmp_path / "output").open("w") as output:
        (home / "config.toml").write_text(f'slack_webhook = "{backend.url}/hook"\n')
        yield start


def test_no_command_is_left_out():
    others = [line for line in SHOWN if line not in OURS + ADDED_TO_A_CLIENT + COMPOSE]

    assert [line for line in others if not line.startswith((*ELSEWHERE, *NOT_RUN))] == []
    assert all((ROOT / "tests" / file).exists() for file in ELSEWHERE.values())


@pytest.mark.parametrize("line", OURS)
def test_a_command_of_ours_does_its_job(line, shell):
    name, *rest = line.split()[1:]
    result = PRINTS.get(" ".join([name, *rest[:1]])) or PRINTS.get(name)
    if name == "uninstall":
        with shell("mcpsight install --yes") as installing:
            assert installing.wait() == 0

    with shell(line + " --yes" * name.endswith("install")) as process:
        if result is None:
            until(lambda: READY[name] in process.output() or process.poll() is not None)
            assert process.poll() is None, process.output()
            process.send_signal(signal.SIGINT)

    assert process.returncode == (name == "check"), process.output()
    assert (result or READY[name]) in process.output()


@pytest.mark.parametrize("line", ADDED_TO_A_CLIENT)
def test_a_server_added_to_a_client_answers(line, shell, tmp_path):
    command = line.partition(" -- ")[2]
    command = re.sub(r"npx -y @modelcontextprotocol/(\S+)", lambda package: program(f"mcp-{package[1]}"), command)

    with shell(command) as server:
        hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
        os.write(server.stdin.fileno(), json.dumps(hello).encode() + b"\n")
        until(lambda: '"serverInfo"' in server.output() or server.poll() is not None)

    assert '"serverInfo"' in server.output()
    if " wrap " in line:
        until(lambda: recorded(tmp_path / ".mcpsight").where(server="notes", method="initialize"))


@pytest.mark.parametrize("line", COMPOSE)
def test_a_compose_command_gets_as_far_as_the_engine(line, tmp_path):
    words, no_engine = shlex.split(line)[2:], tmp_path / "no-engine"
    environment = {"HOME": str(tmp_path), "DOCKER_HOST": f"unix://{no_engine}"}
    environment |= {"COMPOSE_FILE": "docker-compose.yml:central/compose.yaml"}
    environment |= {"MCPSIGHT_CENTRAL": "central.example", "MCPSIGHT_HOST": "laptop", "MCPSIGHT_PASSWORD": "x"}
    compose = [program("docker-compose"), f"--env-file={os.devnull}"]
    options = {"cwd": ROOT, "env": environment, "capture_output": True, "text": True, "check": False}

    assert no_engine.name in subprocess.run([*compose, *words], **options).stderr
    services = subprocess.run([*compose, "--profile=*", "config", "--services"], **options).stdout.split()
    assert set(re.findall(r"\b(?:exec|run|restart|logs|rm)(?: --[\w-]+)* ([a-z][\w-]*)", line)) <= set(services)


@pytest.mark.parametrize("name", cli.commands)
def test_help_and_the_docs_name_the_same_flags(name):
    in_help = set(
        re.findall(
            r"^  (?:-\w, )?(--[\w-]+)",
            invoke(name, *getattr(cli.commands[name], "commands", ()), "--help").stdout,
            re.MULTILINE,
        )
    ) - {"--help"}
    lines = [line for line in SHOWN + MENTIONED if re.search(rf"mcpsight\"? {name}(?![\w-])", line)]
    used = {flag for line in lines for flag in re.findall(r"--[\w-]+", line.partition(f" {name}")[2].split(" -- ")[0])}
    for_settings = {"--" + setting.replace("_", "-") for setting in settings.OPTIONS}

    assert lines
    assert used - in_help == set()
    assert in_help - for_settings - set(re.findall(r"--[\w-]+", MANUAL)) == set()


def test_help_lists_every_command_under_what_a_person_wants():
    sections = invoke("--help").stdout.partition("\nRecord:")[2]

    assert sorted(re.findall(r"^  ([a-z][\w-]+) ", sections, re.MULTILINE)) == sorted(cli.commands)
