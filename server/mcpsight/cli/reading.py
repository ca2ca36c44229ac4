"""What the reading commands share: their filters, and opening the recordings."""

import json
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcpsight.cli.options import Command, Problem
from mcpsight.log.files import ReadError, recordings_in, recordings_so_far
from mcpsight.privacy import printable
from mcpsight.query.selection import Selection
from mcpsight.settings import Settings

if TYPE_CHECKING:
    from mcpsight.query.database import Database

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, with every row.")
paths = click.argument("paths", nargs=-1, type=Path, metavar="[PATH]...")


def filters(command: Command) -> Command:
    since = "An age, such as 15m or 7d, or a local time, such as 2026-03-01T09:00."
    command = click.option("--tool", metavar="NAME", help="Only this tool.")(command)
    command = click.option("--server", metavar="NAME", help="Only this server.")(command)
    command = click.option("--until", metavar="WHEN", help="The same, for the end.")(command)
    return click.option("--since", metavar="WHEN", help=since)(command)


def take_selection(options: dict[str, Any]) -> Selection:
    """Removes the filters from a command's options, which leaves its settings."""
    try:
        return Selection.parse(**{name: options.pop(name) for name in Selection._fields}, prefix="--")
    except ValueError as problem:
        raise Problem(problem) from None


def files_of(named: Sequence[Path], settings: Settings, options: dict[str, Any]) -> list[Path]:
    """A home that was typed must exist. The usual one need not, yet."""
    try:
        if named or (options.get("home") and not settings.home.is_dir()):
            return recordings_in(named or [settings.home])
        return recordings_so_far(settings.logs)
    except ReadError as error:
        raise Problem(error) from None


@contextmanager
def opened(files: Sequence[Path], selection: Selection) -> Iterator["Database"]:
    from mcpsight.query.database import Database

    try:
        with _progress_bar() as advance, Database(files, selection, advance) as database:
            yield database
    except ReadError as error:
        raise Problem(error) from None


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None] | None]:
    """It shows only in a terminal, and only once the work has taken a moment."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading the recordings", total=1, visible=False)
        yield lambda done: bar.update(task, completed=done, visible=True)


def print_json(answer: object) -> None:
    click.echo(json.dumps(answer, indent=2))


def suggest(why: str, *arguments: object) -> None:
    """Prints a command that can be pasted, however this one was started."""
    program = ["mcpsight"] if shutil.which("mcpsight") == sys.argv[0] else [sys.argv[0]]
    if sys.argv[0].endswith("__main__.py"):
        program = [sys.executable, "-m", "mcpsight"]
    click.echo(f"\n{why}:\n  {printable(shlex.join([*program, *map(str, arguments)]))}", err=True)
