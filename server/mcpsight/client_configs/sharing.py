"""Whether other people get a config through git."""

import os
import subprocess
from pathlib import Path
from typing import Literal

Sharing = Literal["tracked", "not ignored", "private"]


def repository_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)


def sharing_of(path: Path) -> Sharing:
    """Where git cannot be asked, a file in a repository counts as tracked."""
    file = Path(os.path.realpath(path))
    if not repository_of(file.parent):
        return "private"
    # A repository's own fsmonitor setting names a program that git would run.
    git = ["git", "-c", "core.fsmonitor=false", "--literal-pathspecs", "-C", str(file.parent)]
    listing = [*git, "ls-files", "-t", "--cached", "--others", "--exclude-standard", "--", file.name]
    try:
        listed = subprocess.run(listing, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        return "tracked"
    return "not ignored" if listed.startswith(b"?") else "tracked" if listed else "private"
