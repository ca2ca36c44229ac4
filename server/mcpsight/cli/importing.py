"""`import`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcpsight.cli import reading
from mcpsight.cli.options import RECORDING, Problem, load_settings, setting_options
from mcpsight.log.files import ReadError
from mcpsight.privacy import printable
from mcpsight.wording import counted

if TYPE_CHECKING:
    from mcpsight.importers.run import Summary


@click.command("import")
@reading.paths
@click.option("--since", metavar="WHEN", help="Only calls after this: an age, such as 30d, or a local time.")
@click.option("--json", "as_json", is_flag=True, help="Print what was read as JSON.")
@setting_options(*(name for name in RECORDING if name != "output"))
def import_(paths: tuple[Path, ...], since: str | None, as_json: bool, **flags: Any) -> None:
    """Add the MCP calls in your clients' own transcripts and logs.

    It reads those of Claude Code, Codex, Gemini CLI, Claude Desktop and Cowork, and finds them unless you name
    files or folders. It adds only calls that are not recorded yet, and by default none of their values.
    """
    from mcpsight.importers.formats import logs_in
    from mcpsight.importers.log_file import changed_at
    from mcpsight.importers.run import CannotImportError, import_files
    from mcpsight.importers.values import remember_places

    settings = load_settings(flags)
    start = reading.take_selection({"since": since, "until": None, "server": None, "tool": None}).since
    earliest = start.timestamp() if start else 0
    try:
        files = [file for file in logs_in(paths) if changed_at(file) >= earliest]
        with _progress_bar(files) as advance:
            summary = import_files(files, settings, earliest, advance)
    except (ReadError, CannotImportError) as problem:
        raise Problem(problem) from None
    if paths and summary.read:
        remember_places(settings.home, paths)
    if as_json:
        reading.print_json(_document(summary))
    else:
        _show(summary)
    _warn(summary, paths, start is not None)
    if any(counts.calls for counts in summary.read.values()) and not as_json:
        reading.suggest("See what failed", "report", *(["--home", settings.home] if flags["home"] else []))
    if summary.problems or (paths and not summary.read and (files or not start)):
        raise SystemExit(2)


@contextmanager
def _progress_bar(files: list[Path]) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    from mcpsight.importers.log_file import size_of

    console, total = Console(stderr=True), sum(map(size_of, files))
    columns = *Progress.get_default_columns(), DownloadColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Importing", total=total)
        yield lambda size: bar.advance(task, size)


def _document(summary: "Summary") -> dict[str, object]:
    clients = [
        {"client": client, "files": counts.files, "calls": counts.calls, "failed": counts.failed}
        | {"already_recorded": counts.already_recorded, "not_understood": dict(summary.not_understood[client])}
        for client, counts in summary.read.items()
    ]
    return {"clients": clients, "other_files": len(summary.other_files), "problems": summary.problems}


def _show(summary: "Summary") -> None:
    for client, counts in summary.read.items():
        failed = f", of which {counts.failed:,} failed" if counts.failed else ""
        known = f" {counts.already_recorded:,} had been recorded already." if counts.already_recorded else ""
        click.echo(
            f"{client}: added {counted(counts.calls, 'call')} from {counted(counts.files, 'file')}{failed}.{known}"
        )


def _warn(summary: "Summary", named: tuple[Path, ...], is_limited: bool) -> None:
    for remark in summary.remarks():
        click.echo(remark, err=True)
    if not any(path.is_file() for path in named) and (notice := summary.unreadable_notice()):
        click.echo(notice, err=True)
    for problem in summary.problems:
        click.echo(
            printable(f"Error: {problem} What comes before that point, and the other files, were read."), err=True
        )
    for file in {file.resolve() for file in named}.intersection(summary.other_files):
        click.echo(
            printable(f"{file} is not a transcript or log of a known client, in UTF-8. ")
            + "If it is a recording of mcpsight's, read it with: mcpsight report FILE",
            err=True,
        )
    if not summary.read and not summary.problems:
        click.echo(
            f"Found no {'such recent ' * is_limited}log of Claude Code, Codex, Gemini CLI or Claude Desktop. "
            "If yours are elsewhere, name their folder: mcpsight import FOLDER",
            err=True,
        )


COMMANDS = [import_]
