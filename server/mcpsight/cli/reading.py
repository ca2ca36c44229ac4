"""What the reading commands share: their filters, and opening the recordings."""

import json
import os
import shlex
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from mcpsight.cli.options import Command, Problem
from mcpsight.log.files import ReadError, recordings_in, recordings_so_far
from mcpsight.privacy import printable
from mcpsight.query.selection import Selection
from mcpsight.settings import Settings

if TYPE_CHECKING:
    from mcpsight.query.recordings import Recordings

_INDEXING = "Indexing the recordings, which is needed only once"
_PATIENCE_SECONDS = 1
_LINE_EVERY_SECONDS = 3

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, with every row.")
from_paths = click.option("--from", "paths", multiple=True, type=Path, metavar="PATH", help="Read this file or folder.")
paths = click.argument("paths", nargs=-1, type=Path, metavar="[PATH]...")


def filters(command: Command) -> Command:
    since = "An age, such as 15m or 7d, or a local time, such as 08:38, yesterday or 2026-03-01T09:00."
    options = [
        click.option("--since", metavar="WHEN", help=since),
        click.option("--until", metavar="WHEN", help="The same, for the end."),
        click.option("--server", metavar="NAME", help="Only this server."),
        click.option("--tool", metavar="NAME", help="Only this tool."),
        click.option("--user", metavar="NAME", help="Only this user. A name matches its hash too."),
        click.option("--tenant", metavar="NAME", help="Only this tenant."),
        click.option("--client", metavar="NAME", help="Only this client, such as claude-code."),
        click.option("--tag", metavar="K=V", multiple=True, help="Only calls with this tag. It can be repeated."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def take_selection(options: dict[str, Any]) -> Selection:
    """Removes the filters from a command's options, which leaves its settings."""
    try:
        return Selection.parse(**{name: options.pop(name, None) for name in Selection._fields}, prefix="--")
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
def opened_index(
    named: Sequence[Path], settings: Settings, options: dict[str, Any], selection: Selection
) -> Iterator["Recordings"]:
    """The files, folders and homes named, which may be a client's transcripts; or else the home."""
    with ExitStack() as stack:
        # Homes need no importer, and start sooner without.
        if not all(next(path.glob("logs/tools_*"), None) for path in named):
            from mcpsight.importers.scratch import as_recordings

            stack.enter_context(tidy_on_term())
            try:
                named, summary = stack.enter_context(as_recordings(named, settings))
            except ReadError as error:
                raise Problem(error) from None
            for line in summary.remarks():
                click.echo(line, err=True)
        if not named and options.get("home") and not settings.home.is_dir():
            named = [settings.home]  # A home that was typed must exist. The usual one need not, yet.
        yield stack.enter_context(opened(named, selection, settings.home))


@contextmanager
def opened(paths: Sequence[Path], selection: Selection, home: Path | None = None) -> Iterator["Recordings"]:
    from mcpsight.query.recordings import Recordings

    try:
        with tidy_on_term(), _progress_bar() as advance, Recordings(paths, selection, home, advance) as recordings:
            yield recordings
    except ReadError as error:
        raise Problem(error) from None


@contextmanager
def tidy_on_term() -> Iterator[None]:
    """TERM unwinds the stack as Ctrl-C does, which removes scratch files."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    ending: BaseException = KeyboardInterrupt()

    def on_term(number: int, _frame: object) -> None:
        nonlocal ending
        ending = SystemExit(128 + number)
        raise ending

    before = signal.signal(signal.SIGTERM, on_term)
    try:
        yield
    except RuntimeError as error:
        # DuckDB raises this in place of whatever a signal's handler raised, and does not always keep that as its cause.
        if str(error) == "Query interrupted":
            raise ending from None
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    """It shows only once indexing has taken a moment: as a bar in a terminal, and elsewhere as a few lines."""
    began, told = 0.0, 0.0
    with ExitStack() as stack:
        bar: Callable[[float], None] | None = None

        def advance(done: float) -> None:
            nonlocal began, told, bar
            now = time.monotonic()
            began, told = (now, now) if done == 0 else (began, told)
            if done == 1:
                stack.close()
                bar = None
            elif now - began < _PATIENCE_SECONDS:
                return
            elif sys.stderr.isatty():
                bar = bar or stack.enter_context(_bar())
                bar(done)
            elif now - told >= _LINE_EVERY_SECONDS:
                told = now
                click.echo(f"{_INDEXING}: {done:.0%}", err=True)

        yield advance


@contextmanager
def _bar() -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(_INDEXING, total=1)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def printing() -> Iterator[None]:
    """Turns a failed write to stdout into one line. click handles a closed pipe, as after `head`."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        # Python would try to write the rest again as it exits, and complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise Problem(f"cannot write the answer: {error.strerror}. Free some disk, or send it elsewhere.") from None


def print_json(answer: object) -> None:
    with printing():
        # json writes ASCII only, which suits any terminal, but is several times slower when it also indents.
        click.echo(msgspec.json.format(json.dumps(msgspec.to_builtins(answer)), indent=2))


def show_servers_down(recordings: "Recordings", settings: Settings) -> None:
    """Comes before a list, in which a server that is down would look merely quiet."""
    from mcpsight.views.status import down_at
    from mcpsight.views.terminal.report import show_down
    from mcpsight.views.terminal.text import terminal

    with printing():
        show_down(terminal(), down_at(recordings, settings, time.time()))


def source_flags(paths: Sequence[Path], options: dict[str, Any]) -> list[str]:
    """What makes a suggested `chains` command read the same recordings."""
    if paths:
        return [word for path in paths for word in ("--from", str(path))]
    return ["--home", options["home"]] if options["home"] else []


def suggest(why: str, *arguments: object) -> None:
    """Prints a command that can be pasted, however this one was started."""
    program = ["mcpsight"] if shutil.which("mcpsight") == sys.argv[0] else [sys.argv[0]]
    if sys.argv[0].endswith("__main__.py"):
        program = [sys.executable, "-m", "mcpsight"]
    click.echo(f"\n{why}:\n  {printable(shlex.join([*program, *map(str, arguments)]))}", err=True)
