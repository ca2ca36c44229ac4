"""`prune`, the only command that deletes recordings."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from mcpsight.cli.options import Problem, load_settings, setting_options
from mcpsight.log.prune import delete, older_than
from mcpsight.privacy import printable
from mcpsight.settings import parse_duration
from mcpsight.wording import counted, size


@click.command()
@click.option("--older-than", "age", required=True, metavar="AGE", help="Such as 30d. Only whole days go.")
@click.option("--dry-run", is_flag=True, help="List what would go, and delete nothing.")
@setting_options()
def prune(age: str, dry_run: bool, **options: Any) -> None:
    """Delete old recordings and chain files."""
    home = load_settings(options).home
    cutoff = _cutoff(age)
    if not home.is_dir():
        raise Problem(f"{home} is not a folder. Name the home folder with --home.")
    try:
        old, freed = older_than(home, cutoff), 0
        for file in old:
            freed += file.lstat().st_size
            if not dry_run:
                delete(home, [file])
            click.echo(printable(str(file)))
    except OSError as error:
        raise Problem(f"cannot delete {error.filename}: {error.strerror}. Check its owner and permissions.") from None
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(old), 'file')}, {size(freed)}.", err=True)


def _cutoff(age: str) -> datetime:
    try:
        span = timedelta(seconds=parse_duration(age))
        cutoff = datetime.now(UTC) - span
    except (ValueError, OverflowError):
        raise Problem("--older-than must be an age, such as 30d.") from None
    # Taken at its word, "30" or "3m" would delete nearly everything.
    if span < timedelta(days=1) and re.search(r"[\d.m]$", age.strip().lower()):
        raise Problem("--older-than takes a bare number for seconds and m for minutes. Give days, such as 30d.")
    return cutoff


COMMANDS = [prune]
