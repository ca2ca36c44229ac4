import json
import os
import re
import stat
import subprocess
import sys
import sysconfig
from pathlib import Path

import click
import pytest

from mcpsight.cli.install import CLIENTS
from mcpsight.client_configs import config, saving
from mcpsight.client_configs.entries import AS_MODULE
from mcpsight.client_configs.known import known_clients
from programs import MCPSIGHT, program, recorded

pytestmark = pytest.mark.posix

WRAPPED = {
    "claude-desktop": {"filesystem", "github", "날씨"},
    "claude-code": {"time", "db"},
    "cursor": {"notes", "bare"},
    "vscode": {"search", "lint"},
    "codex": {"inline", "dotted", "docs.search", "bare"},
    "gemini": {"tools"},
}
SAVED_AS = {
    "it is": lambda text: text,
    "by Notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "with tabs and no last line end": lambda text: text.replace("  ", "\t").rstrip(),
}
NOTES = {"command": "node", "args": ["notes.js"]}


def servers_in(file):
    return json.loads(file.read_text())["mcpServers"]


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_config_survives_byte_for_byte_and_no_secret_is_shown(user, client, form):
    (place,) = [known.user_files[0] for known in known_clients(user.folder) if known.name == client][:1]
    original = SAVED_AS[form](user.sample(client)).encode()
    file = user.saves(place, original)

    shown = user.runs("install", client, "--yes")
    installed = file.read_bytes()
    wrapped = {name for name, server in user.servers().items() if server["state"] == "recorded"}
    shown += user.runs("install", "--yes") + user.runs("status") + user.runs("status", "--json")
    assert file.read_bytes() == installed
    shown += user.runs("uninstall", "--yes")

    assert wrapped == WRAPPED[client]
    assert set(re.findall(rb"\r?\n", installed)) == set(re.findall(rb"\r?\n", original))
    assert file.read_bytes() == original
    assert "hunter2" not in shown


def test_a_link_its_target_s_mode_and_owner_survive_and_the_backup_is_private(user, home):
    target = user.configures("dotfiles/cursor.json", notes=NOTES)
    original = target.read_bytes()
    target.chmod(0o640)
    if os.getuid() == 0:
        os.chown(target, 1234, 5678)
    before = target.stat()
    (user.folder / ".cursor").mkdir()
    (link := user.folder / ".cursor/mcp.json").symlink_to("../dotfiles/cursor.json")

    user.runs("install", "--yes")

    (backup,) = (home / "backups").iterdir()
    after = target.stat()
    assert link.readlink() == Path("../dotfiles/cursor.json")
    assert servers_in(target)["notes"]["command"] == sys.executable
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert list(target.parent.iterdir()) == [target]
    assert backup.read_bytes() == original
    assert [stat.S_IMODE(path.stat().st_mode) for path in (backup, backup.parent)] == [0o600, 0o700]


@pytest.mark.parametrize(
    ("flags", "answer", "status"), [(["--dry-run", "--yes"], None, 0), ([], "n\n", 1), ([], "\n", 1), ([], "", 2)]
)
def test_without_a_yes_the_change_is_shown_and_nothing_is_written(user, home, flags, answer, status):
    file = user.configures(notes=NOTES)

    shown = user.runs("install", *flags, answer=answer, status=status)

    assert f"+ {sys.executable} -E -P -m mcpsight wrap --name notes --home {home} -- node …" in shown
    assert servers_in(file) == {"notes": NOTES}
    assert not home.exists()


def test_what_the_client_writes_while_the_user_reads_is_kept(user, monkeypatch):
    file = user.configures(notes=NOTES)
    monkeypatch.setattr(click, "confirm", lambda *_, **__: user.configures(new=NOTES, notes=NOTES))

    user.runs("install")

    assert [server["command"] for server in servers_in(file).values()] == ["node", sys.executable]


@pytest.mark.parametrize(("writes", "status", "command", "backups"), [(1, 0, sys.executable, 1), (100, 1, "node", 0)])
def test_what_the_client_writes_during_the_save_is_kept(user, home, monkeypatch, writes, status, command, backups):
    file = user.configures(notes=NOTES)
    written, copystat = [], saving.shutil.copystat

    def meanwhile(*paths):
        if len(written) < writes:
            written.append({"url": str(len(written))})
            user.configures(notes=NOTES, new=written[-1])
        copystat(*paths)

    monkeypatch.setattr(saving.shutil, "copystat", meanwhile)
    user.runs("install", "--yes", status=status)

    assert servers_in(file)["new"] == written[-1]
    assert servers_in(file)["notes"]["command"] == command
    assert len(list((home / "backups").iterdir())) == backups


def test_a_failed_write_leaves_the_file_and_no_litter(user, monkeypatch):
    file = user.configures(notes=NOTES)

    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", refuse)

    assert "No space left" in user.runs("install", "--yes", status=1)
    assert servers_in(file) == {"notes": NOTES}
    assert list(file.parent.iterdir()) == [file]


def test_another_user_s_file_is_left_alone(user, monkeypatch):
    file = user.configures(notes=NOTES)
    monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + 1)

    assert "belongs to another user" in user.runs("install", "--yes", status=1)
    assert servers_in(file) == {"notes": NOTES}


def test_no_backup_means_no_change(user):
    file = user.configures(notes=NOTES)

    assert "No backup can be kept" in user.runs("install", "--yes", "--home", file / "home", status=1)
    assert servers_in(file) == {"notes": NOTES}


@pytest.mark.parametrize(
    ("path", "content", "reason"),
    [
        (".claude.json", '{\n/* a\nb */ "key": "hunter2"\n"b": 1}', "not valid JSON at line 4, column 1"),
        (".claude.json", '{"mcpServers": {"a": {"command": "C:\\Users\\hunter2"}}}', "double each backslash"),
        (".claude.json", "{\u201cmcpServers\u201d: {}}", "curly quotes"),
        (".codex/config.toml", 'command = "C:\\Users\\hunter2"', "double each backslash"),
        (".codex/config.toml", "a = 1\r\nb =\u00a02", "no-break space"),
        (".codex/config.toml", "a = " + "9" * 5000, "thousands of digits"),
        (".claude.json", '{"mcpServers": {,}}', "not valid JSON"),
        (".claude.json", "{} /* open", "not valid JSON"),
        (".claude.json", "[]", "not a JSON object"),
        (".claude.json", "[" * 100_000, "nested too deeply"),
        (".claude.json", "{}".encode("utf-16"), "not UTF-8"),
        (".codex/config.toml", "a = 1\nkey = hunter2", "line 2"),
        (".codex/config.toml", "[mcp_servers.a]\n[mcp_servers.a]", "twice"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_parsed_is_left_alone_and_the_others_are_done(user, path, content, reason):
    bad, good = user.saves(path, content), user.configures(notes=NOTES)
    before = bad.read_bytes()

    shown = user.runs("install", "--yes", status=1)

    assert reason in shown
    assert reason in user.runs("status")
    assert "hunter2" not in shown
    assert bad.read_bytes() == before
    assert servers_in(good)["notes"]["command"] == sys.executable


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda file: file.chmod(0o444), "read-only"),
        (lambda file: file.with_name("twin").hardlink_to(file), "hard links"),
        (lambda file: os.truncate(file, config.MAX_JSON_BYTES + 1), "limit of 256 MiB"),
        (lambda file: file.unlink() or os.mkfifo(file), "not a regular file"),
        (lambda file: file.unlink() or file.symlink_to("gone"), "link to a file that is gone"),
    ],
)
def test_a_file_that_cannot_be_replaced_is_left_alone(user, spoil, reason):
    file = user.configures(notes=NOTES)
    spoil(file)
    before = file.lstat()

    assert reason in user.runs("install", "--yes", status=1)
    assert (file.lstat().st_ino, file.lstat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@pytest.mark.parametrize("content", ["", "\ufeff\r\n", "// later\n", "{}", '{"mcpServers": null}'])
def test_a_file_with_no_servers_is_no_error(user, content):
    user.saves(".cursor/mcp.json", content)

    assert "No MCP servers were found" in user.runs("install", "--yes")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"type": "http", "url": "https://a.example", "command": "x"}, "mcp-remote"),
        ({"command": "npx -y notes"}, "Move them to args"),
        ({"command": f"{sys.executable} notes.py"}, "Move them to args"),
        ({"command": "~/bin/notes"}, "full path"),
        ({"command": "x", "args": "--all"}, "list"),
        ({"command": "x", "args": ["--port", 80]}, "list"),
        ("npx notes", "neither a command nor a url"),
        ({"command": "uvx", "args": ["mcpsight", "wrap", "--", "x"]}, "recorded already"),
        ({"command": MCPSIGHT, "args": ["wrap", "--name", "a", "--", "x"]}, "recorded already"),
    ],
)
def test_an_entry_that_is_not_ours_to_change_stays_both_ways(user, settings, reason):
    file = user.configures(a=settings)

    assert reason in user.runs("install", "--yes")
    assert servers_in(file) == {"a": settings}
    user.runs("uninstall", "--yes")
    assert servers_in(file) == {"a": settings}


def test_clients_servers_and_files_can_be_chosen(user):
    cursor, gemini = user.configures(a=NOTES, b=NOTES), user.configures(".gemini/settings.json", a=NOTES)
    elsewhere = user.configures("editor/servers.json", c=NOTES)

    user.runs("install", "cursor", "--server", "a", "--yes")
    user.runs("install", "--config", elsewhere, "--yes")

    commands = [server["command"] for file in (cursor, gemini, elsewhere) for server in servers_in(file).values()]
    assert commands == [sys.executable, "node", "node", sys.executable]
    assert "no config has a server named z" in user.runs("install", "--server", "z", status=2)
    assert "does not exist" in user.runs("status", "--config", "nowhere.json", status=2)


def test_uninstall_finds_a_project_from_anywhere_and_keeps_later_edits(user, monkeypatch):
    file = user.configures("project/.mcp.json", notes=NOTES)
    user.runs("install", "--yes")
    user.configures(file, renamed=servers_in(file)["notes"] | {"env": {"A": "1"}}, new=NOTES)
    monkeypatch.chdir(user.folder)

    user.runs("uninstall", "--yes")

    assert servers_in(file) == {"renamed": NOTES | {"env": {"A": "1"}}, "new": NOTES}
    assert user.servers() == {}


def test_the_home_folder_as_a_project_is_one_file(user, monkeypatch):
    user.configures(notes=NOTES)
    monkeypatch.chdir(user.folder)

    assert "Change 1 server in 1 file?" in user.runs("install", answer="y\n")


def test_a_project_file_in_git_needs_a_flag_and_gets_a_warning(user, monkeypatch):
    file = user.configures("project/.mcp.json", notes=NOTES)
    subprocess.run([program("git"), "init", "-q"], check=True)
    assert "Do not commit" in user.runs("install", "--dry-run")
    user.saves("project/.gitignore", ".mcp.json")
    assert "Warning" not in user.runs("install", "--dry-run").partition("Each server")[0]
    subprocess.run(["git", "add", "--force", file], check=True)
    monkeypatch.chdir(user.saves("project/src/main.py", "").parent)

    assert "add --shared" in user.runs("install", "--yes")
    assert servers_in(file) == {"notes": NOTES}
    assert "Do not commit" in user.runs("install", "--yes", "--shared")
    assert servers_in(file)["notes"]["command"] == sys.executable


@pytest.mark.parametrize("environment", ["cache/archive-v0/abc", "tagged/abc"])
def test_a_path_in_a_temporary_environment_is_never_written(user, monkeypatch, environment):
    file = user.configures(notes=NOTES)
    user.saves("tagged/CACHEDIR.TAG", "")
    user.saves("tools/mcpsight/CACHEDIR.TAG", "")
    temporary, lasting = (user.saves(f"{folder}/bin/mcpsight", "") for folder in (environment, "tools/mcpsight"))
    for script in (temporary, lasting):
        script.chmod(0o755)
    monkeypatch.setattr(sys, "argv", [str(temporary)])
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(temporary.parent))

    monkeypatch.setenv("PATH", str(temporary.parent))
    assert "uv tool install" in user.runs("install", "--yes", status=2)
    assert servers_in(file) == {"notes": NOTES}

    monkeypatch.setenv("PATH", str(lasting.parent), prepend=os.pathsep)
    user.runs("install", "--yes")
    assert servers_in(file)["notes"]["command"] == str(lasting)


def test_install_repairs_a_moved_mcpsight_and_moves_the_home_only_when_asked(user):
    arguments = ["wrap", "--name", "a", "--home", "/old", "--capture", "full", "--", "node"]
    file = user.configures(a={"command": "/gone/mcpsight", "args": arguments})
    assert "Run `mcpsight install` again" in user.runs("status")

    user.runs("install", "--yes")
    assert servers_in(file)["a"] == {"command": sys.executable, "args": [*AS_MODULE, *arguments]}

    user.runs("install", "--yes", "--home", "new")
    assert servers_in(file)["a"]["args"] == [*AS_MODULE, *arguments[:4], str(user.project / "new"), *arguments[5:]]


@pytest.mark.parametrize(
    ("platform", "variables", "path"),
    [
        ("darwin", {}, "Library/Application Support/Claude/claude_desktop_config.json"),
        ("win32", {"APPDATA": "roaming"}, "roaming/Code/User/mcp.json"),
        ("win32", {}, "AppData/Local/Packages/Claude_x/LocalCache/Roaming/Claude/claude_desktop_config.json"),
        ("linux", {"XDG_CONFIG_HOME": "xdg"}, "xdg/Code/User/profiles/1a2b/mcp.json"),
        ("linux", {"CLAUDE_CONFIG_DIR": "work"}, "work/.claude.json"),
        ("linux", {"COPILOT_HOME": "work"}, "work/mcp-config.json"),
        ("linux", {"CODEX_HOME": "work"}, "work/config.toml"),
        ("linux", {"GEMINI_CLI_HOME": "work"}, "work/.gemini/settings.json"),
    ],
)
def test_configs_are_looked_for_where_the_platform_and_the_variables_say(user, platform, variables, path):
    file = user.saves(path, "")
    clients = known_clients(user.folder, {name: str(user.folder / to) for name, to in variables.items()}, platform)

    assert file in [place for client in clients for place in client.user_files]
    assert tuple(dict.fromkeys(client.name for client in clients)) == CLIENTS


def test_vs_codes_portable_files_are_found_and_remembered(user, monkeypatch):
    files = [user.configures(path, notes=NOTES) for path in (".copilot/mcp-config.json", "project/.mcp.json")]
    originals = [file.read_bytes() for file in files]

    assert "Change 2 servers in 2 files?" in user.runs("install", "vscode", answer="y\n")
    assert "Recorded: 2 of 2 servers" in user.runs("status")
    monkeypatch.chdir(user.folder)
    user.runs("uninstall", "vscode", "--yes")

    assert [file.read_bytes() for file in files] == originals


@pytest.mark.parametrize("variable", ["PYTHONHOME", "PYTHONPATH"])
def test_a_clients_python_variables_reach_an_installed_server_and_not_mcpsight(user, home, variable):
    theirs = user.saves("theirs/sitecustomize.py", "raise SystemExit('not for mcpsight')").parent
    file = user.configures(a={"command": "printenv", "args": [variable], "env": {variable: str(theirs)}})
    user.runs("install", "--yes")
    entry = servers_in(file)["a"]

    done = subprocess.run([entry["command"], *entry["args"]], env=entry["env"], input=b"", capture_output=True)

    assert (done.returncode, done.stdout, done.stderr) == (0, f"{theirs}\n".encode(), b"")
    assert recorded(home).where(event="session")
