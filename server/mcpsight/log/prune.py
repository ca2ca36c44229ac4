"""Deletes the recordings and chain files that are wholly older than a time."""

import glob
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mcpsight.log.files import day_of


def cutoff_for(age: float, now: float) -> datetime:
    return datetime.fromtimestamp(max(0, now - age), UTC)


def older_than(home: Path, cutoff: datetime) -> list[Path]:
    """A daily file goes by the day in its name. A chain's file is dated by the chain's end."""
    days = [file for file in home.glob("logs/*") if (day := day_of(file)) and cutoff - day >= timedelta(days=1)]
    chains = [file for file in home.glob("chains/*.json") if file.lstat().st_mtime < cutoff.timestamp()]
    return sorted(days) + sorted(chains) + sorted(_left_in_the_index(home, cutoff, days))


def _left_in_the_index(home: Path, cutoff: datetime, days: list[Path]) -> Iterator[Path]:
    """Of old days that were deleted or moved by hand, and since when nothing has read the home."""
    present = {day_of(file) for file in days}
    for copy in home.glob("index/*.jsonl.*"):
        day = day_of(Path(copy.name.partition(".")[0] + ".jsonl"))
        if day and day not in present and cutoff - day >= timedelta(days=1):
            yield copy


def delete(home: Path, files: Iterable[Path]) -> None:
    """What the index holds of a day goes with it, whether or not the day was packed since. Raises OSError."""
    for file in files:
        file.unlink(missing_ok=True)
        if day_of(file):
            for copy in home.glob(f"index/{glob.escape(file.name.removesuffix('.gz'))}.*"):
                copy.unlink(missing_ok=True)
