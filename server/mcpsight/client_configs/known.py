"""The clients, and where each keeps its configs and its logs."""

import os
import sys
from collections.abc import Mapping, Sequence
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple

from mcpsight.client_configs.document import ANY_KEY, Keys

_MCP_SERVERS: Keys = ("mcpServers",)
_CLAUDE_PROJECTS: Keys = ("projects", ANY_KEY, "mcpServers")
SYSTEM_ROOT = "/"
SERVER_TABLES = [_MCP_SERVERS, ("servers",), ("mcp_servers",)]


class McpClient(NamedTuple):
    name: str
    title: str
    tables: Sequence[Keys]
    user_files: Sequence[Path] = ()
    project_file: str | None = None
    logs: str | None = None
    needs_plain_json: bool = False
    expands_tilde: bool = False
    policy_files: Sequence[str] = ()
    """Glob patterns of the files that may allow servers by their command."""
    project_policy_files: Sequence[str] = ()


# For a file that the user names, which may be any client's.
OTHER = McpClient("other", "Config", [*SERVER_TABLES, _CLAUDE_PROJECTS])


def known_clients(user: Path, environ: Mapping[str, str] = os.environ, platform: str = sys.platform) -> list[McpClient]:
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
    managed = _managed_policies(environ, platform)
    claude = folder("CLAUDE_CONFIG_DIR", user / ".claude")
    claude_policies = [escape(str(claude / name)) for name in ("remote-settings.json", "settings.json")]
    vscode_policies = [*managed["vscode"], *(escape(str(profile / "settings.json")) for profile in profiles)]
    return [
        McpClient(
            "claude-desktop",
            "Claude Desktop",
            [_MCP_SERVERS],
            [desktop / "claude_desktop_config.json" for desktop in desktops],
            logs=" or ".join(str(logs / "mcp*.log") for logs in desktop_logs),
            needs_plain_json=True,
        ),
        McpClient(
            "claude-code",
            "Claude Code",
            [_MCP_SERVERS, _CLAUDE_PROJECTS],
            [folder("CLAUDE_CONFIG_DIR", user) / ".claude.json"],
            ".mcp.json",
            f"mcp-logs-* folders under {caches / 'claude-cli-nodejs'}",
            needs_plain_json=True,
            policy_files=[*managed["claude-code"], *claude_policies],
            project_policy_files=[".claude/settings.json", ".claude/settings.local.json"],
        ),
        McpClient(
            "cursor",
            "Cursor",
            [_MCP_SERVERS],
            [user / ".cursor/mcp.json"],
            ".cursor/mcp.json",
            f"MCP Logs in the Output panel, and {apps / 'Cursor/logs'}",
        ),
        McpClient(
            "vscode",
            "VS Code",
            [("servers",)],
            [profile / "mcp.json" for profile in profiles],
            ".vscode/mcp.json",
            vscode_logs,
            expands_tilde=True,
            policy_files=vscode_policies,
        ),
        McpClient(
            "vscode",
            "VS Code or Copilot",
            [_MCP_SERVERS],
            [folder("COPILOT_HOME", user / ".copilot") / "mcp-config.json"],
            ".mcp.json",
            vscode_logs,
            policy_files=vscode_policies,
        ),
        McpClient(
            "codex",
            "Codex",
            [("mcp_servers",)],
            [codex / "config.toml"],
            ".codex/config.toml",
            str(codex / "log"),
            policy_files=managed["codex"],
        ),
        McpClient(
            "gemini",
            "Gemini CLI",
            [_MCP_SERVERS],
            [folder("GEMINI_CLI_HOME", user) / ".gemini/settings.json"],
            ".gemini/settings.json",
            "the debug console (F12) of gemini --debug",
        ),
    ]


def _managed_policies(environ: Mapping[str, str], platform: str) -> dict[str, list[str]]:
    """By client, glob patterns of the files that an administrator installs."""
    claude, copilot, codex = (f"{SYSTEM_ROOT}etc/{name}" for name in ("claude-code", "github-copilot", "codex"))
    if platform in ("darwin", "win32"):
        programs = escape(environ.get("PROGRAMFILES", "C:/Program Files"))
        shared = programs if platform == "win32" else f"{SYSTEM_ROOT}Library/Application Support"
        claude, copilot = f"{shared}/ClaudeCode", f"{shared}/GitHubCopilot"
    if platform == "win32":
        codex = escape(environ.get("PROGRAMDATA", "C:/ProgramData")) + "/OpenAI/Codex"
    claude_folders = [claude, *filter(None, [escape(environ.get("CLAUDE_CODE_MANAGED_SETTINGS_PATH", ""))])]
    profiles = f"{SYSTEM_ROOT}Library/Managed Preferences"
    return {
        "claude-code": [
            *(f"{folder}/managed-settings{end}" for folder in claude_folders for end in (".json", ".d/*.json")),
            f"{profiles}/com.anthropic.claudecode.plist",
        ],
        "vscode": [f"{copilot}/managed-settings.json", f"{SYSTEM_ROOT}etc/vscode/policy.json"],
        "codex": [f"{codex}/requirements.toml"],
    }


def _matching(folder: Path, pattern: str) -> list[Path]:
    """`Path.glob` raises where a folder cannot be read."""
    return [folder / name for name in sorted(glob(pattern, root_dir=folder))]
