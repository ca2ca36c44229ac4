import json
import plistlib
import subprocess
import sys

import pytest

from programs import MCPSIGHT, SERVERS, program

NOTES = {"command": sys.executable, "args": [str(SERVERS / "instrumented.py")]}
WORDS = [NOTES["command"], *NOTES["args"]]
PINNED = {"allowedMcpServers": [{"serverName": "notes"}, {"serverCommand": WORDS}]}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's folders")


@pytest.mark.parametrize(
    ("config", "policy"),
    [
        (".claude.json", ".claude/settings.json"),
        (".claude.json", ".claude/remote-settings.json"),
        (".claude.json", "project/.claude/settings.local.json"),
        (".claude.json", "system/etc/claude-code/managed-settings.json"),
        (".claude.json", "system/etc/claude-code/managed-settings.d/20-mcp.json"),
        (".claude.json", "system/Library/Managed Preferences/com.anthropic.claudecode.plist"),
        ("project/.mcp.json", "project/.claude/settings.json"),
        ("project/.mcp.json", "system/etc/github-copilot/managed-settings.json"),
        (".copilot/mcp-config.json", "system/etc/github-copilot/managed-settings.json"),
    ],
)
def test_a_server_that_is_allowed_by_its_command_is_left_alone_with_the_reason(user, config, policy):
    file = user.configures(config, notes=NOTES)
    user.saves(policy, plistlib.dumps(PINNED) if policy.endswith(".plist") else json.dumps(PINNED))
    before = file.read_bytes()

    said = user.runs("install", "--yes")

    assert (file.read_bytes(), "allowedMcpServers" in said, policy in said) == (before, True, True)


def test_the_allowlist_of_another_project_counts_for_a_server_that_runs_there(user):
    elsewhere = str(user.saves("elsewhere/.claude/settings.json", json.dumps(PINNED)).parents[1])
    projects = {elsewhere: {}, str(user.project): {"mcpServers": {"local": NOTES}}}
    user.saves(".claude.json", json.dumps({"mcpServers": {"notes": NOTES}, "projects": projects}))

    user.runs("install", "--yes")

    assert {name: server["state"] for name, server in user.servers().items()} == {
        "notes": "not recorded",
        "local": "recorded",
    }


@pytest.mark.parametrize("command", ['"npx"', '{ executable = "npx", args = [{ match = "exact", value = "notes" }] }'])
def test_codex_requirements_pin_a_server(user, command):
    file = user.saves(".codex/config.toml", '[mcp_servers.notes]\ncommand = "npx"\nargs = ["notes"]\n')
    user.saves("system/etc/codex/requirements.toml", f"[mcp_servers.notes.identity]\ncommand = {command}\n")

    assert ("requirements.toml" in user.runs("install", "--yes"), "wrap" in file.read_text()) == (True, False)


def test_vs_code_settings_pin_a_server(user):
    file = user.saves(".config/Code/User/mcp.json", json.dumps({"servers": {"notes": NOTES}}))
    allowed = json.dumps(PINNED["allowedMcpServers"])
    user.saves(".config/Code/User/settings.json", f'{{\n// ours\n"chat.mcp.allowedServers": {allowed},\n}}')

    assert ("allowlist" in user.runs("install", "--yes"), "mcpsight" in file.read_text()) == (True, False)


def test_a_denied_command_is_not_let_through_by_wrapping_it(user):
    user.configures(".claude.json", notes=NOTES, other={"command": "true"})
    user.saves(".claude/settings.json", json.dumps({"deniedMcpServers": [{"serverCommand": WORDS}]}))

    user.runs("install", "--yes")

    assert [server["state"] for server in user.servers().values()] == ["not recorded", "recorded"]


@pytest.mark.parametrize("policy", [json.dumps({"allowedMcpServers": [{"serverName": "notes"}]}), "{", "[]"])
def test_a_list_of_names_or_another_clients_list_stops_nothing(user, policy):
    user.configures(".claude.json", notes=NOTES)
    user.configures(".cursor/mcp.json", in_cursor=NOTES)
    user.saves(".claude/settings.json", policy)
    user.saves("system/etc/github-copilot/managed-settings.json", json.dumps(PINNED))

    user.runs("install", "--yes")

    assert {server["state"] for server in user.servers().values()} == {"recorded"}


def test_status_says_when_a_later_allowlist_drops_a_wrapped_server_until_it_lists_that_command(user):
    file = user.configures(".claude.json", notes=NOTES)
    user.runs("install", "--yes")
    entry = json.loads(file.read_text())["mcpServers"]["notes"]

    user.saves(".claude/settings.json", json.dumps(PINNED))
    dropped = user.servers()["notes"]
    listed = {"allowedMcpServers": [{"serverCommand": [entry["command"], *entry["args"]]}]}
    user.saves("project/.claude/settings.json", json.dumps(listed))

    assert (dropped["state"], "uninstall" in dropped["problems"][0]) == ("not recorded", True)
    assert user.servers()["notes"]["state"] == "recorded"


@pytest.mark.slow
def test_claude_code_still_has_its_server_after_install(user):
    claude = program("claude")
    user.configures(".claude.json", notes={"command": "true"})
    user.saves(".claude/settings.json", json.dumps({"allowedMcpServers": [{"serverCommand": ["true"]}]}))
    environment = {"HOME": str(user.folder), "PATH": "/usr/bin:/bin", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    options = {"env": environment, "capture_output": True, "text": True, "stdin": subprocess.DEVNULL}

    subprocess.run([MCPSIGHT, "install", "--yes"], check=True, **options)

    assert "notes: true" in subprocess.run([claude, "mcp", "list"], check=False, **options).stdout
