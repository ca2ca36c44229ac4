"""Finds the recordings and chain files that are wholly older than a time."""

from datetime import datetime, timedelta
from pathlib import Path

from mcpsight.log.files import day_of


def older_than(home: Path, cutoff: datetime) -> list[Path]:
    """A daily file goes by the day in its name. A chain's file is dated by the chain's end."""
    days = [file for file in home.glob("logs/*") if (day := day_of(file)) and cutoff - day >= timedelta(days=1)]
    chains = [file for file in home.glob("chains/*.json") if file.lstat().st_mtime < cutoff.timestamp()]
    return sorted(days) + sorted(chains)
