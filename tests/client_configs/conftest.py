import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcpsight.cli.main import cli

SAMPLES = Path(__file__).parent / "configs"
_VARIABLES = (
    "XDG_CONFIG_HOME",
    "XDG_CACHE_HOME",
    "CODEX_HOME",
    "CLAUDE_CONFIG_DIR",
    "GEMINI_CLI_HOME",
    "APPDATA",
    "COPILOT_HOME",
    "CLAUDE_CODE_MANAGED_SETTINGS_PATH",
)


class User:
    """Someone with a home folder of their own, standing in a project."""

    def __init__(self, folder):
        self.folder, self.project = folder, folder / "project"
        self.project.mkdir(parents=True)

    def saves(self, path, content):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def configures(self, path=".cursor/mcp.json", /, **servers):
        return self.saves(path, json.dumps({"mcpServers": servers}, indent=2))

    def sample(self, client):
        (file,) = SAMPLES.glob(f"{client}.*")
        return file.read_text(encoding="utf-8")

    def runs(self, *arguments, status=0, answer=None):
        result = CliRunner().invoke(cli, list(map(str, arguments)), input=answer, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    def servers(self):
        configs = json.loads(self.runs("status", "--json"))["configs"]
        return {server["name"]: server for config in configs for server in config["servers"]}


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """No test finds the developer's own clients."""
    user = User(tmp_path / "user")
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(user.folder))
    for name in _VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("mcpsight.client_configs.known.SYSTEM_ROOT", f"{user.folder}/system/")
    monkeypatch.chdir(user.project)
    return user
