"""Where the clients keep their transcripts and logs."""

import os
import sys
from pathlib import Path


def _folder(variable: str, default: Path) -> Path:
    return Path(os.path.expanduser(os.environ.get(variable) or default))


def _caches(user: Path) -> Path:
    if sys.platform == "darwin":
        return user / "Library/Caches"
    if sys.platform == "win32":
        return _folder("LOCALAPPDATA", user / "AppData/Local")
    return _folder("XDG_CACHE_HOME", user / ".cache")


def claude_code_caches(projects: Path) -> list[Path]:
    """This user's, and that of the home folder which `projects` is in."""
    homes = [Path.home(), projects.parent.parent]
    return list(dict.fromkeys(_caches(user) / "claude-cli-nodejs" / part for user in homes for part in ("", "Cache")))


def client_configs() -> list[Path]:
    user = Path.home()
    return [
        _folder("CLAUDE_CONFIG_DIR", user) / ".claude.json",
        _folder("CODEX_HOME", user / ".codex") / "config.toml",
        _folder("GEMINI_CLI_HOME", user) / ".gemini/settings.json",
    ]


def usual_places() -> list[tuple[Path, str]]:
    """Each folder, with the pattern of the files in it. Any ending matches, so that a new way of packing is noticed."""
    user = Path.home()
    codex = _folder("CODEX_HOME", user / ".codex")
    desktop_data = [
        user / "Library/Application Support/Claude",
        _folder("APPDATA", user / "AppData/Roaming") / "Claude",
        _folder("XDG_CONFIG_HOME", user / ".config") / "Claude",
        *(_caches(user) / "Packages").glob("Claude_*/LocalCache/Roaming/Claude"),
    ]
    desktop_logs = [
        user / "Library/Logs/Claude",
        _caches(user) / "Claude/Logs",
        *(data / "logs" for data in desktop_data),
    ]
    return [
        (_folder("CLAUDE_CONFIG_DIR", user / ".claude") / "projects", "**/*.jsonl*"),
        (codex / "sessions", "**/rollout-*.jsonl*"),
        (codex / "archived_sessions", "**/rollout-*.jsonl*"),
        (_folder("GEMINI_CLI_HOME", user) / ".gemini/tmp", "*/chats/**/*.json*"),
        *((folder, "mcp*.log") for folder in desktop_logs),
        # Cowork runs Claude Code, with a home folder for each session.
        *((data / "local-agent-mode-sessions", "**/.claude/projects/**/*.jsonl*") for data in desktop_data),
    ]
