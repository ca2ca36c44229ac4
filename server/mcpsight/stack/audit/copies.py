"""The audit's own folder, which Promtail ships like the others, and the names of the copies of a recording's lines.

A copy goes into streams of its own, by its `filename`, so that deleting lines of the original leaves it alone.
"""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

FOLDER = "audit"
# Long enough for Promtail to ship a file. If it has not by then, the lines are found missing again.
_KEPT_SECONDS = 2 * 3600


def _prefix(filename: str) -> str:
    path = PurePosixPath(filename)
    return f"{path.parent.parent / FOLDER / path.stem}.{path.parent.name}."


def new_name(filename: str) -> str:
    return f"{_prefix(filename)}{time.time_ns()}.jsonl"


def pattern(filename: str) -> str:
    """Matches the recording and all of its copies."""
    return rf"{re.escape(filename)}|{re.escape(_prefix(filename))}\d+\.jsonl"


def ship_again(filename: str, lines: Iterable[bytes]) -> None:
    copy = Path(new_name(filename))
    draft = copy.with_suffix(".draft")  # Promtail must not see half a file.
    draft.touch(mode=0o600)  # As the recordings are.
    with draft.open("wb") as file:
        file.writelines(lines)
        is_empty = not file.tell()
    if is_empty:
        draft.unlink()
    else:
        draft.rename(copy)


def tidy(logs: Path) -> None:
    for path in (logs / FOLDER).glob("tools_*"):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()
