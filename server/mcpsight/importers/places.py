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


def usual_places() -> list[tuple[Path, str]]:
    """Each folder, with the pattern of the files in it."""
    user = Path.home()
    codex = _folder("CODEX_HOME", user / ".codex")
    desktop_logs = [
        user / "Library/Logs/Claude",
        _folder("APPDATA", user / "AppData/Roaming") / "Claude/logs",
        _caches(user) / "Claude/Logs",
        _folder("XDG_CONFIG_HOME", user / ".config") / "Claude/logs",
    ]
    return [
        (_folder("CLAUDE_CONFIG_DIR", user / ".claude") / "projects", "**/*.jsonl"),
        (codex / "sessions", "**/rollout-*.jsonl"),
        (codex / "archived_sessions", "**/rollout-*.jsonl"),
        (_folder("GEMINI_CLI_HOME", user) / ".gemini/tmp", "*/chats/**/*.json*"),
        (_caches(user) / "Packages", "Claude_*/LocalCache/Roaming/Claude/logs/mcp*.log"),
        *((folder, "mcp*.log") for folder in desktop_logs),
    ]
