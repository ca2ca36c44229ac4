import json
import os
import sys
from datetime import UTC, datetime

import pytest
from mcp import Client, StdioServerParameters, stdio_client

from mcpsight.wording import size
from programs import MCPSIGHT, program, recorded, until

pytestmark = pytest.mark.posix


@pytest.mark.anyio
async def test_an_installed_entry_starts_with_no_environment_in_a_read_only_folder_and_is_seen(user, home):
    name = " time $HOME\x1b[2J "
    file = user.configures(**{name: {"command": sys.executable, "args": ["-m", "mcp_server_time"]}})
    user.runs("install", "--yes")
    assert "not seen yet" in user.runs("status")
    (entry,) = json.loads(file.read_text())["mcpServers"].values()
    user.project.chmod(0o555)
    started = datetime.now(UTC)

    bare = StdioServerParameters(command=program("env"), args=["-i", entry["command"], *entry["args"]])
    async with Client(stdio_client(bare, sys.__stderr__), mode="legacy") as client:
        result = await client.call_tool("get_current_time", {"timezone": "UTC"})
    until(lambda: any(event.get("outcome") == "ok" and event["event"] == "call" for event in recorded(home)))

    server = user.servers()[name]
    assert not result.is_error
    assert list(user.project.iterdir()) == []
    assert {event["server"] for event in recorded(home)} == {server["recorded_as"]} == {"time _HOME\\x1b[2J"}
    assert started < datetime.fromisoformat(server["last_seen"]) < datetime.now(UTC)
    assert "time $HOME\\x1b[2J" in user.runs("status")


def test_a_server_wrapped_by_hand_is_looked_up_under_its_own_name_and_home(user):
    event = {"v": 1, "timestamp": "2026-03-01T09:00:00.000000Z", "event": "session", "server": "weather"}
    user.saves("other/logs/tools_20260301.jsonl", json.dumps(event) + "\n")
    user.configures(a={"command": MCPSIGHT, "args": ["wrap", "--home=~/other", "npx", "-y", "@scope/weather"]})

    assert user.servers()["a"]["last_seen"] == "2026-03-01T09:00:00Z"
    assert "as weather, in ~/other" in user.runs("status")
    assert "wrapped by hand" in user.runs("uninstall")


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"command": "no-such-program"}, "no-such-program was not found"),
        ({"command": sys.executable, "cwd": "/no/such/folder"}, "cwd is not a folder"),
        ({"args": []}, "neither a command nor a url"),
        ({"command": MCPSIGHT, "args": ["wrap", "--name"]}, "No command follows wrap"),
        ({"command": MCPSIGHT, "args": ["wrap", "--", "npx -y notes"]}, "holds arguments"),
        ({"command": MCPSIGHT, "args": ["wrap", "--home", MCPSIGHT, "--", sys.executable]}, "cannot be written"),
    ],
)
def test_a_misconfigured_server_has_its_problem_named(user, settings, problem):
    user.configures(a=settings)

    (found,) = user.servers()["a"]["problems"]
    assert problem in found


def test_what_only_the_client_can_resolve_is_no_problem(user):
    user.saves("bin/notes", "").chmod(0o755)
    user.configures(
        variable={"command": "${workspaceFolder}/my server"},
        relative={"command": "./server", "cwd": "tools"},
        own_path={"command": "notes", "env": {"PATH": str(user.folder / "bin")}},
    )

    assert [server["problems"] for server in user.servers().values()] == [[], [], []]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('{"mcpServers": {"a": {}}, "mcpServers": {}}', "mcpServers is there more than once"),
        ('{"servers": {"a": {}}}', "Move them to mcpServers"),
        ('{"mcpServers": [{"name": "a"}]}', "must map each server's name"),
        ('{"mcpServers": {},}', "trailing commas"),
    ],
)
def test_a_misconfigured_file_has_its_problem_named_beside_the_client_s_logs(user, content, problem):
    user.saves(".claude.json", content)

    shown = user.runs("status")

    assert problem in shown
    assert "claude-cli-nodejs" in shown


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads every folder")
def test_folders_that_cannot_be_read_are_named(user, home):
    user.configures(notes={"command": sys.executable})
    user.runs("install", "--yes")
    closed = [home, user.saves(".config/Code/User/mcp.json", "{}").parent.parent]
    for folder in closed:
        folder.chmod(0)

    shown = user.runs("status")
    for folder in closed:
        folder.chmod(0o700)

    assert "last seen is unknown" in shown
    assert "It cannot be read: Permission denied" in shown


def test_it_says_how_much_disk_the_home_takes(user, home):
    assert "Nothing is stored" in user.runs("status")
    user.saves(home / "logs/tools_20260101.jsonl", "\n" * 2000)

    assert json.loads(user.runs("status", "--json"))["disk_bytes"]["recordings"] == 2000
    assert f"recordings {size(2000)}, chain files" in user.runs("status")
