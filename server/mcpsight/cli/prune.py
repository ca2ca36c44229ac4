"""`prune`, the only command that deletes recordings."""

import time
from datetime import datetime
from typing import Any

import click

from mcpsight.cli.options import Problem, load_settings, setting_options
from mcpsight.log.prune import cutoff_for, delete, older_than
from mcpsight.privacy import printable
from mcpsight.setting_values import parse_age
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
        return cutoff_for(parse_age(age), time.time())
    except ValueError as expected:
        raise Problem(f"--older-than must be {expected}.") from None


COMMANDS = [prune]
