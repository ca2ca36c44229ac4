"""The clients, and where each keeps its configs and its logs."""

import os
import sys
from collections.abc import Mapping, Sequence
from glob import glob
from pathlib import Path
from typing import NamedTuple

from mcpsight.client_configs.document import ANY_KEY, Keys

_MCP_SERVERS: Keys = ("mcpServers",)
_CLAUDE_PROJECTS: Keys = ("projects", ANY_KEY, "mcpServers")
SERVER_TABLES = [_MCP_SERVERS, ("servers",), ("mcp_servers",)]


class Client(NamedTuple):
    name: str
    title: str
    tables: Sequence[Keys]
    user_files: Sequence[Path] = ()
    project_file: str | None = None
    logs: str | None = None
    needs_plain_json: bool = False
    expands_tilde: bool = False


# For a file that the user names, which may be any client's.
OTHER = Client("other", "Config", [*SERVER_TABLES, _CLAUDE_PROJECTS])


def known_clients(user: Path, environ: Mapping[str, str] = os.environ, platform: str = sys.platform) -> list[Client]:
    """VS Code is here twice, since it has two formats."""

    def folder(variable: str, default: Path) -> Path:
        return Path(os.path.expanduser(environ.get(variable) or default)).absolute()

    if platform == "darwin":
        apps, caches = user / "Library/Application Support", user / "Library/Caches"
        desktops, desktop_logs = [apps / "Claude"], [user / "Library/Logs/Claude"]
    elif platform == "win32":
        apps, caches = folder("APPDATA", user / "AppData/Roaming"), folder("LOCALAPPDATA", user / "AppData/Local")
        # The packaged app sees a private copy of the roaming folder.
        desktops = [*_matching(caches, "Packages/Claude_*/LocalCache/Roaming/Claude"), apps / "Claude"]
        desktop_logs = [*filter(os.path.isdir, [caches / "Claude/Logs"]), desktops[0] / "logs"]
    else:
        apps, caches = folder("XDG_CONFIG_HOME", user / ".config"), folder("XDG_CACHE_HOME", user / ".cache")
        desktops, desktop_logs = [apps / "Claude"], [apps / "Claude/logs"]
    editors = [apps / "Code/User", apps / "Code - Insiders/User", user / ".vscode-server/data/User"]
    profiles = [profile for editor in editors for profile in (editor, *_matching(editor, "profiles/*"))]
    vscode_logs = f"MCP: List Servers, then Show Output, and {apps / 'Code/logs'}"
    codex = folder("CODEX_HOME", user / ".codex")
    return [
        Client(
            "claude-desktop",
            "Claude Desktop",
            [_MCP_SERVERS],
            [desktop / "claude_desktop_config.json" for desktop in desktops],
            logs=" or ".join(str(logs / "mcp*.log") for logs in desktop_logs),
            needs_plain_json=True,
        ),
        Client(
            "claude-code",
            "Claude Code",
            [_MCP_SERVERS, _CLAUDE_PROJECTS],
            [folder("CLAUDE_CONFIG_DIR", user) / ".claude.json"],
            ".mcp.json",
            f"mcp-logs-* folders under {caches / 'claude-cli-nodejs'}",
            needs_plain_json=True,
        ),
        Client(
            "cursor",
            "Cursor",
            [_MCP_SERVERS],
            [user / ".cursor/mcp.json"],
            ".cursor/mcp.json",
            f"MCP Logs in the Output panel, and {apps / 'Cursor/logs'}",
        ),
        Client(
            "vscode",
            "VS Code",
            [("servers",)],
            [profile / "mcp.json" for profile in profiles],
            ".vscode/mcp.json",
            vscode_logs,
            expands_tilde=True,
        ),
        Client(
            "vscode",
            "VS Code or Copilot",
            [_MCP_SERVERS],
            [folder("COPILOT_HOME", user / ".copilot") / "mcp-config.json"],
            ".mcp.json",
            vscode_logs,
        ),
        Client("codex", "Codex", [("mcp_servers",)], [codex / "config.toml"], ".codex/config.toml", str(codex / "log")),
        Client(
            "gemini",
            "Gemini CLI",
            [_MCP_SERVERS],
            [folder("GEMINI_CLI_HOME", user) / ".gemini/settings.json"],
            ".gemini/settings.json",
            "the debug console (F12) of gemini --debug",
        ),
    ]


def _matching(folder: Path, pattern: str) -> list[Path]:
    """`Path.glob` raises where a folder cannot be read."""
    return [folder / name for name in sorted(glob(pattern, root_dir=folder))]
