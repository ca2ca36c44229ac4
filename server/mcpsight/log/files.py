"""Finds the recordings, and knows from a file's name which times it can hold."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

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
                folder = path / "logs" if (path / "logs").is_dir() else path
                files += [folder / name for name in sorted(_names_in(folder))]
            elif path.is_fifo():
                raise ReadError(f"{path} is a pipe, which cannot be read twice. Save it to a file, and name that.")
            else:
                files.append(path.resolve(strict=True))
        except OSError as error:
            raise ReadError(f"{path}: {error.strerror}. Name a .jsonl file, or a folder that holds some.") from None
    found = dict.fromkeys(file.resolve() for file in files)
    # `gzip --keep` leaves the same events twice.
    return [file for file in found if not (file.suffix == ".gz" and file.with_suffix("") in found)]


def _names_in(folder: Path) -> Iterable[str]:
    # macOS leaves a ._NAME beside each file on some disks.
    return (file.name for file in folder.iterdir() if re.fullmatch(r"[^.].*\.jsonl(\.gz)?", file.name))


def recordings_so_far(logs: Path) -> list[Path]:
    """A home in which nothing was recorded yet has no logs folder."""
    try:
        logs.stat()
    except FileNotFoundError:
        return []
    except OSError as error:
        raise ReadError(f"cannot read {logs}: {error.strerror}. Check it, or name another home with --home.") from None
    return recordings_in([logs])


def day_of(file: Path) -> datetime | None:
    """When a daily file's day begins."""
    name = re.fullmatch(r"tools_(\d{8})\.jsonl(\.gz)?", file.name)
    try:
        return datetime.strptime(name[1], "%Y%m%d").replace(tzinfo=UTC) if name else None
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
