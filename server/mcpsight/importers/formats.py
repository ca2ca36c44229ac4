"""The formats that can be imported, and the files that are in one of them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mcpsight.importers import claude_code, claude_desktop, codex, gemini, hand_written
from mcpsight.importers.happenings import Happening
from mcpsight.importers.log_file import LogFile, changed_at
from mcpsight.importers.places import usual_places
from mcpsight.log.files import ReadError

_LINES_TO_TELL_BY = 200
_ENDS_OF_A_LINE = 2000
_LOG_NAME = re.compile(r"(?!\._).*\.(?:jsonl?|log)(?:\.gz|\.zst)?")
_RECORDING = re.compile(rb'\s*\{.{0,200}"v": ?\d+[,}]')


class Format(NamedTuple):
    client: str
    title: str
    signature: re.Pattern[bytes]
    read: Callable[[LogFile], Iterable[Happening]]


HAND_WRITTEN = Format("hand-written", "Hand-written log", hand_written.SIGNATURE, hand_written.read)
FORMATS = [
    Format("claude-desktop", "Claude Desktop", claude_desktop.SIGNATURE, claude_desktop.read),
    Format("codex", "Codex", codex.SIGNATURE, codex.read),
    Format("gemini", "Gemini CLI", gemini.SIGNATURE, gemini.read),
    Format("claude-code", "Claude Code", claude_code.SIGNATURE, claude_code.read),
    HAND_WRITTEN,
]


def format_of(path: Path) -> Format | None:
    """By content, since people rename what they attach to a bug report. None for our own recordings."""
    for line in islice(LogFile(path).lines(), _LINES_TO_TELL_BY):
        if _RECORDING.match(line):
            return None
        ends = line if len(line) < 2 * _ENDS_OF_A_LINE else line[:_ENDS_OF_A_LINE] + line[-_ENDS_OF_A_LINE:]
        if found := next((each for each in FORMATS if each.signature.search(ends)), None):
            return found
    return None


def is_unreadable_transcript(path: Path) -> bool:
    """Of a file in no known format. Clients also keep empty transcripts, and JSON of other kinds."""
    try:
        start = next(LogFile(path).lines(), b"").strip()
    except ReadError:
        return True
    return bool(start) and path.suffix != ".log" and (path.name.startswith("rollout-") or start[:1] not in b"{[")


def logs_in(paths: Sequence[Path]) -> list[Path]:
    """The files named, and any that may be a log in or below the folders named. With none, the clients' own."""
    found = _named(paths) if paths else (file for folder, pattern in usual_places() for file in folder.glob(pattern))
    files = dict.fromkeys(file.resolve() for file in found if file.is_file())
    return sorted(files, key=_reading_order)


def _reading_order(file: Path) -> tuple[bool, float, bool, Path]:
    """Day by day, so that each day's recordings are read once. Of two files that tell of a call, the fuller is first.

    Claude Desktop's mcp.log repeats each server's own log, without its stderr. A Claude Code transcript repeats
    its subagents' calls, without their durations.
    """
    is_for_all_servers = bool(re.fullmatch(r"mcp\d*\.log", file.name))
    return is_for_all_servers, changed_at(file) // 86400, not file.name.startswith("agent-"), file


def _named(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from (file for file in path.rglob("*") if _LOG_NAME.fullmatch(file.name))
        elif path.is_file():
            yield path
        else:
            raise ReadError(f"{path} is not a file or folder. Name a transcript, or leave the path out to find them.")
