"""Finds the recordings, opens them, and knows from a file's name which times it can hold."""

import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from io import BufferedIOBase
from pathlib import Path

HEAD_BYTES = 256
"""A file's first bytes hold a time to the microsecond, so they tell it from any other."""
READ_FAULTS = (OSError, EOFError, zlib.error)
LONGEST_LINE = 128 * 1024 * 1024
_BEING_WRITTEN_SECONDS = 2
_BATCH_BYTES = 128 * 1024
# A hand-written log may be named after its local date.
_LATEST_ZONE = timedelta(hours=12)


class ReadError(Exception):
    """The recordings cannot be read. The message says why, and what to do."""


def recordings_in(paths: Sequence[Path]) -> list[Path]:
    """The files named, and those in the folders named (a home, or its logs), each once."""
    files: list[Path] = []
    for path in paths:
        try:
            if path.is_dir():
                folder = (path / "logs" if (path / "logs").is_dir() else path).resolve()
                files += [folder / name for name in sorted(_names_in(folder), key=_archives_first)]
            elif path.is_fifo():
                raise ReadError(f"{path} is a pipe, which cannot be read twice. Save it to a file, and name that.")
            else:
                files.append(path.resolve(strict=True))
        except OSError as error:
            raise ReadError(f"{path}: {error.strerror}. Name a .jsonl file, or a folder that holds some.") from None
    found = dict.fromkeys(files)
    return [file for file in found if not (file.suffix == ".gz" and file.with_suffix("") in found and _is_copy(file))]


def _names_in(folder: Path) -> Iterable[str]:
    # macOS leaves a ._NAME beside each file on some disks.
    return (file.name for file in folder.iterdir() if re.fullmatch(r"[^.].*\.jsonl(\.gz)?", file.name))


def _archives_first(name: str) -> tuple[str, bool]:
    return name.removesuffix(".gz"), not name.endswith(".gz")


def _is_copy(archive: Path) -> bool:
    """`gzip --keep` leaves the same events twice. But a plain file may also have begun after its day was packed."""
    try:
        with open_recording(archive) as packed, open_recording(archive.with_suffix("")) as plain:
            head = packed.read(HEAD_BYTES)
            return plain.read(len(head)) == head and not is_partly_unpacked(archive)
    except EOFError:  # gzip has only just begun to write it.
        return True
    except READ_FAULTS:
        return False


def is_partly_unpacked(archive: Path) -> bool:
    """The plain file beside it is newer, yet shorter: `gunzip` was stopped, or a part of the day was restored."""
    try:
        packed, plain = archive.stat(), archive.with_suffix("").stat()
        with archive.open("rb") as stream:
            stream.seek(-4, os.SEEK_END)  # A finished archive ends with the size of its lines.
            size = int.from_bytes(stream.read(), "little")
    except OSError:
        return False
    return plain.st_mtime > packed.st_mtime + _BEING_WRITTEN_SECONDS and plain.st_size < size


def recordings_so_far(logs: Path) -> list[Path]:
    """A home in which nothing was recorded yet has no logs folder."""
    try:
        logs.stat()
    except FileNotFoundError:
        return []
    except OSError as error:
        raise ReadError(f"cannot read {logs}: {error.strerror}. Check it, or name another home with --home.") from None
    return recordings_in([logs])


def open_recording(file: Path) -> BufferedIOBase:
    """Reading it may raise any of READ_FAULTS."""
    return gzip.open(file) if file.suffix == ".gz" else file.open("rb")


def next_lines(stream: BufferedIOBase, most: int = sys.maxsize) -> bytes:
    """A batch of lines. The last lacks its line end only where the file ends, or after LONGEST_LINE bytes."""
    data = stream.read(max(0, min(most, _BATCH_BYTES)))
    return data + stream.readline(min(LONGEST_LINE, most - len(data))) if data and data[-1:] != b"\n" else data


def cannot_read(file: Path, fault: Exception) -> str:
    return f"cannot read {file}: {getattr(fault, 'strerror', None) or fault}."


def day_of(file: Path) -> datetime | None:
    """When a daily file's day begins."""
    name = re.fullmatch(r"tools_(\d{8})\.jsonl(\.gz)?", file.name)
    try:
        return datetime.fromisoformat(name[1]).replace(tzinfo=UTC) if name else None
    except ValueError:
        return None


def may_hold(file: Path, since: datetime | None, until: datetime | None = None) -> bool:
    """The day after `until` counts, since a call that was open then may end there."""
    day = day_of(file)
    if day is None:
        return True
    too_old = since is not None and since - day >= timedelta(days=1) + _LATEST_ZONE
    too_new = until is not None and day - until > timedelta(days=1)
    return not (too_old or too_new)
